//! Suspends queues, and copies what they have saved.

use super::{Copier, code, copy_scratch};
use crate::driver::{Debugger, Device, Queue, Refusal, Suspended};
use crate::queue::PACKET_BYTES;
use crate::save_area::Header;
use crate::{Memory, Notes, Snapshot};
use std::io;

/// The runtime's `r_debug`, and its `amd_queue_t` from the read index on.
const LOADER_BYTES: u64 = 40;
const QUEUE_BYTES: u64 = 64;

/// Queues that are suspended for as long as this lives.
pub struct Held<'a> {
    debugger: &'a Debugger,
    devices: Vec<Device>,
    queues: Vec<Queue>,
    pub suspended: Suspended<'a>,
}

impl<'a> Held<'a> {
    /// `is_wanted` gets a queue's id.
    pub fn suspend(
        debugger: &'a Debugger,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Result<Self, Refusal> {
        let (devices, mut queues) = (debugger.devices()?, debugger.queues()?);
        let ids = queues.iter().filter(|queue| queue.runs_waves()).map(|queue| queue.id);
        let suspended = debugger.suspend(&Vec::from_iter(ids.filter(|id| is_wanted(*id))))?;
        // The others' save areas hold what an earlier suspension left.
        queues.retain(|queue| suspended.ids.contains(&queue.id));
        // If time or room runs out, it should not be for the queue that failed.
        queues.sort_by_key(|queue| (queue.exceptions == 0, queue.id));
        Ok(Self { debugger, devices, queues, suspended })
    }

    /// Copies to memory, so that the queues never wait for a disk.
    pub fn copy(&self, copier: &mut Copier) -> Result<Snapshot<'static>, Refusal> {
        let (driver_version, runtime) = (self.debugger.version, self.debugger.runtime);
        let (devices, queues) = (self.devices.clone(), self.queues.clone());
        let mut snapshot =
            Snapshot { driver_version, runtime, devices, queues, ..Snapshot::default() };
        let failed = self.suspended.failed.iter();
        let mut problems =
            Vec::from_iter(failed.map(|id| format!("the driver could not suspend queue {id}")));
        copier.keep(&mut snapshot.memory, runtime.loader, LOADER_BYTES).map_err(Refusal::Memory)?;
        for queue in &snapshot.queues {
            let areas = snapshot.device_of(queue).into_iter().flat_map(|gpu| queue.save_areas(gpu));
            let areas: Vec<_> = areas.collect();
            if let Err(error) = copy_queue(queue, &areas, &mut snapshot.memory, copier) {
                problems.push(format!("cannot copy queue {}: {error}", queue.id));
            }
        }
        snapshot.notes =
            Notes { pid: std::process::id(), samples: 1, problems, ..Notes::default() };
        Ok(snapshot)
    }

    /// With private memory and code.
    pub fn copy_all(&self, copier: &mut Copier) -> Result<Snapshot<'static>, Refusal> {
        let mut snapshot = self.copy(copier)?;
        copy_scratch(&mut snapshot, copier);
        code::copy(&mut snapshot, false, copier);
        Ok(snapshot)
    }
}

fn copy_queue(
    queue: &Queue,
    areas: &[u64],
    memory: &mut Memory,
    copier: &mut Copier,
) -> io::Result<()> {
    for &area in areas {
        copier.keep(memory, area, 40)?;
        // Decoding reports a damaged header.
        if let Some(Ok(used)) =
            memory.read::<Header>(area).map(|it| it.used(queue.save_bytes_per_xcc))
        {
            copier.keep(memory, area + used.start, used.end - used.start)?;
        }
    }
    // The read index first, so that it cannot have passed the write index.
    copier.keep(memory, queue.read_pointer, QUEUE_BYTES)?;
    copier.keep(memory, queue.write_pointer, 8)?;
    let pending = queue.pending(memory);
    let count = pending.end - pending.start;
    let before_wrap = count.min(queue.slots() - pending.start % queue.slots());
    copier.keep(memory, queue.packet_address(pending.start), before_wrap * PACKET_BYTES)?;
    copier.keep(memory, queue.ring, (count - before_wrap) * PACKET_BYTES)
}
