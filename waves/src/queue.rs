//! What a snapshot's memory says about a queue: its packets, its scratch and its save areas.

use crate::Memory;
use crate::driver::{Device, Queue};
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

pub const PACKET_BYTES: u64 = 64;
// Offsets from the read index in the runtime's `amd_queue_t`.
pub const SCRATCH_SHAPE: u64 = 12;
pub const SCRATCH_BASE: u64 = 32;
const MOST_XCCS: u32 = 16;

/// A kernel dispatch packet.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Dispatch {
    pub header: u16,
    pub dimensions: u16,
    pub workgroup: [u16; 3],
    pub reserved: u16,
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
    pub reserved_too: u64,
    pub signal: u64,
}

impl Dispatch {
    pub const KIND: u8 = 2;
}

impl Queue {
    pub const AQL: u32 = 2;
    const PM4: u32 = 0;

    /// Those of the copy engines do not.
    pub fn runs_waves(&self) -> bool {
        matches!(self.kind, Self::AQL | Self::PM4)
    }

    pub fn save_areas(&self, device: &Device) -> impl Iterator<Item = u64> + use<> {
        let (first, bytes) = (self.save_area, u64::from(self.save_bytes_per_xcc));
        (0..device.xccs.clamp(1, MOST_XCCS))
            .map(move |xcc| first.wrapping_add(u64::from(xcc) * bytes))
    }

    pub fn slots(&self) -> u64 {
        (u64::from(self.ring_bytes) / PACKET_BYTES).max(1)
    }

    /// The ids of the packets that are running or waiting. Producers may reserve more than fit.
    pub fn pending(&self, memory: &Memory) -> Range<u64> {
        let indices = memory.read::<u64>(self.read_pointer).zip(memory.read(self.write_pointer));
        let (read, write) = indices.filter(|_| self.kind == Self::AQL).unwrap_or_default();
        read..read.saturating_add(self.slots()).min(write).max(read)
    }

    pub fn packet_address(&self, id: u64) -> u64 {
        self.ring.wrapping_add(id % self.slots() * PACKET_BYTES)
    }

    /// The id of the pending packet in this slot of the ring.
    pub fn packet_in(&self, slot: u64, memory: &Memory) -> Option<u64> {
        let (pending, slots) = (self.pending(memory), self.slots());
        let id = pending.start.checked_add((slot + slots - pending.start % slots) % slots)?;
        (slot < slots && pending.contains(&id)).then_some(id)
    }

    pub fn dispatch(&self, id: u64, memory: &Memory) -> Option<Dispatch> {
        let packet = memory.read::<Dispatch>(self.packet_address(id));
        packet.filter(|packet| packet.header as u8 == Dispatch::KIND)
    }
}
