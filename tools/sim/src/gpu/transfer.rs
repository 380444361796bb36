//! Copies and fills, done a piece at a time so that a large one holds up no other queue.

use super::memory::{Fault, Memory};

const PIECE_BYTES: u64 = 256 << 10;

/// An address, and the bytes from one row and one slice to the next.
#[derive(Clone, Copy)]
pub struct Pitched {
    pub address: u64,
    pub row: u64,
    pub slice: u64,
}

impl From<u64> for Pitched {
    fn from(address: u64) -> Self {
        Self { address, row: 0, slice: 0 }
    }
}

pub enum Source {
    Memory(Pitched),
    /// Repeated from the start of each row.
    Pattern(Vec<u8>),
}

pub struct Transfer {
    source: Source,
    destination: Pitched,
    /// Bytes in a row, rows and slices.
    size: [u64; 3],
    done: u64,
}

impl Transfer {
    pub fn new(source: Source, destination: Pitched, size: [u64; 3]) -> Self {
        Self { source, destination, size, done: 0 }
    }

    pub fn copy(from: u64, to: u64, bytes: u64) -> Self {
        Self::new(Source::Memory(from.into()), to.into(), [bytes, 1, 1])
    }

    pub fn fill(pattern: Vec<u8>, to: u64, bytes: u64) -> Self {
        Self::new(Source::Pattern(pattern), to.into(), [bytes, 1, 1])
    }

    pub fn bytes(&self) -> u64 {
        self.size.into_iter().fold(1, u64::saturating_mul)
    }

    /// Does the next piece, and returns whether it was the last.
    pub fn advance(&mut self, memory: &Memory) -> Result<bool, Fault> {
        let [width, height, _] = self.size;
        let stop = self.bytes().min(self.done + PIECE_BYTES);
        while self.done < stop {
            let (x, row) = (self.done % width, self.done / width);
            let locate = |start: Pitched| {
                let offset = (row % height).wrapping_mul(start.row);
                let offset = offset.wrapping_add((row / height).wrapping_mul(start.slice));
                memory.span(start.address.wrapping_add(offset).wrapping_add(x))
            };
            let (to, room) = locate(self.destination)?;
            let mut count = room.min(width - x).min(stop - self.done);
            match &self.source {
                Source::Memory(source) => {
                    let (from, available) = locate(*source)?;
                    count = count.min(available);
                    // SAFETY: both spans hold `count` bytes.
                    unsafe { to.copy_from(from, count as usize) };
                }
                Source::Pattern(pattern) => {
                    // SAFETY: the span holds `count` bytes, which are the GPU's until it has finished.
                    let bytes = unsafe { std::slice::from_raw_parts_mut(to, count as usize) };
                    repeat(pattern, x as usize, bytes);
                }
            }
            self.done += count;
        }
        Ok(self.done == self.bytes())
    }
}

fn repeat(pattern: &[u8], phase: usize, bytes: &mut [u8]) {
    let mut filled = pattern.len().min(bytes.len());
    for (at, byte) in bytes[..filled].iter_mut().enumerate() {
        *byte = pattern[(phase + at) % pattern.len()];
    }
    while (1..bytes.len()).contains(&filled) {
        let count = filled.min(bytes.len() - filled);
        bytes.copy_within(..count, filled);
        filled += count;
    }
}
