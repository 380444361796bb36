//! Reads the records that a dead or running process has in its buffer files and not yet in its capture.

use super::index::{Index, Source};
use crate::buffers::chunk::{CHUNK_BYTES, HEADER_WORDS, State};
use crate::buffers::omitted_in;
use crate::buffers::storage::{self, header};
use crate::catalog::Ending;
use crate::clock::boot_ns;
use crate::format::block::Token;
use crate::write::pack::{Packer, frame_end};
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// How often to look again when a running writer moves records meanwhile.
const ATTEMPTS: usize = 8;
/// Twice what a process can make, so that a huge foreign file is not walked.
const MAX_CHUNKS: u64 = 1 << 16;

/// Blocks made from the buffers count from here, so that those of an interrupted seal can be told
/// from the process's own.
const FIRST_RECOVERED: u64 = 1 << 63;

pub struct BufferFiles {
    /// The one that was made first, and then any other.
    pub files: Vec<(File, PathBuf)>,
    pub is_live: bool,
}

/// The token and, for a node file, the capture's path. `None` if the header was never written.
pub fn capture_named_in(buffer_file: &File) -> Option<(Token, PathBuf)> {
    let mut page = [0; storage::HEADER_BYTES];
    buffer_file.read_exact_at(&mut page, 0).ok()?;
    let token = Token::from_le_bytes(*page.first_chunk()?);
    let path = page[storage::PATH_AT..].split(|&byte| byte == 0).next()?;
    (token != 0).then(|| (token, OsStr::from_bytes(path).into()))
}

fn read_words(file: &File, at: u64, count: usize) -> io::Result<Vec<u64>> {
    let mut bytes = vec![0; 8 * count];
    file.read_exact_at(&mut bytes, at)?;
    Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
}

impl BufferFiles {
    /// `None` if the capture has none left, or lacks the first.
    pub fn find(capture: &File, path: &Path, token: Token) -> Option<Self> {
        let owners = [capture.metadata().ok()?.uid(), rustix::process::geteuid().as_raw()];
        let open = |path: PathBuf| {
            let file = storage::open(&path, &mut OpenOptions::new()).ok()?;
            // Anyone who can read the capture knows the names and the token.
            let is_trusted = owners.contains(&file.metadata().ok()?.uid());
            (is_trusted && capture_named_in(&file)?.0 == token).then_some((file, path))
        };
        let paths = [storage::beside_path(path), storage::node_path(token)];
        let mut found =
            Self { files: paths.into_iter().filter_map(open).collect(), is_live: false };
        let first = read_words(&found.files.first()?.0, 0, header::WORDS).ok()?;
        found.is_live = first[header::IS_CLOSED] == 0
            && found.files.iter().any(|(file, _)| file.try_lock_shared().is_err());
        (first[header::IS_FIRST] != 0).then_some(found)
    }

    fn header(&self) -> io::Result<Vec<u64>> {
        read_words(&self.files[0].0, 0, header::WORDS)
    }

    /// The whole blocks of the capture file, and the blocks that continue and end it. `None` if the
    /// buffers do not continue it: it was cut, or the two were copied at different times.
    pub fn recover(&self, capture: &File) -> io::Result<Option<(Index, Vec<u8>)>> {
        let progress = || {
            let header = self.header()?;
            io::Result::Ok((header[header::BEGUN], header[header::STORED], capture.length()?))
        };
        let mut attempt = 0;
        loop {
            attempt += 1;
            let before = progress()?;
            let mut index = Index::scan(capture, FIRST_RECOVERED - 1)?;
            let (last_block, mut tail) = (index.last_whole_number(), Vec::new());
            let mut number = self.pack_unwritten(last_block, &mut tail)?;
            let (begun, stored, _) = progress()?;
            if last_block < before.1 || last_block > begun {
                return Ok(None);
            }
            if self.is_live && (progress()? != before || last_block < stored) {
                if attempt < ATTEMPTS {
                    continue;
                }
                // A writer this busy leaves little in the buffers.
                (tail, number) = (Vec::new(), FIRST_RECOVERED);
            }
            // The records of a half-written block are still in the buffers.
            index.blocks.retain(|block| block.is_whole());
            index.is_cut = false;
            let header = self.header()?;
            let ending = match (header[header::IS_CLOSED], header[header::VOLATILE]) {
                _ if self.is_live => Ending::Live,
                (0, 0) => Ending::Died,
                (0, _) => Ending::Cut,
                _ => Ending::Closed,
            };
            frame_end(omitted_in(|word| header[word]), ending, number, &mut tail);
            return Ok(Some((index, tail)));
        }
    }

    /// Returns the number of the last block made.
    fn pack_unwritten(&self, last_block: u64, out: &mut Vec<u8>) -> io::Result<u64> {
        let mut chunks = Vec::new();
        for (file, _) in &self.files {
            let count = (file.metadata()?.len().saturating_sub(storage::HEADER_BYTES as u64))
                / CHUNK_BYTES as u64;
            for at in (0..count.min(MAX_CHUNKS))
                .map(|n| storage::HEADER_BYTES as u64 + n * CHUNK_BYTES as u64)
            {
                let state = State::recover(&read_words(file, at, HEADER_WORDS)?, last_block);
                chunks.extend(
                    state
                        .filter(|state| state.written < state.committed)
                        .map(|state| (state, file, at)),
                );
            }
        }
        chunks.sort_unstable_by_key(|(state, ..)| state.order());

        let (mut packer, mut number) = (Packer::default(), FIRST_RECOVERED);
        let mut finish = |packer: &mut Packer| {
            number += 1;
            packer.finish(number, [0, if self.is_live { boot_ns() } else { u64::MAX }], out);
        };
        for (state, file, at) in chunks {
            if !packer.accepts(state.class) {
                finish(&mut packer);
            }
            packer.add(
                state.class,
                &read_words(file, at + 8 * state.written as u64, state.committed - state.written)?,
            );
        }
        if !packer.is_empty() {
            finish(&mut packer);
        }
        Ok(number)
    }
}
