//! What a saved wave's registers mean.

use crate::driver::{Device, Queue};
use crate::family::{self, Bits, FIRST_TTMP, Family, Field};
use crate::queue::{Dispatch, SCRATCH_BASE, SCRATCH_SHAPE};
use crate::save_area::{CONTROL_BYTES, Saved};
use crate::{Memory, Motion, Stop};
use std::ops::Range;

/// Instructions can name no more, though more are saved.
const NAMED_SCALARS: usize = 108;
const NAMED_VECTORS: usize = 256;

#[derive(Clone, Copy)]
pub struct Wave<'a> {
    /// Its position in the snapshot, unless it was given one that lasts.
    pub id: u32,
    pub saved: Saved<'a>,
    pub family: &'static Family,
    pub device: &'a Device,
    pub queue: &'a Queue,
    pub xcc: usize,
    /// Counts the snapshot's workgroups, whether or not their places are known.
    pub workgroup_number: usize,
    /// `None` if there was only one sample.
    pub motion: Option<Motion>,
    pub(crate) memory: &'a Memory<'a>,
    pub(crate) handler_version: u32,
    /// Whether the hardware told waves their place when it started them.
    pub(crate) is_placed: bool,
}

/// Where in its dispatch a wave belongs.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    /// In the queue that the hardware reads.
    pub packet: Option<u64>,
    pub workgroup: [u32; 3],
    pub wave_in_group: u32,
}

impl<'a> Wave<'a> {
    /// Counting from the first scalar register, which the control words follow.
    fn word(&self, number: usize) -> u32 {
        let offset = self.saved.shape.scalar_offset() + 4 * number;
        bytemuck::pod_read_unaligned(&self.saved.registers[offset..offset + 4])
    }

    pub(crate) fn words(&self, first: usize, count: usize) -> u64 {
        (first..first + count)
            .rev()
            .fold(0, |high, number| high << 32 | u64::from(self.word(number)))
    }

    pub(crate) fn control(&self, first: usize, count: usize) -> u64 {
        self.words(self.saved.shape.scalars + first, count)
    }

    fn field(&self, field: Field) -> u32 {
        field.bits.of(self.control(field.word, 1) as u32)
    }

    pub(crate) fn has(&self, field: impl Into<Option<Field>>) -> bool {
        field.into().is_some_and(|field| self.field(field) != 0)
    }

    pub fn is_halted(&self) -> bool {
        self.has(self.family.halted)
    }

    pub fn is_in_barrier(&self) -> bool {
        self.has(self.family.in_barrier)
    }

    /// Whether the trap handler has stopped it. Nothing clears the handler's registers for a wave
    /// that is not placed, so its own mark is not enough.
    pub fn is_trapped(&self) -> bool {
        let can_trust = match self.family.handler_has_run {
            Some(mark) => self.has(mark),
            None => self.is_placed || self.handler_version < 10 || self.has(family::SKIP_EXPORT),
        };
        can_trust && self.is_halted() && self.has(family::STOPPED_BY_HANDLER)
    }

    /// In the program's code, also if the trap handler has parked the wave in its own.
    pub fn pc(&self) -> u64 {
        match self.family.parking {
            Some((since, low)) if self.handler_version >= since && self.is_trapped() => {
                self.parked_pc(low)
            }
            _ => self.control(family::PC, 2),
        }
    }

    pub(crate) fn parked_pc(&self, low: Field) -> u64 {
        u64::from(self.field(family::PARKED_PC_HIGH)) << 32 | u64::from(self.field(low))
    }

    /// A bit for each active lane.
    pub fn exec(&self) -> u64 {
        self.control(family::EXEC, self.saved.shape.lanes / 32)
    }

    /// In order. Faults count without the trap handler too, since the driver can evict the queue first.
    pub fn stops(&self) -> Vec<Stop> {
        let (family, is_trapped) = (self.family, self.is_trapped());
        let math = self.field(family.math_raised) & self.field(family.math_enabled);
        let math = Stop::MATH.into_iter().filter(|stop| math >> *stop as u32 & 1 != 0);
        let page_fault = self.has(family.page_fault);
        let watched = family.watch_raised.iter().any(|raised| self.has(*raised));
        let others = [
            (page_fault, Stop::PageFault),
            (!page_fault && self.has(family.bad_address), Stop::BadAddress),
            (self.has(family.illegal_instruction), Stop::IllegalInstruction),
            (is_trapped && watched && self.has(family.watch_enabled), Stop::Watchpoint),
            (is_trapped && self.has(family.stepped), Stop::Step),
            (is_trapped && self.has(family.at_start_or_end), Stop::Trap),
        ];
        let others = others.into_iter().filter_map(|(holds, stop)| holds.then_some(stop));
        let trap = Stop::of_trap(self.field(family::TRAP_ID)).filter(|_| is_trapped);
        let mut stops: Vec<_> = math.chain(others).chain(trap).collect();
        stops.sort();
        stops.dedup();
        stops
    }

