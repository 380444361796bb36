//! Copies this process's memory within limits of time and size.

use crate::Memory;
use crate::core_file::MOST_PIECES;
use crate::process::Process;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Instant;

/// Eight full MI300Xs have 1.5 GB of waves.
const MOST_BYTES: u64 = 2 << 30;
/// The time is checked after this much. Device memory is read slowly.
const STEP_BYTES: usize = 1 << 20;
/// AMD's dbgapi reads whole cache lines.
const LINE_BYTES: u64 = 64;

pub struct Copier {
    process: Process,
    pub deadline: Instant,
    bytes_left: u64,
}

impl Copier {
    pub fn new(deadline: Instant) -> io::Result<Self> {
        Ok(Self { process: Process::open(false)?, deadline, bytes_left: MOST_BYTES })
    }

    pub fn read_file(
        &mut self,
        file: Option<&File>,
        start: u64,
        length: u64,
    ) -> io::Result<Vec<u8>> {
        let left = self.bytes_left.checked_sub(length);
        let left = left.ok_or_else(|| io::Error::other("the snapshot would exceed 2 GiB"))?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length as usize)?;
        while bytes.len() < length as usize {
            if Instant::now() > self.deadline {
                return Err(io::Error::other("the time was up"));
            }
            let done = bytes.len();
            bytes.resize((done + STEP_BYTES).min(length as usize), 0);
            let at = start.saturating_add(done as u64);
            file.unwrap_or(&self.process.0).read_exact_at(&mut bytes[done..], at)?;
        }
        self.bytes_left = left;
        Ok(bytes)
    }

    pub fn read(&mut self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        self.read_file(None, address, length)
    }

    pub fn keep(&mut self, memory: &mut Memory, address: u64, length: u64) -> io::Result<()> {
        let Range { start, end } =
            address / LINE_BYTES..address.saturating_add(length).div_ceil(LINE_BYTES);
        let (start, length) = (start * LINE_BYTES, (end - start).saturating_mul(LINE_BYTES));
        if memory.pieces().len() >= MOST_PIECES {
            return Err(io::Error::other("the snapshot would have too many segments"));
        }
        if length > 0 && memory.get(start, length as usize).is_none() {
            memory.insert(start, self.read(start, length)?);
        }
        Ok(())
    }
}
