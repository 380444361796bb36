//! Chooses the names of a capture's files, so that they never replace another run's.
//!
//! A capture owns its prefix in its own folder. Anywhere else it claims one with a hidden file.

use crate::file::{Draft, cannot_write};
use crate::lineup::Lineup;
use hsatrace_capture::Capture;
use hsatrace_config::{CAPTURE_SUFFIX, EXPORT_SUFFIXES};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A folder and the start of a file name, and how much of that disk must stay free.
#[derive(Clone)]
pub struct Prefix(OsString, u64);

impl Prefix {
    pub fn claim(capture: &Capture, folder: Option<&Path>, reserve: u64) -> io::Result<Self> {
        let path = capture.path();
        let home = path.parent().filter(|home| *home != Path::new("")).unwrap_or(Path::new("."));
        let file_name = path.file_name().unwrap_or_default().as_bytes();
        let given = file_name.strip_suffix(CAPTURE_SUFFIX.as_bytes()).map(OsStr::from_bytes);
        let is_home = match folder {
            Some(folder) => {
                fs::create_dir_all(folder).map_err(|error| cannot_write(folder, error))?;
                folder.canonicalize()? == home.canonicalize()?
            }
            None => true,
        };
        let folder = folder.unwrap_or(home);
        let stem = given.or(path.file_stem()).unwrap_or_default();
        let process = &capture.catalog().process;
        let owner =
            format!("{} {} {} {}\n", process.run, process.host, process.pid, process.start_unix_ns);
        Self::first_free(folder, stem, &owner, given.filter(|_| is_home), reserve)
    }

    /// For the files that a job's processes share.
    pub fn claim_for_job(lineup: &Lineup, folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder).map_err(|error| cannot_write(folder, error))?;
        let runs = BTreeSet::from_iter(lineup.members.iter().map(|member| &*member.process.run));
        let owner = format!("job {}\n", Vec::from_iter(runs).join(" "));
        Self::first_free(folder, "job".as_ref(), &owner, None, 0)
    }

    /// The name `owned` needs no claim.
    fn first_free(
        folder: &Path,
        stem: &OsStr,
        owner: &str,
        owned: Option<&OsStr>,
        reserve: u64,
    ) -> io::Result<Self> {
        let (mut name, mut attempt) = (stem.to_owned(), 1);
        loop {
            let claim = folder.join(concat([".".as_ref(), &name, ".hsatrace".as_ref()]));
            let is_ours = match fs::read(&claim) {
                Ok(claimant) => claimant == owner.as_bytes(),
                Err(_) if owned == Some(&name) => true,
                Err(_) => {
                    !is_in_use(folder, &name)
                        && create(&claim, owner).map_err(|error| cannot_write(folder, error))?
                }
            };
            if is_ours {
                return Ok(Self(folder.join(name).into(), reserve));
            }
            attempt += 1;
            name = concat([stem, format!("-{attempt}").as_ref()]);
        }
    }

    pub fn draft(&self, suffix: &str) -> Draft {
        Draft::new(self.path(suffix), self.1)
    }

    pub fn reserve(&self) -> u64 {
        self.1
    }

    pub fn path(&self, suffix: &str) -> PathBuf {
        concat([&self.0, suffix.as_ref()]).into()
    }
}

fn concat<const N: usize>(parts: [&OsStr; N]) -> OsString {
    parts.into_iter().collect()
}

fn is_in_use(folder: &Path, name: &OsStr) -> bool {
    let exists =
        |suffix: &str| folder.join(concat([name, suffix.as_ref()])).symlink_metadata().is_ok();
    EXPORT_SUFFIXES.into_iter().chain([CAPTURE_SUFFIX]).any(exists)
}

/// False if another export was faster.
fn create(claim: &Path, owner: &str) -> io::Result<bool> {
    match File::create_new(claim) {
        Ok(mut file) => file.write_all(owner.as_bytes()).map(|()| true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}
