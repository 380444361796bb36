//! The memory behind a queue handle: `hsa_queue_t` and the start of `amd_queue_t`.

use crate::api::id;
use crate::packet::Packet;
use crate::runtime::RUNTIME;
use crate::signal::queue_of_doorbell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

const FEATURE_KERNEL_DISPATCH: u32 = 1;
const WRITE_INDEX_OFFSET: u64 = 56;
const READ_INDEX_OFFSET: u64 = 128;

pub const TYPE_COOPERATIVE: u32 = 2;

#[inline(always)]
pub fn fence_stores() {
    // SAFETY: every x86-64 processor has SSE.
    unsafe { std::arch::x86_64::_mm_sfence() }
}

#[repr(C)]
struct Public {
    kind: u32,
    features: u32,
    ring: *const Packet,
    doorbell: u64,
    slots: u32,
    reserved: u32,
    id: u64,
}

/// A pointer to a queue. Its maker vouches that it is not used after the queue is destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueHandle(u64);

impl QueueHandle {
    /// # Safety
    /// `address` is that of a queue which the runtime made, and the result is not used once that is destroyed.
    #[inline]
    pub unsafe fn new(address: u64) -> Self {
        Self(address)
    }

    #[inline]
    fn public(&self) -> &Public {
        // SAFETY: see `new`. These fields never change.
        unsafe { &*(self.0 as *const Public) }
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn doorbell(self) -> u64 {
        self.public().doorbell
    }

    /// A power of two.
    #[inline]
    pub fn slots(self) -> u32 {
        self.public().slots
    }

    pub fn id(self) -> u64 {
        self.public().id
    }

    /// An `hsa_queue_type_t`.
    pub fn kind(self) -> u32 {
        self.public().kind
    }

    pub fn takes_kernels(self) -> bool {
        self.public().features & FEATURE_KERNEL_DISPATCH != 0
    }

    #[inline]
    pub fn packet(&self, index: u64) -> &Packet {
        let Public { ring, slots, .. } = *self.public();
        // SAFETY: the ring has `slots` packets and lives as long as the queue.
        unsafe { &*ring.add((index & (u64::from(slots) - 1)) as usize) }
    }

    /// The index that the hardware sees, whatever another tool tells the program.
    #[inline]
    pub fn hardware_write_index(self) -> u64 {
        self.index_at(WRITE_INDEX_OFFSET)
    }

    /// Without a call, which another tool would see, and which is unsafe late in an exit.
    pub fn hardware_read_index(self) -> u64 {
        self.index_at(READ_INDEX_OFFSET)
    }

    #[inline]
    fn index_at(self, offset: u64) -> u64 {
        // SAFETY: see `new`. Every queue of ROCr is an `amd_queue_t`.
        unsafe { &*((self.0 + offset) as *const AtomicU64) }.load(Acquire)
    }
}

/// Calls into the runtime, which reach any tool below us.
impl QueueHandle {
    /// The queue that its doorbell rings. A counted queue is only a copy of that one's public part.
    pub fn hardware_queue(self) -> Option<Self> {
        // SAFETY: a queue's doorbell is a signal, and the queue behind it lasts as long.
        unsafe { queue_of_doorbell(self.doorbell()).map(|address| Self::new(address)) }
    }

    /// `None` before ROCm 6.2.
    pub fn agent(self) -> Option<u64> {
        // SAFETY: see `new`. Attribute 0 is a handle.
        unsafe { RUNTIME.info(id::HSA_AMD_QUEUE_GET_INFO, self.0, 0) }
    }

    pub fn enable_profiling(self) {
        // SAFETY: see `new`.
        unsafe { RUNTIME.succeeds(id::HSA_AMD_PROFILING_SET_PROFILER_ENABLED, [self.0, 1]) };
    }

    #[inline]
    pub fn read_index(self) -> u64 {
        // SAFETY: see `new`. Every table has the entry.
        unsafe { RUNTIME.call(id::HSA_QUEUE_LOAD_READ_INDEX_SCACQUIRE, [self.0]) }
    }

    pub fn write_index(self) -> u64 {
        // SAFETY: see `new`. Every table has the entry.
        unsafe { RUNTIME.call(id::HSA_QUEUE_LOAD_WRITE_INDEX_SCACQUIRE, [self.0]) }
    }

    #[inline]
    pub fn set_write_index(self, index: u64) {
        // A ring in device memory is write-combined, and such stores need a fence to stay ahead.
        fence_stores();
        // SAFETY: see `new`. Every table has the entry.
        unsafe { RUNTIME.call(id::HSA_QUEUE_STORE_WRITE_INDEX_SCRELEASE, [self.0, index]) };
    }

    /// Fails if it is not `from`.
    #[inline]
    pub fn advance_write_index(self, from: u64, to: u64) -> bool {
        // SAFETY: see `new`. Every table has the entry.
        unsafe { RUNTIME.call(id::HSA_QUEUE_CAS_WRITE_INDEX_SCRELEASE, [self.0, from, to]) == from }
    }

    #[inline]
    pub fn ring(self, last: u64) {
        // SAFETY: see `new`. Every table has the entry.
        unsafe { RUNTIME.call(id::HSA_SIGNAL_STORE_SCRELEASE, [self.doorbell(), last]) };
    }
}