    pub fn place(&self) -> Option<Place> {
        let family = self.family;
        let is_disowned = self.handler_version >= 10
            && self.has(family::PLACE_UNKNOWN)
            && family.has_y_and_z.is_none()
            && family.handler_has_run.is_none_or(|mark| self.has(mark));
        let [x, y, z] = family.workgroup.map(|axis| self.field(axis));
        let has_y_and_z = family.has_y_and_z.is_none_or(|mark| self.has(mark));
        (self.is_placed && !is_disowned).then(|| Place {
            packet: self.queue.packet_in(self.field(family.packet_slot).into(), self.memory),
            workgroup: if has_y_and_z { [x, y, z] } else { [x, 0, 0] },
            wave_in_group: self.field(family.wave_in_group),
        })
    }

    pub fn dispatch(&self) -> Option<Dispatch> {
        self.queue.dispatch(self.place()?.packet?, self.memory)
    }

    pub(crate) fn scalar_count(&self) -> usize {
        self.saved.shape.scalars.min(NAMED_SCALARS) - self.family.aliased_scalars
    }

    /// From `s0` on.
    pub fn scalars(&self) -> impl Iterator<Item = u32> {
        (0..self.scalar_count()).map(|number| self.word(number))
    }

    pub fn trap_temporaries(&self) -> impl Iterator<Item = u32> {
        (FIRST_TTMP..CONTROL_BYTES / 4).map(|word| self.control(word, 1) as u32)
    }

    /// Each one's name, first word and number of words.
    pub(crate) fn special_places(&self) -> Vec<(&'static str, usize, usize)> {
        let (shape, aliased) = (self.saved.shape, self.family.aliased_scalars);
        let mut all = vec![
            ("pc", shape.scalars + family::PC, 2),
            ("exec", shape.scalars + family::EXEC, shape.lanes / 32),
            ("vcc", self.scalar_count() + aliased - 2, shape.lanes / 32),
            ("m0", shape.scalars, 1),
        ];
        let mut word = shape.scalars + family::EXEC + 2;
        for &(name, words) in self.family.hardware {
            all.push((name, word, words));
            word += words;
        }
        all.extend((aliased > 2).then(|| ("flat_scratch", self.scalar_count(), 2)));
        all
    }

    /// Each one's name, value and width in bits.
    pub fn specials(&self) -> Vec<(&'static str, u64, usize)> {
        let read = |(name, first, count)| {
            (name, if name == "pc" { self.pc() } else { self.words(first, count) }, 32 * count)
        };
        self.special_places().into_iter().map(read).collect()
    }

    /// From `v0` on, each with four bytes for each lane. A wave can free them just before it ends.
    pub fn vectors(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let shape = self.saved.shape;
        let count = if self.has(self.family.vectors_freed) { 0 } else { NAMED_VECTORS };
        let (own, rest) = self.saved.registers.split_at(4 * shape.lanes * shape.vectors);
        // The shared ones are numbered after its own.
        let shared = rest.chunks(4 * 32).take(shape.shared);
        own.chunks(4 * shape.lanes).chain(shared).take(count)
    }

    /// From `a0` on.
    pub fn accumulators(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let shape = self.saved.shape;
        let all = self.saved.registers.chunks(4 * shape.lanes);
        all.skip(shape.vectors).take(shape.accumulators.min(NAMED_VECTORS))
    }

    /// The addresses that hold its lanes' private memory.
    pub fn scratch(&self) -> Option<Range<u64>> {
        let (family, word) = (self.family, self.saved.word);
        if family.has_scratch.of(word) == 0 || self.queue.kind != Queue::AQL {
            return None;
        }
        let field = |offset| self.queue.read_pointer.wrapping_add(offset);
        let shape: u32 = self.memory.read(field(SCRATCH_SHAPE))?;
        let bytes = u64::from(family.scratch_blocks.of(shape)) * family.scratch_block_bytes;
        let start = if family.scratch_in_register {
            self.specials().into_iter().find(|(name, ..)| *name == "flat_scratch")?.1
        } else {
            let engines = self.device.arrays_per_xcc.checked_div(self.device.arrays_per_engine)?;
            let per_engine = Bits(11, 0).of(shape).checked_div(engines)?;
            let slot = per_engine * family.engine.of(word) + family.scratch_slot.of(word);
            self.memory.read::<u64>(field(SCRATCH_BASE))?.checked_add(u64::from(slot) * bytes)?
        };
        Some(start..start.checked_add(bytes)?).filter(|range| !range.is_empty())
    }

    /// `None` if the wave has none, or the snapshot lacks it. Lanes take turns, four bytes each.
    pub fn private_memory(&self, lane: usize) -> Option<Vec<u8>> {
        let (scratch, lanes) = (self.scratch()?, self.saved.shape.lanes);
        let bytes = self.memory.get(scratch.start, (scratch.end - scratch.start) as usize)?;
        (lane < lanes)
            .then(|| bytes.chunks(4).skip(lane).step_by(lanes).flatten().copied().collect())
    }

    /// A checksum of its place and its general registers, by which a later sample finds it again.
    pub(crate) fn fingerprint(&self) -> u32 {
        let mut sum = crc32fast::Hasher::new();
        sum.update(
            &self.saved.registers[..self.saved.shape.scalar_offset() + 4 * self.scalar_count()],
        );
        if let Some(Place { packet, workgroup, wave_in_group }) = self.place() {
            sum.update(bytemuck::bytes_of(&workgroup));
            sum.update(bytemuck::bytes_of(&[packet.unwrap_or(0), wave_in_group.into()]));
        }
        sum.finalize()
    }
}
