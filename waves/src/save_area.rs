//! Finds the waves in the save area of one queue on one XCC.
//!
//! ```text
//! header | … | control stack | last wave … first wave | …
//! wave:  vector registers | accumulation or shared | scalar | 32 control words | LDS | gap
//! ```
//! The stack has a word for each wave, and state words with the sizes of the waves that follow.
//! Only a workgroup's first wave has LDS. Each vector register holds four bytes for each lane.

use crate::Memory;
use crate::family::{Bits, Family, Vectors};
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

pub const EVENT_WORD: u32 = 1 << 30;
pub const STATE_WORD: u32 = 1 << 31;
/// Two command words come before the stack's own.
pub const PREAMBLE_WORDS: usize = 2;
pub const CONTROL_BYTES: usize = 32 * 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub stack_offset: u32,
    pub stack_bytes: u32,
    pub waves_end: u32,
    pub waves_bytes: u32,
}

impl Header {
    /// The offsets of the stack and the waves together, in an area of `size` bytes.
    pub fn used(&self, size: u32) -> Result<Range<u64>, &'static str> {
        let (start, end) = (u64::from(self.stack_offset), u64::from(self.waves_end));
        let is_sound = start + u64::from(self.stack_bytes) + u64::from(self.waves_bytes) == end;
        (is_sound && self.waves_end <= size).then_some(start..end).ok_or("its header is damaged")
    }
}

/// How many of each kind of register a wave has.
#[derive(Clone, Copy)]
pub struct Shape {
    pub lanes: usize,
    pub vectors: usize,
    pub accumulators: usize,
    /// Vector registers of 32 lanes.
    pub shared: usize,
    pub scalars: usize,
    pub lds_bytes: usize,
}

impl Shape {
    /// `None` if no wave can have this state word.
    pub fn of(family: &Family, state: u32) -> Option<Self> {
        let field = |bits: Bits| bits.of(state) as usize;
        let blocks = field(Bits(5, 0)) + 1;
        let (lanes, vectors, accumulators, shared) = match family.vectors {
            Vectors::Plain => (64, blocks * 4, 0, 0),
            Vectors::Doubled => (64, blocks * 4, blocks * 4, 0),
            Vectors::Split => {
                let plain = (field(Bits(29, 24)) + 1) * 4;
                (64, plain, (blocks * 8).checked_sub(plain)?, 0)
            }
            Vectors::EitherWidth => {
                let lanes = 64 >> field(Bits(24, 24));
                (lanes, blocks * 256 / lanes, 0, field(Bits(29, 26)) * 8)
            }
        };
        let scalars = family.scalar_blocks.map_or(128, |bits| field(bits) * 16);
        let lds_bytes = match family.whole_lds.map(field) {
            Some(1) => 128 << 10,
            _ => field(family.lds_blocks) * family.lds_block_bytes,
        };
        (scalars > 0).then_some(Self { lanes, vectors, accumulators, shared, scalars, lds_bytes })
    }

    pub fn scalar_offset(&self) -> usize {
        4 * ((self.vectors + self.accumulators) * self.lanes + self.shared * 32)
    }

    pub fn register_bytes(&self) -> usize {
        self.scalar_offset() + 4 * self.scalars + CONTROL_BYTES
    }
}

/// One wave's part of a save area.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub shape: Shape,
    /// Its word in the control stack.
    pub word: u32,
    /// `Shape::register_bytes` of them.
    pub registers: &'a [u8],
    /// Its workgroup's.
    pub lds: &'a [u8],
    /// Where those two are in the process.
    pub address: u64,
    pub lds_address: u64,
}

/// All of the area's waves or none, since one wrong size would shift every later register.
pub fn waves<'a>(
    family: &Family,
    memory: &'a Memory,
    address: u64,
    size: u32,
) -> Result<Vec<Saved<'a>>, &'static str> {
    const MISSING: &str = "it could not be copied";
    const MISMATCH: &str = "its control stack does not match its waves";
    let header: Header = memory.read(address).ok_or(MISSING)?;
    let used = header.used(size)?;
    if header.stack_bytes == 0 && header.waves_bytes == 0 {
        return Ok(Vec::new());
    }
    let bytes = memory.get(address.wrapping_add(used.start), (used.end - used.start) as usize);
    let (stack, mut rest) = bytes.ok_or(MISSING)?.split_at(header.stack_bytes as usize);
    let lowest = address.wrapping_add(used.start + stack.len() as u64);
    let mut take = |length: usize| {
        let start = rest.len().checked_sub(length).ok_or(MISMATCH)?;
        rest.split_off(start..).map(|it| (lowest.wrapping_add(start as u64), it)).ok_or(MISMATCH)
    };

    let words = stack.as_chunks().0.iter().skip(PREAMBLE_WORDS);
    let mut words = words.map(|word| u32::from_le_bytes(*word));
    let (mut waves, mut shape, mut group_lds) = (Vec::new(), None, None);
    while let Some(word) = words.next() {
        if word & EVENT_WORD != 0 {
            continue;
        }
        if word & STATE_WORD != 0 {
            shape = Shape::of(family, word);
            words.by_ref().take(family.state_words - 1).for_each(drop);
            continue;
        }
        let shape = shape.ok_or(MISMATCH)?;
        take(family.gap_bytes)?;
        if family.first_in_group.of(word) != 0 {
            group_lds = Some(take(shape.lds_bytes)?);
        }
        let (lds_address, lds) = group_lds.ok_or(MISMATCH)?;
        let (address, registers) = take(shape.register_bytes())?;
        waves.push(Saved { shape, word, registers, lds, address, lds_address });
        if family.last_in_group.of(word) != 0 {
            group_lds = None;
        }
    }
    if rest.is_empty() { Ok(waves) } else { Err(MISMATCH) }
}
