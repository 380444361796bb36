//! A folder of this user's alone, for libraries that need a path which the loader accepts.

use anyhow::{Context, Result, anyhow};
use rustix::fs::StatVfsMountFlags;
use std::env;
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

pub fn unpack(file_name: &str, hash: u64, bytes: &[u8]) -> Result<PathBuf> {
    in_first_usable(roots(), hash, |folder| unpack_into(folder, file_name, bytes))
        .with_context(|| format!("cannot unpack {file_name}"))
}

/// `library` itself, or a link to it if `LD_PRELOAD` cannot hold its path.
pub fn preloadable(library: PathBuf) -> Result<PathBuf> {
    if is_preloadable(&library) {
        return Ok(library);
    }
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&library);
    let make_link = |folder: &Path| {
        let link = folder.join(library.file_name().unwrap_or_default());
        match symlink(&library, &link) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(link),
        }
    };
    in_first_usable(roots(), hash, make_link)
        .with_context(|| format!("cannot link to {}", library.display()))
}

/// The loader splits on spaces and colons, expands `$`, and has no quoting.
fn is_preloadable(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

/// The home folder comes first because the other nodes of a cluster see it too.
fn roots() -> Vec<PathBuf> {
    let private = format!("hsatrace-{}", rustix::process::geteuid().as_raw());
    let under = |variable, path| env::var_os(variable).map(|base| Path::new(&base).join(path));
    let roots = [
        under("XDG_CACHE_HOME", "hsatrace"),
        under("HOME", ".cache/hsatrace"),
        Some(env::temp_dir().join(&private)),
        Some(Path::new("/tmp").join(&private)),
    ];
    roots.into_iter().flatten().filter(|root| root.is_absolute() && is_preloadable(root)).collect()
}

fn in_first_usable(
    roots: Vec<PathBuf>,
    hash: u64,
    make: impl Fn(&Path) -> io::Result<PathBuf>,
) -> Result<PathBuf> {
    let mut failures = Vec::new();
    for root in roots {
        let folder = root.join(format!("{hash:016x}"));
        match make_private(&root).and_then(|()| make_private(&folder)).and_then(|()| make(&folder))
        {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", root.display())),
        }
    }
    Err(anyhow!("{}; set XDG_CACHE_HOME to a folder of your own", failures.join("; ")))
}

/// Whoever can write here chooses the code that runs in this user's programs.
fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    let is_ours = found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
    if !is_ours || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users could change it"));
    }
    if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    Ok(())
}

fn unpack_into(folder: &Path, file_name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let path = folder.join(file_name);
    match fs::metadata(&path) {
        Ok(found) if found.len() == bytes.len() as u64 => return Ok(path),
        Ok(_) => fs::remove_file(&path)?,
        Err(_) => {}
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    // Over NFS, replacing a copy that another node has just mapped would crash its program.
    match file.persist_noclobber(&path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn folders_that_others_could_change_are_passed_over() {
        let base = tempfile::tempdir().unwrap();
        let [open, link, own] = ["open", "link", "own"].map(|name| base.path().join(name));
        fs::create_dir(&open).unwrap();
        fs::set_permissions(&open, fs::Permissions::from_mode(0o777)).unwrap();
        symlink(base.path(), &link).unwrap();

        let unpack = |folder: &Path| unpack_into(folder, "lib.so", b"code");
        let path = in_first_usable(vec![open, link, own.clone()], 7, unpack).unwrap();

        assert_eq!(path, own.join("0000000000000007/lib.so"));
    }

    #[test]
    fn a_cut_copy_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("lib.so"), "co").unwrap();
        let path = unpack_into(folder.path(), "lib.so", b"code").unwrap();
        assert_eq!(fs::read(path).unwrap(), b"code");
    }
}
