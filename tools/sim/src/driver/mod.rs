//! The kernel driver's state for this process, and its answers to `ioctl` and `mmap`.

mod abi;
pub mod debug;
mod events;

use std::ffi::{c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use hsatrace_sim_options::SimOptions;

pub use events::Events;

use crate::gpu::{self, Allocation, GpuClock, Hardware, QueueKind, QueueLayout};
use crate::journal::Journal;
use crate::{Errno, complain, topology};

/// A queue's doorbell offset is this, its GPU's position shifted by 32, and its place in the page.
const DOORBELL_OFFSETS: u64 = 3 << 62;

/// Like the real driver's state, it lasts as long as the process, however often that opens the device.
pub struct Driver {
    pub pid: u32,
    options: &'static SimOptions,
    events: &'static Events,
    hardware: &'static Hardware,
    debugging: parking_lot::Mutex<debug::Debugging>,
}

static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(null_mut());

/// A child has no GPU until it opens the driver. The parent's state is left as it is, locks and all.
extern "C" fn forget_in_child() {
    DRIVER.store(null_mut(), Ordering::Release);
}

/// Later than `atexit` handlers, which may still use the GPU.
#[used]
#[unsafe(link_section = ".fini_array")]
static WRITE_TOTALS: extern "C" fn() = {
    extern "C" fn write_totals() {
        if let Some(driver) = Driver::current() {
            driver.hardware.write_totals();
        }
    }
    write_totals
};

pub fn is_request(request: c_ulong) -> bool {
    (request >> 8) as u8 == b'K'
}

impl Driver {
    pub fn current() -> Option<&'static Self> {
        // SAFETY: it is null or was leaked by `open`.
        unsafe { DRIVER.load(Ordering::Acquire).as_ref() }
    }

    pub fn open() -> Result<(), Errno> {
        static OPENING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        static AT_FORK: Once = Once::new();
        let _one_at_a_time = OPENING.lock();
        if Self::current().is_none() {
            let options = crate::options().ok_or(libc::ENODEV)?;
            let journal = Journal::create(options).map_err(complain).or(Err(libc::ENODEV))?;
            let events = Box::leak(Box::new(Events::new()));
            let hardware = Box::leak(Box::new(Hardware::new(options, events, journal)?));
            AT_FORK.call_once(|| {
                // SAFETY: the handler only stores to an atomic.
                _ = unsafe { libc::pthread_atfork(None, None, Some(forget_in_child)) }
            });
            let (pid, debugging) = (std::process::id(), Default::default());
            let driver = Self { pid, options, events, hardware, debugging };
            DRIVER.store(Box::into_raw(Box::new(driver)), Ordering::Release);
        }
        Ok(())
    }

    /// # Safety
    /// `argument` points to what `request` calls for, and so do the pointers in it.
    pub unsafe fn ioctl(&self, request: c_ulong, argument: *mut c_void) -> Result<(), Errno> {
        macro_rules! argument {
            ($type:ty) => {
                // SAFETY: see above.
                unsafe { argument.cast::<$type>().as_mut() }.ok_or(libc::EFAULT)?
            };
        }
        match request as u8 {
            // From 1.14 on, waits use event ages.
            abi::GET_VERSION => *argument!([u32; 2]) = [1, 14],
            abi::GET_CLOCK_COUNTERS => self.read_clocks(argument!(abi::ClockCounters)),
            abi::GET_PROCESS_APERTURES => {
                let list = argument!(abi::GetApertures);
                for gpu in 0..list.count.min(self.options.gpus) {
                    // SAFETY: the caller has room for `count` of them.
                    unsafe { list.apertures.add(gpu as usize).write(apertures(gpu)) };
                }
                let room = if list.count == 0 { u32::MAX } else { list.count };
                list.count = self.options.gpus.min(room);
            }

            abi::ALLOC_MEMORY => self.allocate(argument!(abi::AllocMemory))?,
            abi::FREE_MEMORY => self.hardware.lock().free(*argument!(u64))?,
            // All memory is visible to all GPUs from the start.
            abi::MAP_MEMORY | abi::UNMAP_MEMORY => {
                let mapping = argument!(abi::MapMemory);
                mapping.succeeded = mapping.count;
            }
            abi::AVAILABLE_MEMORY => {
                let query = argument!(abi::AvailableMemory);
                query.bytes = self.hardware.lock().memory().free_vram(self.gpu(query.gpu_id)?);
            }

            abi::CREATE_QUEUE => self.create_queue(argument!(abi::CreateQueue))?,
            abi::DESTROY_QUEUE => self.destroy_queue(*argument!(u32))?,
            abi::UPDATE_QUEUE => {
                let update = argument!(abi::UpdateQueue);
                self.hardware.lock().suspend_queue(update.queue_id, update.percentage == 0)?;
            }

            abi::CREATE_EVENT => self.events.create(argument!(abi::CreateEvent))?,
            abi::DESTROY_EVENT => self.events.destroy(*argument!(u32))?,
            abi::SET_EVENT => self.events.set(*argument!(u32))?,
            abi::RESET_EVENT => self.events.reset(*argument!(u32))?,
            abi::WAIT_EVENTS => {
                let wait = argument!(abi::WaitEvents);
                let list = match wait.count as usize {
                    0 => &mut [],
                    // SAFETY: the caller's list has `count` entries.
                    count => unsafe { std::slice::from_raw_parts_mut(wait.events, count) },
                };
                let fired = self.events.wait(list, wait.wait_for_all != 0, wait.timeout_ms)?;
                wait.timed_out = (!fired).into();
            }

            abi::RUNTIME_ENABLE => self.enable_runtime(argument!(abi::RuntimeEnable)),
            abi::SET_XNACK_MODE => match argument!(i32) {
                1.. => return Err(libc::EPERM),
                mode => *mode = 0,
            },
            abi::SET_MEMORY_POLICY
            | abi::SET_SCRATCH_BACKING_VA
            | abi::GET_TILE_CONFIG
            | abi::SET_TRAP_HANDLER
            | abi::ACQUIRE_VM
            | abi::SET_CU_MASK
            | abi::ALLOC_QUEUE_GWS => {}
            _ => return Err(libc::EINVAL),
        }
        Ok(())
    }

    /// Maps a doorbell page, or else plain memory, which the GPU can use even if the host may not.
    ///
    /// # Safety
    /// As for `mmap`.
    pub unsafe fn map(
        &self,
        at: *mut c_void,
        size: usize,
        fixed: bool,
        offset: u64,
    ) -> *mut c_void {
        let fixed = if fixed { libc::MAP_FIXED } else { 0 };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | fixed;
        // SAFETY: the caller gives up the range. `mremap` from a size of 0 adds a second view.
        unsafe {
            let at = libc::mmap(at, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            let gpu = offset.checked_sub(DOORBELL_OFFSETS).map(|offset| (offset >> 32) as usize);
            match gpu.and_then(|gpu| self.hardware.doorbells.get(gpu)) {
                _ if at == libc::MAP_FAILED => at,
                Some(page) => {
                    let (page, size) = (page.as_ptr().cast_mut(), size.min(size_of_val(*page)));
                    libc::mremap(
                        page.cast(),
                        0,
                        size,
                        libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
                        at,
                    )
                }
                None => {
                    // Page faults would be most of a large copy's time.
                    if size >= 16 << 20 {
                        libc::madvise(at, size, libc::MADV_HUGEPAGE);
                    }
                    at
                }
            }
        }
    }

    fn gpu(&self, id: u32) -> Result<u32, Errno> {
        topology::gpu_position(id, self.options).ok_or(libc::EINVAL)
    }

    fn read_clocks(&self, counters: &mut abi::ClockCounters) {
        let mut now = gpu::now();
        counters.gpu = 0;
        // ROCr 5.2 reads the system clock by asking about a CPU node.
        if let Ok(gpu) = self.gpu(counters.gpu_id) {
            (counters.gpu, now) = GpuClock::new(gpu, self.options).latest_tick(now);
        }
        let offset = self.options.system_clock_offset.unwrap_or_default().as_nanos() as u64;
        (counters.cpu, counters.system, counters.system_hertz) = (now, now + offset, 1_000_000_000);
    }

    fn allocate(&self, request: &mut abi::AllocMemory) -> Result<(), Errno> {
        let gpu = self.gpu(request.gpu_id)?;
        let (address, size) = (request.address, request.size);
        let mut host = request.mmap_offset;
        if request.flags & abi::MEMORY_USERPTR == 0 {
            (host, request.mmap_offset) = (address, 0);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the caller has reserved the range for this allocation.
            if host != 0 && unsafe { libc::mprotect(host as _, size as usize, access) } != 0 {
                return Err(libc::ENOMEM);
            }
        }
        let vram_of = (request.flags & abi::MEMORY_VRAM != 0).then_some(gpu);
        let allocation = Allocation { address, size, host, vram_of };
        // SAFETY: the caller keeps the memory mapped until it frees the allocation.
        request.handle = unsafe { self.hardware.lock().memory().add(allocation) }?;
        Ok(())
    }

    fn create_queue(&self, request: &mut abi::CreateQueue) -> Result<(), Errno> {
        let kind = match request.kind {
            abi::QUEUE_AQL => QueueKind::Aql,
            kind if abi::QUEUES_SDMA.contains(&kind) => QueueKind::Sdma,
            _ => return Err(libc::EINVAL),
        };
        let layout = QueueLayout {
            gpu: self.gpu(request.gpu_id)?,
            ring: request.ring,
            ring_bytes: request.ring_bytes.into(),
            write_pointer: request.write_pointer,
            read_pointer: request.read_pointer,
            save_area: request.save_area,
            save_bytes: request.save_bytes,
            stack_bytes: request.stack_bytes,
        };
        let (id, doorbell) = self.hardware.create_queue(kind, layout)?;
        request.queue_id = id;
        request.doorbell_offset = DOORBELL_OFFSETS | u64::from(layout.gpu) << 32 | (doorbell * 8);
        Ok(())
    }
}

fn apertures(gpu: u32) -> abi::Apertures {
    abi::Apertures {
        lds: [1 << 48, 1 << 48 | 0xffff_ffff],
        scratch: [2 << 48, 2 << 48 | 0xffff_ffff],
        gpu_vm: [0x100_0000, 0x7fff_ffff_ffff],
        gpu_id: topology::gpu_id(gpu),
    }
}
