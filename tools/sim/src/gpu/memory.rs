//! The GPUs' address space. Every access is checked, so a bad address is a GPU fault and no crash.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustc_hash::FxHashMap;

use crate::Errno;
use crate::topology::VRAM_BYTES;

/// An access to this address, where nothing is allocated.
#[derive(Clone, Copy, Debug)]
pub struct Fault(pub u64);

#[derive(Clone, Copy, Default)]
pub struct Allocation {
    /// As the GPU sees it; 0 if it has no address yet.
    pub address: u64,
    pub size: u64,
    /// Differs from `address` for memory that the program has locked.
    pub host: u64,
    pub vram_of: Option<u32>,
}

impl Allocation {
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

/// # Safety
/// Any bytes are a valid value.
pub unsafe trait Plain {}
macro_rules! plain {
    ($($type:ty),+) => {$(
        // SAFETY: these hold only integers.
        unsafe impl Plain for $type {}
    )+};
}
plain!(u8, u32, u64, AtomicU32, AtomicU64, libc::Elf64_Ehdr, libc::Elf64_Phdr, libc::Elf64_Sym);
// SAFETY: as for its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

#[derive(Default)]
pub struct Memory {
    by_address: BTreeMap<u64, Allocation>,
    by_handle: FxHashMap<u64, Allocation>,
    last_handle: u64,
    used_vram: FxHashMap<u32, u64>,
    last_used: Cell<Allocation>,
}

impl Memory {
    /// Returns its handle.
    ///
    /// # Safety
    /// The host's range stays mapped until the allocation is removed.
    pub unsafe fn add(&mut self, allocation: Allocation) -> Result<u64, Errno> {
        if let Some(gpu) = allocation.vram_of {
            if allocation.size > self.free_vram(gpu) {
                return Err(libc::ENOMEM);
            }
            *self.used_vram.entry(gpu).or_default() += allocation.size;
        }
        if allocation.address != 0 {
            self.by_address.insert(allocation.address, allocation);
        }
        self.last_handle += 1;
        self.by_handle.insert(self.last_handle, allocation);
        Ok(self.last_handle)
    }

    pub fn remove(&mut self, handle: u64) -> Option<Allocation> {
        let allocation = self.by_handle.remove(&handle)?;
        self.by_address.remove(&allocation.address);
        self.last_used.take();
        if let Some(gpu) = allocation.vram_of {
            *self.used_vram.entry(gpu).or_default() -= allocation.size;
        }
        Some(allocation)
    }

    pub fn free_vram(&self, gpu: u32) -> u64 {
        VRAM_BYTES - self.used_vram.get(&gpu).unwrap_or(&0)
    }

    pub fn allocation(&self, address: u64) -> Result<Allocation, Fault> {
        if !self.last_used.get().contains(address) {
            let below = self.by_address.range(..=address).next_back();
            let found = below.filter(|(_, found)| found.contains(address));
            self.last_used.set(*found.ok_or(Fault(address))?.1);
        }
        Ok(self.last_used.get())
    }

    /// The host's pointer for this address, and how many bytes follow it in its allocation.
    pub fn span(&self, address: u64) -> Result<(*mut u8, u64), Fault> {
        let allocation = self.allocation(address)?;
        let offset = address - allocation.address;
        Ok(((allocation.host + offset) as *mut u8, allocation.size - offset))
    }

    /// The host's pointer for this many bytes, all in one allocation.
    pub fn pointer(&self, address: u64, bytes: u64) -> Result<*mut u8, Fault> {
        let (pointer, room) = self.span(address)?;
        if bytes <= room { Ok(pointer) } else { Err(Fault(address + room)) }
    }

    pub fn read<T: Plain>(&self, address: u64) -> Result<T, Fault> {
        let pointer = self.pointer(address, size_of::<T>() as u64)?;
        // SAFETY: the bytes are mapped, and any bytes make a `T`.
        Ok(unsafe { pointer.cast::<T>().read_unaligned() })
    }

    /// For atomics, which the host uses at the same time.
    pub fn shared<T: Plain + Sync>(&self, address: u64) -> Result<&T, Fault> {
        let pointer = self.pointer(address, size_of::<T>() as u64)?.cast::<T>();
        // SAFETY: as in `read`; removing the allocation would end this borrow.
        pointer.is_aligned().then(|| unsafe { &*pointer }).ok_or(Fault(address))
    }
}
