//! The memory behind a signal handle: `amd_signal_t`, and the private words that ROCr puts after it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

#[repr(C)]
struct Memory {
    kind: AtomicI64,
    value: AtomicI64,
    event: [AtomicU64; 2],
    start: AtomicU64,
    end: AtomicU64,
    queue: AtomicU64,
    reserved: AtomicU64,
    sdma_start: AtomicU64,
    /// Null in a signal that is shared between processes.
    object: AtomicU64,
    magic: AtomicU64,
    /// Padding to the runtime, and beyond what hardware reads.
    mark: AtomicU64,
    sdma_end: AtomicU64,
}

const _: () = assert!(std::mem::offset_of!(Memory, sdma_end) == 96);

const ALLOCATION_BYTES: u64 = 128;
const MAGIC: u64 = 0x71FC_CA6A_3D5D_5276;
const KIND_USER: i64 = 1;

/// The value in a copy of a signal's first two words, unless they are no signal's.
pub fn value_in(copy: &[u8]) -> Option<i64> {
    let (&[kind, value], _) = copy.as_chunks().0.split_first_chunk()?;
    (i64::from_le_bytes(kind) == KIND_USER).then_some(i64::from_le_bytes(value))
}

fn pool_mark() -> u64 {
    static OURS: u8 = 0;
    &raw const OURS as u64 ^ MAGIC
}

/// When an engine began and ended an operation, in raw ticks. 0 is no stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamps {
    pub start: u64,
    pub end: u64,
}

/// A signal that the runtime made. Its maker vouches that it is not used after it is destroyed.
#[derive(Clone, Copy)]
pub struct Signal(&'static Memory);

impl Signal {
    /// `None` for a null handle, a doorbell, a destroyed signal or a home-made one.
    ///
    /// # Safety
    /// `handle` is null or readable as an `amd_signal_t`, and the result is not used once that is freed.
    #[inline]
    pub unsafe fn from_handle(handle: u64) -> Option<Self> {
        if handle == 0 || !handle.is_multiple_of(ALLOCATION_BYTES) {
            return None;
        }
        // SAFETY: the caller vouches for the first half, and the alignment keeps the rest in its page.
        let memory = unsafe { &*(handle as *const Memory) };
        (memory.magic.load(Relaxed) == MAGIC && memory.kind.load(Relaxed) == KIND_USER)
            .then_some(Self(memory))
    }

    #[inline]
    pub fn handle(self) -> u64 {
        std::ptr::from_ref(self.0) as u64
    }

    #[inline]
    pub fn value(self) -> i64 {
        self.0.value.load(Acquire)
    }

    /// Wakes no waiter, so it is only for signals that nobody waits on.
    #[inline]
    pub fn set_value(self, value: i64) {
        self.0.value.store(value, Release);
    }

    pub fn is_shared_between_processes(self) -> bool {
        self.0.object.load(Relaxed) == 0
    }

    /// The mark is this library's address, so that a second copy of it has a pool of its own.
    pub fn mark_pooled(self, is_pooled: bool) {
        self.0.mark.store(if is_pooled { pool_mark() } else { 0 }, Relaxed);
    }

    #[inline]
    pub fn is_pooled(self) -> bool {
        self.0.mark.load(Relaxed) == pool_mark()
    }

    /// Those of a packet, or of a copy that a kernel or the CPU carried out.
    #[inline]
    pub fn packet_stamps(self) -> Stamps {
        Stamps { end: self.0.end.load(Acquire), start: self.0.start.load(Relaxed) }
    }

    #[inline]
    pub fn set_packet_stamps(self, stamps: Stamps) {
        self.0.start.store(stamps.start, Relaxed);
        self.0.end.store(stamps.end, Relaxed);
    }

    #[inline]
    pub fn sdma_stamps(self) -> Stamps {
        Stamps { end: self.0.sdma_end.load(Acquire), start: self.0.sdma_start.load(Relaxed) }
    }

    #[inline]
    pub fn clear_sdma_stamps(self) {
        self.0.sdma_start.store(0, Relaxed);
        self.0.sdma_end.store(0, Relaxed);
    }
}

/// The address of the hardware queue that a doorbell rings, if it is a hardware doorbell.
///
/// # Safety
/// `handle` is null or readable as an `amd_signal_t`.
pub unsafe fn queue_of_doorbell(handle: u64) -> Option<u64> {
    let word = |index: u64| {
        // SAFETY: the caller vouches for these eight words.
        unsafe { &*((handle + 8 * index) as *const AtomicU64) }.load(Relaxed)
    };
    (handle != 0 && matches!(word(0) as i64, -1 | -2)).then(|| word(6)).filter(|&queue| queue != 0)
}
