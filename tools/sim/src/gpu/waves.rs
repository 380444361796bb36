//! Writes a gfx90a's save area for the kernels that a queue is running.
//!
//! Nothing executes, so the waves are made up: each has its arguments' address in `s[4:5]`, its
//! work-item's number in `v0`, and in LDS the number of each word.

use hsatrace_sim_options::{DebugFault, Failure};

use super::Context;
use super::code::Code;
use super::memory::Fault;
use super::packet::Packet;
use super::ring::Ring;
use crate::topology::COMPUTE_UNITS;

const MOST_WAVES: usize = 32 * COMPUTE_UNITS as usize;
const SCALARS: usize = 112;
/// Stands for the trap handler's address, at which it parks the waves that it stops.
const PARKED: u64 = 0x7000;
/// What earlier waves left in registers that nothing sets up.
const STALE: u32 = 0x4545_4545;

pub struct Resident {
    pub packet: Packet,
    pub index: u64,
    pub course: Course,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Course {
    Finite,
    Endless,
    /// In its first workgroup.
    Failed(Failure),
}

/// What differs from one suspension to the next, and from one run to the next.
#[derive(Clone, Copy)]
pub struct Moment {
    pub suspensions: usize,
    pub places_waves: bool,
}

/// Both in the order in which the GPU writes them.
#[derive(Default)]
struct Area {
    stack: Vec<u32>,
    /// From the highest address down.
    parts: Vec<Vec<u32>>,
    waves: usize,
    free_words: usize,
}

pub fn save(
    kernels: &[Resident],
    moment: Moment,
    ring: &Ring,
    context: &Context,
) -> Result<(), Fault> {
    let (layout, memory) = (ring.layout, &context.memory);
    let free_words = layout.save_bytes.saturating_sub(layout.stack_bytes) as usize / 4;
    let mut area = Area { stack: vec![0, 0], free_words, ..Area::default() };
    for kernel in kernels {
        area.add(kernel, moment, ring, context)?;
    }
    if context.options.debug_fault == Some(DebugFault::Truncate) && area.waves > 0 {
        area.stack.pop();
    }
    let stack_bytes = 4 * area.stack.len() as u32;
    let words: Vec<u32> =
        area.stack.into_iter().chain(area.parts.into_iter().rev().flatten()).collect();
    let start = layout.stack_bytes.checked_sub(stack_bytes).ok_or(Fault(layout.save_area))?;
    let used = 4 * words.len() as u32;
    let header = [start, stack_bytes, start + used, used - stack_bytes];
    for (offset, words) in [(0, &header[..]), (start, &words)] {
        let bytes = size_of_val(words);
        let place = memory.pointer(layout.save_area + u64::from(offset), bytes as u64)?;
        // SAFETY: that many bytes are mapped there, and they are the GPU's to write.
        unsafe { place.copy_from(words.as_ptr().cast(), bytes) };
    }
    Ok(())
}

impl Area {
    fn add(
        &mut self,
        kernel: &Resident,
        moment: Moment,
        ring: &Ring,
        context: &Context,
    ) -> Result<(), Fault> {
        let packet = &kernel.packet;
        let descriptor: [u32; 16] = context.memory.read(packet.kernel_object())?;
        let to_entry = u64::from(descriptor[4]) | u64::from(descriptor[5]) << 32;
        let code = Code::at(packet.kernel_object().wrapping_add(to_entry), &context.memory);
        let (plain_blocks, vector_blocks) = (descriptor[11] & 63, descriptor[12] & 63);
        let lds_blocks = packet.lds_bytes().div_ceil(512).min(128);
        self.stack.push(1 << 31 | plain_blocks << 24 | lds_blocks << 9 | 7 << 6 | vector_blocks);

        let (grid, size) = (packet.grid(), packet.workgroup().map(|items| items.max(1)));
        let items = size.into_iter().fold(1, u32::saturating_mul);
        let [x, y, z] = [0, 1, 2].map(|axis| grid[axis].div_ceil(size[axis]));
        let groups = (0..z).flat_map(|z| (0..y).flat_map(move |y| (0..x).map(move |x| [x, y, z])));
        let (count, vector_words) = (items.div_ceil(64), (vector_blocks as usize + 1) * 8 * 64);
        let group_words =
            128 * lds_blocks as usize + count as usize * (vector_words + SCALARS + 48);
        for group in groups.take((MOST_WAVES - self.waves) / count as usize) {
            let Some(free_words) = self.free_words.checked_sub(group_words) else { break };
            self.free_words = free_words;
            for number in 0..count {
                let (is_first, is_last) = (u32::from(number == 0), u32::from(number == count - 1));
                let (engine, slot) = (self.waves as u32 % 2, self.waves as u32 / 2);
                let has_scratch = u32::from(packet.scratch_bytes() != 0);
                self.stack
                    .push(is_first << 17 | is_last << 16 | has_scratch << 15 | engine << 9 | slot);
                self.waves += 1;

                let mut registers = vec![0; vector_words + SCALARS];
                (0..64).for_each(|lane| registers[lane] = 64 * number + lane as u32);
                let progress = if kernel.course == Course::Finite { moment.suspensions } else { 0 };
                let [low, high] = halves(packet.arguments());
                registers[vector_words + 4..][..4].copy_from_slice(&[
                    low,
                    high,
                    group[0],
                    progress as u32,
                ]);
                let exec = u64::MAX >> (64 - (items - 64 * number).min(64));
                let slot = (kernel.index % (ring.layout.ring_bytes / 64)) as u32;
                let place =
                    moment.places_waves.then_some([slot, group[0], group[1], group[2], number]);
                registers.extend(control_words(
                    kernel.course,
                    group == [0; 3],
                    &code,
                    moment,
                    exec,
                    place,
                ));
                self.parts.extend([
                    vec![STALE; 16],
                    (0..is_first * lds_blocks * 128).collect(),
                    registers,
                ]);
            }
        }
        Ok(())
    }
}

fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

/// The hardware registers, then the trap handler's.
fn control_words(
    course: Course,
    is_first_group: bool,
    code: &Code,
    moment: Moment,
    exec: u64,
    place: Option<[u32; 5]>,
) -> Vec<u32> {
    let (mut pc, trap) = match course {
        Course::Failed(failure) if is_first_group => match failure {
            Failure::Assert => (code.after_abort(), Some((0, 2))),
            Failure::Fault => (code.after_access(), Some((1 << 28 | 1 << 8, 0))),
            Failure::Aperture => (code.after_access(), Some((1 << 8, 0))),
            Failure::Illegal => (code.anywhere(0), Some((1 << 11, 0))),
            Failure::Reset | Failure::Ecc => (code.anywhere(0), None),
        },
        Course::Failed(_) => (code.anywhere(0), None),
        Course::Endless => (code.in_loop(moment.suspensions), None),
        Course::Finite => (code.anywhere(moment.suspensions), None),
    };
    let (mut status, mut ttmp) = (0x1_0461, [STALE; 16]);
    if let Some([slot, x, y, z, number]) = place {
        ttmp[4..12].copy_from_slice(&[0, 0, slot, 0, x, y, z, number]);
    }
    if let Some((_, id)) = trap {
        const HALTED_BY_HANDLER: u32 = 1 << 13 | 1 << 18;
        status |= HALTED_BY_HANDLER;
        ttmp[6] = ttmp[6] & 0x1ff_ffff | 1 << 30 | id << 25;
        (ttmp[7], ttmp[11]) = (pc as u32, ttmp[11] & 0x7f | halves(pc)[1] << 7);
        pc = PARKED;
    }
    // The top bits of `trapsts` are a rate, and often set.
    let exceptions = 1 << 31 | trap.map_or(0, |(exceptions, _)| exceptions);
    let rest = [status, exceptions, 0, 0, 0x3f0, 0, 0, 0, 0, 0, 0];
    [&[0][..], &halves(pc), &halves(exec), &rest, &ttmp].concat()
}
