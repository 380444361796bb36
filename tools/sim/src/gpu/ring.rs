//! A queue's ring and pointers, which the host shares with the GPU.

use std::sync::atomic::{AtomicU32, AtomicU64};

use hsatrace_sim_options::Entry;

use super::memory::{Allocation, Fault, Memory};

#[derive(Clone, Copy)]
pub struct QueueLayout {
    pub gpu: u32,
    pub ring: u64,
    /// A power of two.
    pub ring_bytes: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    /// Starts with a header that says where to report exceptions.
    pub save_area: u64,
    pub save_bytes: u32,
    /// The header and the control stack, which the waves follow.
    pub stack_bytes: u32,
}

/// Its references last until one of the allocations that it `lies_in` is freed.
pub struct Ring {
    pub layout: QueueLayout,
    /// The queue's position in order of creation.
    pub number: u32,
    pub write: &'static AtomicU64,
    pub read: &'static AtomicU64,
    words: &'static [AtomicU32],
}

impl Ring {
    /// # Safety
    /// The ring is not used after an allocation that it `lies_in` has been removed.
    pub unsafe fn new(layout: QueueLayout, number: u32, memory: &Memory) -> Result<Self, Fault> {
        if !layout.ring_bytes.is_power_of_two()
            || layout.ring_bytes < 64
            || !layout.ring.is_multiple_of(64)
        {
            return Err(Fault(layout.ring));
        }
        let words = memory.pointer(layout.ring, layout.ring_bytes)?.cast();
        let write: *const AtomicU64 = memory.shared(layout.write_pointer)?;
        let read: *const AtomicU64 = memory.shared(layout.read_pointer)?;
        // SAFETY: all three are mapped and aligned, and the caller answers for how long.
        unsafe {
            let words = std::slice::from_raw_parts(words, layout.ring_bytes as usize / 4);
            Ok(Self { layout, number, write: &*write, read: &*read, words })
        }
    }

    pub fn lies_in(&self, allocation: &Allocation) -> bool {
        let QueueLayout { ring, write_pointer, read_pointer, .. } = self.layout;
        [ring, write_pointer, read_pointer].into_iter().any(|address| allocation.contains(address))
    }

    /// A log entry that says which queue this is.
    pub fn entry(&self) -> Entry {
        Entry {
            gpu: self.layout.gpu,
            queue: self.number,
            ring: self.layout.ring,
            ..Entry::default()
        }
    }

    /// The word at this byte offset, which wraps.
    pub fn word(&self, offset: u64) -> &AtomicU32 {
        &self.words[(offset / 4) as usize & (self.words.len() - 1)]
    }
}
