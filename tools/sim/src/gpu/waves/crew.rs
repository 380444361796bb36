//! The waves of one kernel.
//!
//! Made-up waves have their arguments' address in `s[4:5]`, their work-item's number in `v0`, and
//! in LDS the number of each word. They are at another instruction at each suspension. They can be
//! stepped and meet breakpoints, but no instruction has an effect.

use hsatrace_sim_options::Failure;

use super::area::GAP_WORDS;
use super::code::Code;
use super::execute::execute;
use super::turn::{end_step, pretend, take_turn};
use super::wave::*;
use super::{Course, MOST_WAVES, Resident};
use crate::gpu::Context;
use crate::gpu::memory::{Fault, Memory};
use crate::gpu::ring::Ring;

const BREAKPOINT: u32 = 0xbf92_0001;
/// How many scalar registers each bit of a descriptor's properties asks for, up to the arguments.
const BEFORE_ARGUMENTS: [u32; 3] = [4, 2, 2];

/// What is free on the GPU and in the save area.
#[derive(Clone, Copy)]
pub struct Room {
    pub waves: usize,
    pub words: usize,
}

pub struct Group {
    pub lds: Vec<u32>,
    /// Never empty.
    pub waves: Vec<Wave>,
}

pub struct Crew {
    pub kernel: Resident,
    pub state_word: u32,
    pub groups: Vec<Group>,
    descriptor: [u32; 16],
    code: Code,
    groups_started: u64,
    has_been_saved: bool,
}

impl Crew {
    pub fn new(kernel: Resident, memory: &Memory) -> Result<Self, Fault> {
        let object = kernel.packet.kernel_object();
        let descriptor: [u32; 16] = memory.read(object)?;
        let to_entry = u64::from(descriptor[4]) | u64::from(descriptor[5]) << 32;
        let code = Code::at(object.wrapping_add(to_entry), memory);
        let (plain_blocks, vector_blocks) = (descriptor[11] & 63, descriptor[12] & 63);
        let lds_blocks = kernel.packet.lds_bytes().div_ceil(512).min(128);
        let state_word = 1 << 31 | plain_blocks << 24 | lds_blocks << 9 | 7 << 6 | vector_blocks;
        Ok(Self {
            kernel,
            state_word,
            groups: Vec::new(),
            descriptor,
            code,
            groups_started: 0,
            has_been_saved: false,
        })
    }

    fn waves(&self) -> impl Iterator<Item = &Wave> {
        self.groups.iter().flat_map(|group| &group.waves)
    }

    pub fn take_from(&self, room: Room) -> Room {
        let lds = self.groups.iter().map(|group| group.lds.len());
        let words: usize = self.waves().map(|it| it.registers.len() + GAP_WORDS).chain(lds).sum();
        Room { waves: room.waves - self.waves().count(), words: room.words - words }
    }

    /// `None` past the last.
    fn next_group(&self) -> Option<[u32; 3]> {
        let (grid, size) = (self.kernel.packet.grid(), self.kernel.packet.workgroup());
        let [x, y, z] = [0, 1, 2].map(|axis| u64::from(grid[axis].div_ceil(size[axis].max(1))));
        let number = self.groups_started;
        (number < (x * y).saturating_mul(z))
            .then(|| [number % x, number / x % y, number / (x * y)].map(|it| it as u32))
    }

