//! The waves of one queue on a gfx90a.
//!
//! A kernel with the rule `run` has waves from its start, and they execute its instructions. Any
//! other kernel gets made-up waves when its queue is first suspended, so it costs nothing before.

mod area;
mod code;
mod crew;
mod execute;
mod turn;
mod wave;

use hsatrace_sim_options::Failure;

use super::Context;
use super::memory::Fault;
use super::packet::Packet;
use super::ring::Ring;
use crate::topology::COMPUTE_UNITS;
use crew::{Crew, Room};

const MOST_WAVES: usize = 32 * COMPUTE_UNITS as usize;

#[derive(Clone, Copy)]
pub struct Resident {
    pub packet: Packet,
    pub index: u64,
    pub course: Course,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Course {
    Executed,
    Finite,
    Endless,
    /// In its first workgroup.
    Failed(Failure),
}

#[derive(Default)]
pub struct Waves {
    crews: Vec<Crew>,
    suspensions: usize,
    /// While they are in the save area, each workgroup's and wave's address there, in their order.
    saved: Option<Vec<u64>>,
}

impl Waves {
    pub fn is_empty(&self) -> bool {
        self.crews.is_empty()
    }

    fn room(&self, ring: &Ring) -> Room {
        let words = ring.layout.save_bytes.saturating_sub(ring.layout.stack_bytes) as usize / 4;
        self.crews.iter().fold(Room { waves: MOST_WAVES, words }, |room, crew| crew.take_from(room))
    }

    /// Does nothing if the kernel has its waves already.
    pub fn start(&mut self, kernel: Resident, ring: &Ring, context: &Context) -> Result<(), Fault> {
        if self.crews.iter().all(|crew| crew.kernel.index != kernel.index) {
            let mut crew = Crew::new(kernel, &context.memory)?;
            crew.fill(self.room(ring), ring, context);
            self.crews.push(crew);
        }
        Ok(())
    }

    pub fn keep(&mut self, is_running: impl Fn(u64) -> bool) {
        self.crews.retain(|crew| is_running(crew.kernel.index));
    }

    /// Gives each wave a turn, and returns the index of a kernel whose last wave has ended.
    pub fn run(&mut self, ring: &Ring, context: &mut Context) -> Result<Option<u64>, Fault> {
        for position in 0..self.crews.len() {
            let room = self.room(ring);
            let crew = &mut self.crews[position];
            if crew.kernel.course == Course::Executed {
                crew.fill(room, ring, context);
            }
            crew.run(ring, context)?;
            if crew.has_ended() {
                return Ok(Some(self.crews.remove(position).kernel.index));
            }
        }
        Ok(None)
    }

    pub fn save(&mut self, ring: &Ring, context: &Context) -> Result<(), Fault> {
        self.crews.iter_mut().for_each(|crew| crew.drift(self.suspensions));
        self.suspensions += 1;
        self.saved = Some(area::write(&self.crews, ring, context)?);
        Ok(())
    }

    /// With whatever a debugger has changed.
    pub fn restore(&mut self, context: &Context) -> Result<(), Fault> {
        let Some(addresses) = self.saved.take() else { return Ok(()) };
        area::read(&mut self.crews, &addresses, &context.memory)
    }
}
