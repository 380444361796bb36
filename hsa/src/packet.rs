//! AQL packets, as the eight words of a ring slot.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// The slot is not filled yet.
    Invalid,
    Dispatch,
    /// A dispatch in the vendor format of gfx1250 and later, which counts clusters.
    ClusterDispatch,
    BarrierAnd,
    BarrierOr,
    BarrierValue,
    /// Known, and no kernel: agent dispatches, PM4 commands and the markers of other tools.
    Other,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Packet([AtomicU64; 8]);

impl Clone for Packet {
    fn clone(&self) -> Self {
        Self(std::array::from_fn(|index| AtomicU64::new(self.word(index))))
    }
}

impl From<[u64; 8]> for Packet {
    fn from(words: [u64; 8]) -> Self {
        Self(words.map(AtomicU64::new))
    }
}

/// A packet's first word, which the producer writes last.
#[derive(Clone, Copy)]
pub struct Header(u64);

impl Header {
    #[inline]
    pub fn kind(self) -> PacketKind {
        match (self.0 as u8, (self.0 >> 16) as u8) {
            (2, _) => PacketKind::Dispatch,
            (1, _) => PacketKind::Invalid,
            (3, _) => PacketKind::BarrierAnd,
            (5, _) => PacketKind::BarrierOr,
            (0, 2) => PacketKind::BarrierValue,
            (0, 3) => PacketKind::ClusterDispatch,
            (4, _) | (0, 1 | 0xFE) => PacketKind::Other,
            _ => PacketKind::Unknown,
        }
    }

    /// Whether it can start before the packets ahead of it have finished.
    pub fn may_overlap(self) -> bool {
        self.kind() != PacketKind::Invalid && self.0 & 1 << 8 == 0
    }

    /// A slot after a `memset` reads as a vendor packet, though its producer is not done. So a header
    /// of 0 counts only with a format after it, and once its doorbell `was_rung`.
    #[inline]
    pub fn is_ready(self, was_rung: impl FnOnce() -> bool) -> bool {
        match self.0 as u16 {
            0 => self.0 as u32 != 0 && was_rung(),
            header => header as u8 != 1,
        }
    }
}

impl Packet {
    #[inline]
    fn word(&self, index: usize) -> u64 {
        self.0[index].load(Relaxed)
    }

    #[inline]
    pub fn header(&self) -> Header {
        Header(self.0[0].load(Acquire))
    }

    #[inline]
    pub fn completion_signal(&self) -> u64 {
        self.word(7)
    }

    #[inline]
    pub fn set_completion_signal(&self, handle: u64) {
        self.0[7].store(handle, Relaxed);
    }

    /// For either kind of dispatch.
    #[inline]
    pub fn launch(&self, header: Header) -> Launch {
        let (first, second, segments) = (self.word(1), self.word(2), self.word(3));
        let workgroup = [(header.0 >> 32) as u16, (header.0 >> 48) as u16, first as u16];
        let mut grid = [(first >> 32) as u32, second as u32, (second >> 32) as u32];
        if header.kind() == PacketKind::ClusterDispatch {
            let clusters = [grid[0], (second as u16).into(), ((second >> 16) as u16).into()];
            grid = std::array::from_fn(|axis| {
                let cluster_size = u32::from((second >> (32 + 8 * axis)) as u8);
                clusters[axis].saturating_mul(cluster_size).saturating_mul(workgroup[axis].into())
            });
        }
        let (scratch_bytes, lds_bytes) = (segments as u32, (segments >> 32) as u32);
        Launch { grid, workgroup, scratch_bytes, lds_bytes, kernel_object: self.word(4) }
    }

    /// The address of a dispatch's arguments.
    pub fn arguments(&self) -> u64 {
        self.word(5)
    }

    /// For any kind of barrier. 0 is an empty place.
    #[inline]
    pub fn dependencies(&self, header: Header) -> [u64; 5] {
        match header.kind() {
            PacketKind::BarrierValue => [self.word(1), 0, 0, 0, 0],
            _ => std::array::from_fn(|index| self.word(1 + index)),
        }
    }
}
