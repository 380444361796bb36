//! Changes a saved wave of a gfx9 GPU, as the runtime's trap handler expects a debugger to.
//!
//! The GPU reads the save area back when the queue is resumed.

mod change;
mod simulate;

pub use change::Change;
pub use simulate::can_be_passed;

use crate::Wave;
use crate::family::{self, FIRST_TTMP, Field, flag, ttmp};
use crate::save_area::Saved;
use std::borrow::Cow;

/// `s_trap 1`.
pub const BREAKPOINT: u32 = 0xbf92_0001;
const ABORT: u32 = 0xbf92_0002;
const END: u32 = 0xbf81_0000;
/// gfx950 has instructions of this many words.
pub const LONGEST_INSTRUCTION: usize = 4;

const STATUS: usize = 5;
const STEPPING: Field = flag(9, 11);
const HALTED_BEFORE: Field = ttmp(6, 29, 29);
const TAG: usize = FIRST_TTMP + 4;

/// The driver's library sets memory aside for a debugger after each queue's save areas. We put an
/// instruction to park at in its first slot, one to end at in the next, and then displaced ones.
const SLOT_BYTES: u64 = 32;
const PARKING_SLOT: usize = 0;
const ENDING_SLOT: usize = 1;
const FIRST_DISPLACED_SLOT: usize = 2;
pub const MOST_BREAKPOINTS: usize = 60;

#[derive(Clone)]
pub struct Edit<'a> {
    original: Wave<'a>,
    registers: Cow<'a, [u8]>,
    /// Words outside the registers, by address.
    others: Vec<(u64, u32)>,
    slots: u64,
}

/// `None` if the queue has too little memory for a debugger.
fn slots_of(wave: &Wave) -> Option<u64> {
    let area = wave.queue.save_area;
    let [.., offset, bytes] = wave.memory.read::<[u32; 6]>(area)?;
    // One more for the alignment.
    let needed = (FIRST_DISPLACED_SLOT + MOST_BREAKPOINTS + 1) as u64 * SLOT_BYTES;
    (offset != 0 && u64::from(bytes) >= needed)
        .then(|| (area + u64::from(offset)).next_multiple_of(SLOT_BYTES))
}

impl<'a> Edit<'a> {
    /// The trap handler's versions that mark the waves they stop, and that the tables describe.
    pub const HANDLERS: [u32; 2] = [10, 11];

    /// `None` if we cannot control this wave.
    pub fn of(wave: &Wave<'a>) -> Option<Self> {
        wave.family.read_only.filter(|_| Self::HANDLERS.contains(&wave.handler_version))?;
        let registers = wave.saved.registers.into();
        Some(Self { original: *wave, registers, others: Vec::new(), slots: slots_of(wave)? })
    }

