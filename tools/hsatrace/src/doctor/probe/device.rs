//! One GPU, with a queue and the empty kernel.

use super::code_object;
use super::kernel::Kernel;
use super::runtime::{Agent, Runtime, call};
use anyhow::{Context, Result, ensure};
use hsatrace_hsa::api::id;
use hsatrace_hsa::loader::Symbol;
use hsatrace_hsa::queue::{QueueHandle, fence_stores};
use hsatrace_hsa::runtime::{RUNTIME, pointer};
use hsatrace_hsa::signal::Signal;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::Release};
use std::{ptr, slice, thread};

const SLOTS: u64 = 1024;
const COPY_BYTES: usize = 1 << 16;

/// The barrier bit, and fences of system scope before and after.
const ORDERED: u64 = 1 << 8 | 2 << 9 | 2 << 11;
const DISPATCH: u64 = 2;
const BARRIER_AND: u64 = 3;
const PROFILE_FULL: u64 = 1;
const SYSTEM_TIMESTAMP_FREQUENCY: u64 = 3;

pub type Words = [u64; 8];

pub struct Device {
    cpu: Agent,
    gpu: Agent,
    pub queue: QueueHandle,
    kernel_object: u64,
    /// Two buffers of the host's, and one of the GPU's.
    buffers: [u64; 3],
    ticks_per_second: u64,
}

#[derive(Clone, Copy)]
pub enum Leg {
    Up,
    Down,
}

impl Device {
    pub fn open(runtime: &Runtime, index: usize) -> Result<Self> {
        let agents = runtime.start()?;
        let (cpu, gpu) = (agents.cpu, *agents.gpus.get(index).context("the GPU is gone")?);
        let allocate = |owner: Agent| owner.allocate(COPY_BYTES, gpu);
        let buffers = [allocate(cpu)?, allocate(cpu)?, allocate(gpu)?];
        let (mut queue, mut ticks_per_second, any) = (0u64, 0u64, u32::MAX.into());
        // SAFETY: the arguments match the prototypes, and the queue is never destroyed.
        let queue = unsafe {
            let frequency = [SYSTEM_TIMESTAMP_FREQUENCY, pointer(&mut ticks_per_second)];
            call(id::HSA_SYSTEM_GET_INFO, frequency)?;
            call(id::HSA_AMD_PROFILING_ASYNC_COPY_ENABLE, [1])?;
            call(id::HSA_QUEUE_CREATE, [gpu.0, SLOTS, 0, 0, 0, any, any, pointer(&mut queue)])?;
            QueueHandle::new(queue)
        };
        // As HIP does.
        queue.enable_profiling();
        Ok(Self { cpu, gpu, queue, kernel_object: load_kernel(gpu)?, buffers, ticks_per_second })
    }

    /// One workgroup of 64 work-items.
    pub fn dispatch(&self, completes: Option<Signal>) -> Words {
        let header = DISPATCH | ORDERED | 1 << 16 | 64 << 32 | 1 << 48;
        let signal = completes.map_or(0, Signal::handle);
        [header, 1 | 64 << 32, 1 | 1 << 32, 0, self.kernel_object, self.buffers[0], 0, signal]
    }

    pub fn barrier(waits_on: Signal) -> Words {
        [BARRIER_AND | ORDERED, waits_on.handle(), 0, 0, 0, 0, 0, 0]
    }

    pub fn reserve(&self) -> u64 {
        let add = id::HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE;
        // SAFETY: the queue lives, and every runtime has the function.
        unsafe { RUNTIME.call(add, [self.queue.address(), 1]) }
    }

    /// Waits until the slot is free, then fills it, header last.
    pub fn fill(&self, index: u64, packet: Words) {
        while index.saturating_sub(self.queue.read_index()) >= self.queue.slots().into() {
            thread::yield_now();
        }
        // SAFETY: a packet is eight atomic words.
        let slot = unsafe { &*ptr::from_ref(self.queue.packet(index)).cast::<[AtomicU64; 8]>() };
        slot.iter().zip(packet).skip(1).for_each(|(place, word)| place.store(word, Relaxed));
        fence_stores();
        slot[0].store(packet[0], Release);
    }

    pub fn submit(&self, packet: Words) {
        let index = self.reserve();
        self.fill(index, packet);
        self.queue.ring(index);
    }

