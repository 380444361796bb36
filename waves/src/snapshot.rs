//! All that was copied from a process while its queues were suspended.

use crate::code::CodeObject;
use crate::driver::{Device, Queue, Runtime};
use crate::family::Family;
use crate::{Memory, Wave, save_area};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// Those whose use of the `ttmp` registers the tables describe.
const KNOWN_HANDLERS: RangeInclusive<u32> = 8..=11;

#[derive(Default)]
pub struct Snapshot<'a> {
    pub driver_version: [u32; 2],
    pub runtime: Runtime,
    pub devices: Vec<Device>,
    pub queues: Vec<Queue>,
    pub memory: Memory<'a>,
    /// Those that waves are in.
    pub code_objects: Vec<CodeObject<'a>>,
    pub notes: Notes,
}

/// What only the taker of a snapshot can know.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub pid: u32,
    pub samples: u32,
    /// From the first sample to the last.
    pub sampled_ms: u64,
    /// For each wave, if there were several samples.
    pub motions: Vec<Motion>,
    /// For each wave, if they were given ids that last.
    pub ids: Vec<u32>,
    pub problems: Vec<String>,
}

/// What later samples showed of a wave, from the least change to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    /// The same PC and registers.
    Stuck,
    /// Another PC, but the same registers.
    Spinning,
    /// Its registers changed, or it ended.
    Advancing,
}

impl Motion {
    pub fn word(self) -> &'static str {
        match self {
            Self::Stuck => "stuck",
            Self::Spinning => "spinning",
            Self::Advancing => "advancing",
        }
    }
}

pub struct Decoded<'a> {
    /// A workgroup's waves are next to each other.
    pub waves: Vec<Wave<'a>>,
    /// Why waves are missing or may be wrong.
    pub problems: Vec<String>,
}

impl Snapshot<'_> {
    pub fn device_of(&self, queue: &Queue) -> Option<&Device> {
        self.devices.iter().find(|device| device.gpu_id == queue.gpu_id)
    }

    pub fn handler_version(&self) -> u32 {
        self.memory.read(self.runtime.loader).unwrap_or(0)
    }

    /// Of its memory and code objects, which is nearly all of its file.
    pub fn bytes(&self) -> usize {
        let code = self.code_objects.iter().map(|code| code.bytes.len());
        self.memory.pieces().map(|(_, piece)| piece.len()).chain(code).sum()
    }

    /// A damaged save area costs only its own waves.
    pub fn decode(&self) -> Decoded<'_> {
        let (mut waves, mut problems) = (Vec::new(), self.notes.problems.clone());
        let handler_version = self.handler_version();
        if !KNOWN_HANDLERS.contains(&handler_version) {
            problems.push(format!(
                "the runtime's trap handler has the unknown version {handler_version}, so the \
                 reasons and PCs of stopped waves are guesses"
            ));
        }
        let (mut workgroups, mut seen) = (0, BTreeSet::new());
        // Areas that overlap could make a small file yield waves without end.
        let mut unclaimed = self.bytes();
        for queue in self.queues.iter().filter(|queue| queue.runs_waves()) {
            let Some(device) = self.device_of(queue) else {
                problems
                    .push(format!("queue {} is on a GPU that the driver did not list", queue.id));
                continue;
            };
            let Some(family) = Family::of(device.gfx_version) else {
                if seen.insert(device.gfx_version) {
                    problems.push(format!("waves of {} cannot be decoded", device.architecture()));
                }
                continue;
            };
            let is_placed = self.runtime.places_waves != 0 || device.always_places_waves();
            for (xcc, area) in queue.save_areas(device).enumerate() {
                let found = save_area::waves(family, &self.memory, area, queue.save_bytes_per_xcc);
                let found = found.unwrap_or_else(|cause| {
                    let id = queue.id;
                    problems.push(format!("no waves from queue {id}'s save area {xcc}: {cause}"));
                    Vec::new()
                });
                for saved in found {
                    let Some(rest) = unclaimed.checked_sub(saved.registers.len()) else {
                        problems.push("the save areas overlap".into());
                        return Decoded { waves, problems };
                    };
                    unclaimed = rest;
                    workgroups += family.first_in_group.of(saved.word) as usize;
                    waves.push(Wave {
                        id: self.notes.ids.get(waves.len()).copied().unwrap_or(waves.len() as u32),
                        saved,
                        family,
                        device,
                        queue,
                        xcc,
                        workgroup_number: workgroups - 1,
                        motion: self.notes.motions.get(waves.len()).copied(),
                        memory: &self.memory,
                        handler_version,
                        is_placed,
                    });
                }
            }
        }
        Decoded { waves, problems }
    }
}