    /// With the changes so far to its registers.
    pub fn wave(&self) -> Wave<'_> {
        Wave { saved: Saved { registers: &self.registers, ..self.original.saved }, ..self.original }
    }

    /// The words to write, by address. Instructions come before the PC that points to them.
    pub fn writes(&self) -> impl Iterator<Item = (u64, u32)> {
        let Saved { address, registers: before, .. } = self.original.saved;
        let after = if let Cow::Owned(changed) = &self.registers { &changed[..] } else { &[] };
        let words =
            after.as_chunks().0.iter().zip(before.as_chunks().0).zip((address..).step_by(4));
        let changed = words.filter(|((after, before), _)| after != before);
        let changed = changed.map(|((after, _), address)| (address, u32::from_le_bytes(*after)));
        self.others.iter().copied().chain(changed)
    }

    fn put_at(&mut self, offset: usize, value: u32) {
        self.registers.to_mut()[offset..][..4].copy_from_slice(&value.to_le_bytes());
    }

    /// Counting from the first scalar register.
    fn put_words(&mut self, first: usize, count: usize, value: u64) {
        for number in 0..count {
            let offset = self.original.saved.shape.scalar_offset() + 4 * (first + number);
            self.put_at(offset, (value >> (32 * number)) as u32);
        }
    }

    fn put_control(&mut self, first: usize, count: usize, value: u64) {
        self.put_words(self.original.saved.shape.scalars + first, count, value);
    }

    /// Does nothing if the family lacks the field.
    fn put(&mut self, field: impl Into<Option<Field>>, value: impl Into<u32>) {
        if let Some(Field { word, bits }) = field.into() {
            let merged = bits.replaced(self.wave().control(word, 1) as u32, value.into());
            self.put_control(word, 1, merged.into());
        }
    }

    /// What [`Self::adopt`] gave it, unless it has what an earlier wave left.
    pub fn tag(&self) -> Option<u64> {
        let wave = self.wave();
        wave.family.handler_has_run.is_none_or(|mark| wave.has(mark)).then(|| wave.control(TAG, 2))
    }

    /// Sets up the trap handler's registers that the hardware did not, and tags the wave.
    pub fn adopt(&mut self, tag: u64) {
        let Wave { family, is_placed, .. } = self.original;
        if !is_placed {
            family.workgroup.into_iter().for_each(|axis| self.put(axis, 0u32));
            self.put(
                family.handler_has_run.map_or(family.wave_in_group, |_| ttmp(11, 31, 0)),
                0u32,
            );
        }
        if family.handler_has_run.map_or(!is_placed, |mark| !self.wave().has(mark)) {
            let is_marked = self.wave().has(family::SKIP_EXPORT);
            self.put(ttmp(6, if is_marked { 24 } else { 31 }, 0), 0u32);
            self.put(family.handler_has_run, true);
        }
        self.put(family::PLACE_UNKNOWN, !is_placed);
        self.put_control(TAG, 2, tag);
    }

    /// By us or by the trap handler.
    pub fn is_stopped(&self) -> bool {
        self.wave().is_halted() && self.wave().has(family::STOPPED_BY_HANDLER)
    }

    /// Whether the program has halted it, whether or not it is stopped too.
    pub fn is_halted(&self) -> bool {
        self.wave().has(if self.is_stopped() { HALTED_BEFORE } else { self.original.family.halted })
    }

    fn parked_in(&self) -> Option<Field> {
        self.original.family.parking.filter(|_| self.is_stopped()).map(|(_, low)| low)
    }

    pub fn pc(&self) -> u64 {
        let wave = self.wave();
        self.parked_in().map_or(wave.control(family::PC, 2), |low| wave.parked_pc(low))
    }

    pub fn set_pc(&mut self, pc: u64) {
        let Some(low) = self.parked_in() else { return self.put_control(family::PC, 2, pc) };
        self.put(low, pc as u32);
        self.put(family::PARKED_PC_HIGH, (pc >> 32) as u32);
    }

    fn slot(&self, slot: usize) -> u64 {
        self.slots + slot as u64 * SLOT_BYTES
    }

    /// A trap follows the code, so that no wave can run on into other slots.
    fn place(&mut self, slot: usize, code: &[u32]) -> u64 {
        let address = self.slot(slot);
        self.others.extend((address..).step_by(4).zip(code.iter().copied().chain([ABORT])));
        address
    }

    /// Some GPUs cannot halt a wave at `s_endpgm`, so there it is parked elsewhere.
    fn halt(&mut self) {
        let (pc, family) = (self.pc(), self.original.family);
        self.put(HALTED_BEFORE, self.is_halted());
        self.put(family::STOPPED_BY_HANDLER, true);
        self.put(family.halted, true);
        if family.parking.is_some() {
            self.set_pc(pc);
            let parking = self.place(PARKING_SLOT, &[]);
            self.put_control(family::PC, 2, parking);
        }
    }

    pub fn stop(&mut self) {
        if !self.is_stopped() {
            self.halt();
            if !self.original.device.always_places_waves() {
                self.put(family::SKIP_EXPORT, true);
            }
        }
    }

    fn release(&mut self, is_for_one_step: bool) {
        let (pc, family) = (self.pc(), self.original.family);
        self.put(family.halted, self.is_halted());
        for mark in [family::SKIP_EXPORT, family::STOPPED_BY_HANDLER, HALTED_BEFORE] {
            self.put(mark, false);
        }
        self.put(family.stepped, false);
        self.put(STEPPING, is_for_one_step);
        self.set_pc(pc);
    }

    pub fn resume(&mut self) {
        self.release(false);
    }

    /// It traps after its next instruction, or on some GPUs now and then before it.
    pub fn step(&mut self) {
        self.release(true);
    }

    /// Leaves it as it is, but without the trap after each instruction.
    pub fn abandon(&mut self) {
        self.put(STEPPING, false);
    }

    pub fn end(&mut self) {
        self.stop();
        self.put(HALTED_BEFORE, false);
        let ending = self.place(ENDING_SLOT, &[END]);
        self.set_pc(ending);
        self.resume();
    }

    /// Moves it to a copy of the `code` at its PC, which the queue's waves at this breakpoint share.
    pub fn displace(&mut self, breakpoint: usize, code: &[u32]) {
        let copy = self.place(FIRST_DISPLACED_SLOT + breakpoint, code);
        self.set_pc(copy);
    }

    /// Moves it back, as far past `origin` as it has come.
    pub fn put_back(&mut self, breakpoint: usize, origin: u64) {
        let advance = self.pc().wrapping_sub(self.slot(FIRST_DISPLACED_SLOT + breakpoint));
        self.set_pc(origin.wrapping_add(advance));
    }
}
