//! Lets recording begin before the capture exists, for when its disk does not answer.

use super::file::CaptureFile;
use super::pack::{Packer, frame_definitions};
use super::{Limits, Writer, new_token};
use crate::buffers::Buffers;
use crate::buffers::backlog::Backlog;
use crate::buffers::storage::{Beside, Storage};
use crate::format::block::{FileHeader, Token};
use crate::format::definition::Definition;
use parking_lot::Mutex;
use std::fs::File;
use std::io;
use std::path::PathBuf;

/// Shared by the thread that creates a capture and the one that wants to record.
pub struct Start {
    token: Token,
    buffers: Mutex<Option<&'static Buffers>>,
}

impl Start {
    pub fn new() -> io::Result<Self> {
        Ok(Self { token: new_token()?, buffers: Mutex::new(None) })
    }

    /// The capture's buffers, made in shared memory if it has none yet. Never waits for a disk.
    pub fn buffers(&self) -> io::Result<&'static Buffers> {
        self.buffers_from(&mut None)
    }

    fn buffers_from(&self, beside: &mut Option<Beside>) -> io::Result<&'static Buffers> {
        let mut buffers = self.buffers.lock();
        if let Some(buffers) = *buffers {
            return Ok(buffers);
        }
        let (storage, segment) = Storage::create(self.token, beside.take())?;
        Ok(buffers.insert(Buffers::new(storage, segment)))
    }

    /// Starts a capture in `file`, which is new and open for writing at the absolute `path`.
    pub fn writer(
        &self,
        file: File,
        path: PathBuf,
        limits: Limits,
        first: Definition,
    ) -> io::Result<Writer> {
        let create = || Beside::create(&file, &path, self.token, limits.disk_reserve);
        let mut beside = (!limits.has_buffers_off_disk).then(create).flatten();
        let buffers = self.buffers_from(&mut beside)?;
        if let Some(too_late) = beside {
            too_late.file.remove();
        }
        buffers.name_capture(&path);
        let mut bytes = FileHeader::encode(self.token).to_vec();
        frame_definitions([first], 0, &mut bytes);
        let file = CaptureFile::new(file, path)
            .and_then(|mut file| file.append(&bytes, None).map(|()| file))
            .inspect_err(|_| buffers.remove_files())?;
        Ok(Writer::new(buffers, file, self.token, limits))
    }
}

/// Gives up buffers whose writer never began. Returns how many records are lost.
pub fn discard(buffers: &'static Buffers) -> u64 {
    let (mut packer, mut words, mut block) = (Packer::default(), Vec::new(), Vec::new());
    let counts = Backlog::new(buffers).take().into_iter().map(|(chunk, state)| {
        chunk.copy_unwritten(&state, &mut words);
        packer.add(state.class, &words);
        block.clear();
        packer.finish(0, [0, 0], &mut block).records()
    });
    let lost = buffers.omitted().lost + counts.sum::<u64>();
    buffers.remove_files();
    lost
}