    /// Starts as many workgroups as fit.
    pub fn fill(&mut self, mut room: Room, ring: &Ring, context: &Context) {
        let packet = self.kernel.packet;
        let items =
            packet.workgroup().into_iter().fold(1u32, |all, it| all.saturating_mul(it.max(1)));
        let (count, lds_words) = (items.div_ceil(64), 128 * (self.state_word >> 9 & 0xff));
        let vector_words = ((self.state_word & 63) as usize + 1) * 8 * LANES;
        let wave_words = vector_words + SCALARS + CONTROL_WORDS + GAP_WORDS;
        let words = lds_words as usize + count as usize * wave_words;
        let slot = (self.kernel.index % (ring.layout.ring_bytes / 64)) as u32;
        while count as usize <= room.waves && words <= room.words {
            let Some(group @ [x, y, z]) = self.next_group() else { return };
            let waves = (0..count).map(|number| {
                let position = (MOST_WAVES - room.waves) as u32 + number;
                let has_scratch = u32::from(packet.scratch_bytes() != 0);
                let stack_word = has_scratch << 15 | (position % 2) << 9 | (position / 2);
                let place = context.places_waves().then_some([slot, x, y, z, number]);
                let mut wave = Wave::new(vector_words, stack_word, place);
                (0..LANES).for_each(|lane| wave.registers[lane] = 64 * number + lane as u32);
                wave.set_pair(EXEC, u64::MAX >> (64 - (items - 64 * number).min(64)));
                self.set_up(&mut wave, group);
                wave
            });
            self.groups.push(Group { lds: (0..lds_words).collect(), waves: waves.collect() });
            self.groups_started += 1;
            room = Room { waves: room.waves - count as usize, words: room.words - words };
        }
    }

    fn set_up(&self, wave: &mut Wave, group: [u32; 3]) {
        let (code, (mut arguments, mut workgroup)) = (&self.code, (4, 6));
        wave.jump(code.anywhere(0));
        match self.kernel.course {
            Course::Executed => {
                let wanted = (0..3).filter(|bit| self.descriptor[14] >> bit & 1 != 0);
                arguments = wanted.map(|bit| BEFORE_ARGUMENTS[bit]).sum();
                workgroup = self.descriptor[13] >> 1 & 31;
            }
            Course::Failed(failure) if group == [0; 3] => {
                let trap = match failure {
                    Failure::Assert => Some((code.after_abort(), 0, 2)),
                    Failure::Fault => Some((code.after_access(), PAGE_FAULT, 0)),
                    Failure::Aperture => Some((code.after_access(), BAD_ADDRESS, 0)),
                    Failure::Illegal => Some((code.anywhere(0), ILLEGAL, 0)),
                    Failure::Reset | Failure::Ecc => None,
                };
                if let Some((pc, exceptions, id)) = trap {
                    wave.jump(pc);
                    wave.trap(exceptions, id);
                }
            }
            _ => {}
        }
        wave.set_pair(arguments, self.kernel.packet.arguments());
        wave.set(workgroup, group[0]);
    }

    /// Before a suspension. A wave's position in the save area is not the same twice.
    pub fn drift(&mut self, suspensions: usize) {
        if std::mem::replace(&mut self.has_been_saved, true) && !self.groups.is_empty() {
            self.groups.rotate_left(1);
        }
        let waves = self.groups.iter_mut().flat_map(|group| &mut group.waves);
        for wave in waves.filter(|it| !it.has(HALTED) && !it.has(STEPPING)) {
            match self.kernel.course {
                _ if !self.code.has(wave.pc()) => {}
                Course::Endless => wave.jump(self.code.in_loop(suspensions)),
                Course::Finite => {
                    wave.jump(self.code.anywhere(suspensions));
                    wave.set(7, suspensions as u32);
                }
                Course::Executed | Course::Failed(_) => {}
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        let is_made_up = self.kernel.course != Course::Executed && self.groups_started > 0;
        self.groups.is_empty() && (is_made_up || self.next_group().is_none())
    }

    pub fn run(&mut self, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        let (code, course) = (&self.code, self.kernel.course);
        let breakpoint = match course {
            Course::Endless | Course::Finite if context.debugger.is_some() => {
                code.find(BREAKPOINT, &context.memory)
            }
            _ => None,
        };
        for Group { lds, waves } in &mut self.groups {
            for position in (0..waves.len()).rev() {
                let mut advance = |wave: &mut Wave, memory: &Memory| match course {
                    Course::Executed => execute(wave, lds, memory),
                    _ => pretend(wave, code, breakpoint, memory),
                };
                if !take_turn(&mut waves[position], &mut advance, ring, context)? {
                    waves.remove(position);
                    context.busy = true;
                }
            }
            if waves.iter().all(|wave| wave.has(IN_BARRIER)) {
                for wave in waves {
                    wave.put(IN_BARRIER, false);
                    end_step(wave, ring, context)?;
                }
            }
        }
        self.groups.retain(|group| !group.waves.is_empty());
        Ok(())
    }
}
