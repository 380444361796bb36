//! Ends the captures of dead processes, and clears what they left in shared memory.

use super::recover::{BufferFiles, capture_named_in};
use super::{Cause, Error, read_header};
use crate::buffers::storage::{self, EXTENSION, NODE_FOLDER, NODE_PREFIX};
use crate::catalog::Ending;
use crate::format::block::Token;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

/// Buffers whose capture was moved or deleted may take this much, or an eighth of shared memory.
const MOST_ORPHANED_BYTES: u64 = 256 << 20;
/// What one counts as at least, which bounds their number.
const LEAST_ORPHAN_BYTES: u64 = 1 << 20;

/// Keeps readers and other sealers out. Some file systems have no locks.
pub(super) struct Lock<'a>(&'a File);

impl<'a> Lock<'a> {
    pub fn shared(file: &'a File) -> Self {
        let _ = file.lock_shared();
        Self(file)
    }

    fn exclusive(file: &'a File) -> Self {
        let _ = file.lock();
        Self(file)
    }
}

/// Closing is not enough, since a child forked meanwhile has the descriptor too.
impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Moves what a dead process left in its buffer files into its capture, which then stands alone.
/// Does nothing if the process lives or left none. If it is interrupted, it can be done again.
pub fn seal(path: &Path) -> Result<(), Error> {
    let try_seal = || match super::has_died(path) {
        true => seal_file(&OpenOptions::new().read(true).write(true).open(path)?, path),
        false => Ok(()),
    };
    try_seal().map_err(|cause| Error { path: path.to_owned(), cause })
}

fn seal_file(file: &File, path: &Path) -> Result<(), Cause> {
    let token = read_header(file)?.token;
    // Of two that seal at once, the second then finds no buffers.
    let _lock = Lock::exclusive(file);
    let Some(buffers) = BufferFiles::find(file, path, token).filter(|it| !it.is_live) else {
        return Ok(());
    };
    let Some((index, tail)) = buffers.recover(file)? else { return Ok(()) };
    if index.definitions(file)?.0.catalog.ending == Ending::Cut {
        if !crate::write::may_grow_to(index.whole_bytes + tail.len() as u64) {
            return Err(Cause::Io(io::ErrorKind::FileTooLarge.into()));
        }
        file.set_len(index.whole_bytes)?;
        // A network file system reports a full disk only when it is asked to write back.
        (file.write_all_at(&tail, index.whole_bytes).and_then(|()| file.sync_data()))
            .inspect_err(|_| _ = file.set_len(index.whole_bytes))?;
    }
    // The first goes first: without it, readers take the sealed capture as it is.
    for (buffer_file, buffer_path) in &buffers.files {
        let is_on_node = *buffer_path == storage::node_path(token);
        if !(is_on_node && serves_another_copy(buffer_file, file, token)) {
            let _ = fs::remove_file(buffer_path);
        }
    }
    crate::control::remove(path);
    let _ = fs::remove_file(crate::write::partial_path(path));
    Ok(())
}

/// A copy of a capture finds the same file in shared memory as the original, which still needs it.
fn serves_another_copy(buffer_file: &File, capture: &File, token: Token) -> bool {
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).ok();
    capture_named_in(buffer_file)
        .and_then(|(_, path)| storage::open(&path, &mut OpenOptions::new()).ok())
        .is_some_and(|named| has_token(&named, token) && identity(&named) != identity(capture))
}

fn has_token(capture: &File, token: Token) -> bool {
    read_header(capture).is_ok_and(|header| header.token == token)
}

/// Seals the captures of this user's dead processes that have buffers in shared memory. Buffers whose
/// capture is not where it was may yet be needed, so the newest of them stay.
pub fn seal_abandoned() {
    let Ok(entries) = fs::read_dir(NODE_FOLDER) else { return };
    let mut orphans = Vec::new();
    for entry in entries.flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if name.as_encoded_bytes().starts_with(NODE_PREFIX.as_bytes())
            && path.extension().is_some_and(|extension| extension == EXTENSION)
            && let Ok(found) = entry.metadata()
            && found.is_file()
            && found.uid() == rustix::process::geteuid().as_raw()
            && is_orphan_after_sealing(&path)
        {
            orphans.push((found.modified().ok(), found.len().max(LEAST_ORPHAN_BYTES), path));
        }
    }
    let node_bytes =
        rustix::fs::statfs(NODE_FOLDER).map_or(0, |fs| fs.f_blocks * fs.f_bsize as u64);
    let mut room = match node_bytes {
        0 => MOST_ORPHANED_BYTES,
        bytes => MOST_ORPHANED_BYTES.min(bytes / 8),
    };
    orphans.sort_unstable();
    for (_, bytes, path) in orphans.into_iter().rev() {
        match room.checked_sub(bytes) {
            Some(rest) => room = rest,
            None => _ = fs::remove_file(path),
        }
    }
}

fn is_orphan_after_sealing(node_path: &Path) -> bool {
    let Ok(node_file) = storage::open(node_path, &mut OpenOptions::new()) else { return false };
    // The token is written under the lock, so probing earlier could keep its maker from locking it.
    let Some((token, path)) = capture_named_in(&node_file) else { return true };
    if node_file.try_lock_shared().is_err() {
        return false;
    }
    match storage::open(&path, OpenOptions::new().write(true)) {
        Ok(capture) if has_token(&capture, token) => {
            // If its disk is still full, the buffers stay for as long as the capture does.
            seal_file(&capture, &path).is_ok() && node_path.exists()
        }
        Ok(_) => true,
        Err(cause) => matches!(
            cause.raw_os_error(),
            Some(libc::ENOENT | libc::ENOTDIR | libc::EISDIR | libc::ELOOP)
        ),
    }
}