    /// When the kernel that completed `signal` began and ended, by the runtime's clock.
    pub fn kernel_times_ns(&self, signal: Signal) -> Result<[u64; 2]> {
        let mut ticks = [0u64; 2];
        let arguments = [self.gpu.0, signal.handle(), pointer(&mut ticks)];
        // SAFETY: the arguments match the prototype.
        unsafe { call(id::HSA_AMD_PROFILING_GET_DISPATCH_TIME, arguments) }?;
        Ok(self.in_ns(ticks))
    }

    /// Sends a pattern to the GPU, or fetches and checks it. Returns the runtime's times.
    pub fn copy(&self, leg: Leg) -> Result<[u64; 2]> {
        let (pattern, done) = (Vec::from_iter((1..=251).cycle().take(COPY_BYTES)), signal()?);
        let ([sent, fetched, stored], cpu, gpu) = (self.buffers, self.cpu.0, self.gpu.0);
        // SAFETY: both are host buffers of this size, and no copy is running while they are used.
        let host = |address| unsafe { slice::from_raw_parts_mut(address as *mut u8, COPY_BYTES) };
        host(sent).copy_from_slice(&pattern);
        let [to, to_agent, from, from_agent] = match leg {
            Leg::Up => [stored, gpu, sent, cpu],
            Leg::Down => [fetched, cpu, stored, gpu],
        };
        let arguments = [to, to_agent, from, from_agent, COPY_BYTES as u64, 0, 0, done.handle()];
        let mut ticks = [0u64; 2];
        // SAFETY: the arguments match the prototypes.
        unsafe {
            call(id::HSA_AMD_MEMORY_ASYNC_COPY, arguments)?;
            wait(done);
            call(id::HSA_AMD_PROFILING_GET_ASYNC_COPY_TIME, [done.handle(), pointer(&mut ticks)])?;
        }
        ensure!(matches!(leg, Leg::Up) || host(fetched) == pattern, "the copied bytes are wrong");
        Ok(self.in_ns(ticks))
    }

    fn in_ns(&self, ticks: [u64; 2]) -> [u64; 2] {
        let rate = u128::from(self.ticks_per_second.max(1));
        ticks.map(|ticks| (u128::from(ticks) * 1_000_000_000 / rate) as u64)
    }
}

fn load_kernel(gpu: Agent) -> Result<u64> {
    let kernel = Kernel::for_isa(&gpu.describe().isa).context("there is no kernel for this GPU")?;
    let image = code_object::of(&kernel).leak();
    let (mut reader, mut executable) = (0u64, 0u64);
    // SAFETY: the arguments match the prototypes, and the image is never freed.
    unsafe {
        let from_memory = [image.as_ptr() as u64, image.len() as u64, pointer(&mut reader)];
        call(id::HSA_CODE_OBJECT_READER_CREATE_FROM_MEMORY, from_memory)?;
        call(id::HSA_EXECUTABLE_CREATE_ALT, [PROFILE_FULL, 0, 0, pointer(&mut executable)])?;
        call(id::HSA_EXECUTABLE_LOAD_AGENT_CODE_OBJECT, [executable, gpu.0, reader, 0, 0])?;
        call(id::HSA_EXECUTABLE_FREEZE, [executable, 0])?;
        Symbol::kernels_of(executable).next().map(|(address, _)| address)
    }
    .context("the kernel has no address")
}

/// An ordinary one, with the value 1.
pub fn signal() -> Result<Signal> {
    let mut handle = 0u64;
    // SAFETY: the arguments match the prototype, and the signal is never destroyed.
    unsafe {
        call(id::HSA_SIGNAL_CREATE, [1, 0, 0, pointer(&mut handle)])?;
        Signal::from_handle(handle).context("this runtime's signals have an unknown layout")
    }
}

/// For ever: the doctor keeps the time.
pub fn wait(signal: Signal) {
    const LESS_THAN: u64 = 2;
    let arguments = [signal.handle(), LESS_THAN, 1, u64::MAX, 0];
    // SAFETY: the arguments match the prototype, and every runtime has the function.
    while unsafe { RUNTIME.call(id::HSA_SIGNAL_WAIT_SCACQUIRE, arguments) } as i64 >= 1 {}
}
