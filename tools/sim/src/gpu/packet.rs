//! AQL packets.

use super::memory::{Fault, Memory};
use super::signal::Signal;

pub const INVALID: u8 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Dispatch,
    /// Vendor format 3, which gfx1250 uses: a grid of clusters, and one signal to wait for.
    ClusterDispatch,
    BarrierAnd,
    BarrierOr,
    /// Vendor format 2.
    BarrierValue,
    /// Any other vendor format, such as the PM4 commands that flush caches.
    Vendor,
    Unsupported,
}

#[derive(Clone, Copy)]
pub struct Packet(pub [u64; 8]);

impl Packet {
    fn field(&self, offset: usize, bytes: u32) -> u32 {
        (self.0[offset / 8] >> (offset % 8 * 8)) as u32 & u32::MAX >> (32 - 8 * bytes)
    }

    pub fn kind(&self) -> Type {
        match (self.field(0, 1), self.field(2, 1)) {
            (2, _) => Type::Dispatch,
            (3, _) => Type::BarrierAnd,
            (5, _) => Type::BarrierOr,
            (0, 2) => Type::BarrierValue,
            (0, 3) => Type::ClusterDispatch,
            (0, _) => Type::Vendor,
            _ => Type::Unsupported,
        }
    }

    pub fn has_barrier_bit(&self) -> bool {
        self.0[0] & 1 << 8 != 0
    }

    pub fn workgroup(&self) -> [u32; 3] {
        [4, 6, 8].map(|offset| self.field(offset, 2))
    }

    /// In work-items.
    pub fn grid(&self) -> [u32; 3] {
        if self.kind() == Type::Dispatch {
            return [12, 16, 20].map(|offset| self.field(offset, 4));
        }
        let clusters = [self.field(12, 4), self.field(16, 2), self.field(18, 2)];
        let items_in_cluster = |axis| self.field(20 + axis, 1) * self.workgroup()[axis];
        [0, 1, 2].map(|axis| clusters[axis].saturating_mul(items_in_cluster(axis)))
    }

    /// For each work-item of a kernel.
    pub fn scratch_bytes(&self) -> u32 {
        self.field(24, 4)
    }

    pub fn lds_bytes(&self) -> u32 {
        self.field(28, 4)
    }

    pub fn kernel_object(&self) -> u64 {
        self.0[4]
    }

    pub fn arguments(&self) -> u64 {
        self.0[5]
    }

    pub fn completion_signal(&self) -> u64 {
        self.0[7]
    }

    /// Whether the wait for other signals is over. A signal once seen at 0 is struck from the packet.
    pub fn dependencies_met(&mut self, memory: &Memory) -> Result<bool, Fault> {
        let value = |signal| memory.shared(signal).map(Signal::value);
        let kind = self.kind();
        let signals = match kind {
            Type::BarrierAnd | Type::BarrierOr => &mut self.0[1..6],
            Type::ClusterDispatch => &mut self.0[6..7],
            Type::BarrierValue if self.0[1] != 0 => {
                let order = (value(self.0[1])? & self.0[3] as i64).cmp(&(self.0[2] as i64));
                let conditions = [order.is_eq(), order.is_ne(), order.is_lt(), order.is_ge()];
                return Ok(conditions[self.0[4] as usize % 4]);
            }
            _ => return Ok(true),
        };
        let mut any_met = false;
        for signal in signals.iter_mut().filter(|signal| **signal != 0) {
            if value(*signal)? == 0 {
                (*signal, any_met) = (0, true);
            }
        }
        Ok(if kind == Type::BarrierOr {
            any_met
        } else {
            signals.iter().all(|signal| *signal == 0)
        })
    }
}
