//! Reads the records that a dead or running process has in its buffer files and not yet in its capture.

use super::index::Index;
use crate::buffers::chunk::{CHUNK_BYTES, HEADER_WORDS, State};
use crate::buffers::{omitted_in, storage};
use crate::catalog::Ending;
use crate::clock::boot_ns;
use crate::format::block::Token;
use crate::format::definition::Omitted;
use crate::write::pack::{Packer, frame_end};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// How often to look again when a running writer moves records meanwhile.
const ATTEMPTS: usize = 8;
/// Twice what a process can make, so that a huge foreign file is not walked.
const MAX_CHUNKS: u64 = 1 << 16;

pub struct BufferFiles {
    files: Vec<(File, PathBuf)>,
    pub is_live: bool,
}

fn read_words(file: &File, at: u64, count: usize) -> io::Result<Vec<u64>> {
    let mut bytes = vec![0; 8 * count];
    file.read_exact_at(&mut bytes, at)?;
    Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
}

impl BufferFiles {
    /// `None` if the capture has none left.
    pub fn find(capture: &File, path: &Path, token: Token) -> Option<Self> {
        let owner = capture.metadata().ok()?.uid();
        let open = |path: PathBuf, shared_folder: bool| {
            let file = storage::open(&path, &mut OpenOptions::new()).ok()?;
            let mut found = [0; 16];
            file.read_exact_at(&mut found, 0).ok()?;
            let metadata = file.metadata().ok()?;
            // Anyone who can read the capture knows the name of its file in shared memory.
            let trusted = !shared_folder
                || [owner, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
            let whole = metadata.len() >= storage::HEADER_BYTES as u64;
            (trusted && whole && found == token.to_le_bytes()).then_some((file, path))
        };
        let files: Vec<_> =
            [open(storage::beside_path(path), false), open(storage::node_path(token), true)]
                .into_iter()
                .flatten()
                .collect();
        let is_live = files.first()?.0.try_lock_shared().is_err();
        Some(Self { files, is_live })
    }

    pub fn remove(self) {
        for (_, path) in self.files {
            let _ = std::fs::remove_file(path);
        }
    }

    fn counts(&self) -> io::Result<(u64, Omitted)> {
        let header = read_words(&self.files[0].0, 0, storage::HEADER_BYTES / 8)?;
        Ok((header[storage::BLOCKS_BEGUN], omitted_in(|word| header[word])))
    }

    /// The whole blocks of the capture file, and the blocks that continue and end it.
    pub fn recover(&self, capture: &File) -> io::Result<(Index, Vec<u8>)> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut index = Index::scan(capture, u64::MAX)?;
            let (begun, omitted) = self.counts()?;
            let last_block = index.last_whole_number();
            let mut tail = Vec::new();
            let mut number = self.pack_unwritten(last_block, begun.max(last_block), &mut tail)?;
            if self.is_live && (self.counts()?.0 != begun || begun > last_block) {
                // A writer that is busy leaves little in the buffers, and one that is stuck moves nothing.
                let is_stuck = self.counts()?.0 == begun && begun == last_block + 1;
                if attempt < ATTEMPTS {
                    continue;
                } else if !is_stuck {
                    (tail, number) = (Vec::new(), last_block);
                }
            }
            // The records of a half-written block are still in the buffers.
            index.blocks.retain(|block| block.is_whole());
            index.is_cut = false;
            let ending = if self.is_live { Ending::Live } else { Ending::Died };
            frame_end(omitted, ending, number, &mut tail);
            return Ok((index, tail));
        }
    }

    /// Returns the number of the last block made.
    fn pack_unwritten(
        &self,
        last_block: u64,
        mut number: u64,
        out: &mut Vec<u8>,
    ) -> io::Result<u64> {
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

        let mut packer = Packer::default();
        let mut finish = |packer: &mut Packer| {
            number = number.saturating_add(1);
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
