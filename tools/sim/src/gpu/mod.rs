//! The GPUs: their memory and queues, and the one thread that works through them all.

mod aql;
mod builtin;
mod clock;
mod exceptions;
mod intake;
mod kernels;
mod memory;
mod packet;
mod ring;
mod scratch;
mod sdma;
mod signal;
mod symbols;
mod thread;
mod transfer;
mod waves;

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use hsatrace_sim_options::{Failure, SimOptions};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub use clock::{CLOCK_KILOHERTZ, GpuClock, now};
pub use exceptions::Subscription;
pub use memory::Allocation;
pub use ring::QueueLayout;

use crate::driver::Events;
use crate::journal::Journal;
use crate::{Errno, topology};
use clock::Nanos;
use intake::Intake;
use kernels::Kernels;
use memory::{Fault, Memory};
use ring::Ring;

/// One for each queue that a GPU can have at a time.
const DOORBELLS: usize = 1024;

pub enum QueueKind {
    Aql,
    Sdma,
}

pub struct Hardware {
    /// A page for each GPU, which the runtime maps a second time.
    pub doorbells: Vec<&'static [AtomicU64; DOORBELLS]>,
    state: Mutex<State>,
    queue_created: Condvar,
}

pub struct State {
    queues: Vec<Queue>,
    queues_created: u32,
    context: Context,
    /// Measures the thread's CPU time, once it runs.
    thread_clock: Option<libc::clockid_t>,
}

struct Queue {
    ring: Ring,
    doorbell: usize,
    worker: Worker,
    suspended: bool,
    /// Suspended by a debug call.
    held: bool,
    /// After a fault or a reset.
    evicted: bool,
}

impl Queue {
    fn can_run(&self) -> bool {
        !(self.suspended || self.held || self.evicted)
    }
}

enum Worker {
    Aql(Box<aql::Processor>),
    Sdma(Box<sdma::Engine>),
    /// Once its memory has been freed.
    Stopped,
}

/// What all queues share.
struct Context {
    options: &'static SimOptions,
    events: &'static Events,
    memory: Memory,
    kernels: Kernels,
    journal: Journal,
    /// Whether the runtime wants queue errors from the driver, and not from the queue's own signal.
    report_exceptions: bool,
    /// Whether it wants each wave told its packet and workgroup.
    wants_places: bool,
    debugger: Option<Subscription>,
    /// The GPU that a kernel of this round has made the driver reset, and why.
    reset: Option<(u32, Failure)>,
    /// Whether this round got anything done.
    busy: bool,
    /// When the earliest work that this round found running will end.
    due: Nanos,
}

impl Context {
    fn wake_at(&mut self, time: Nanos) {
        self.due = self.due.min(time);
    }

    /// Debug mode turns it on too.
    fn places_waves(&self) -> bool {
        self.wants_places || self.debugger.is_some()
    }

    fn interrupt(&mut self, event: u32) {
        self.journal.totals.interrupts += 1;
        // Like the driver, ignore an event that has been destroyed since.
        let _ = self.events.set(event);
    }
}

impl Hardware {
    pub fn new(
        options: &'static SimOptions,
        events: &'static Events,
        journal: Journal,
    ) -> Result<Self, Errno> {
        let doorbells = (0..options.gpus).map(|_| doorbell_page()).collect::<Result<_, _>>()?;
        let (memory, kernels) = (Memory::default(), Kernels::new(&options.kernel_time));
        let context = Context {
            options,
            events,
            memory,
            kernels,
            journal,
            report_exceptions: false,
            wants_places: false,
            debugger: None,
            reset: None,
            busy: false,
            due: 0,
        };
        let state = State { queues: Vec::new(), queues_created: 0, context, thread_clock: None };
        Ok(Self { doorbells, state: Mutex::new(state), queue_created: Condvar::new() })
    }

    /// Holds the GPUs still.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Returns the queue's id and the position of its doorbell in its GPU's page.
    pub fn create_queue(
        &'static self,
        kind: QueueKind,
        layout: QueueLayout,
    ) -> Result<(u32, u64), Errno> {
        let state = &mut *self.lock();
        let options = state.context.options;
        if state.thread_clock.is_none() {
            state.thread_clock = Some(thread::start(self, options.pin)?);
        }
        let mut taken = [false; DOORBELLS];
        for queue in state.queues.iter().filter(|queue| queue.ring.layout.gpu == layout.gpu) {
            taken[queue.doorbell] = true;
        }
        let doorbell = taken.iter().position(|taken| !taken).ok_or(libc::ENOMEM)?;
        let number = state.queues_created;
        // SAFETY: `State::free` stops the queue.
        let ring =
            unsafe { Ring::new(layout, number, &state.context.memory) }.or(Err(libc::EFAULT))?;
        let clock = GpuClock::new(layout.gpu, options);
        let worker = match kind {
            QueueKind::Aql => {
                let intake = Intake::new(&self.doorbells[layout.gpu as usize][doorbell], options);
                Worker::Aql(Box::new(aql::Processor::new(intake, clock)))
            }
            QueueKind::Sdma => Worker::Sdma(Box::new(sdma::Engine::new(clock))),
        };
        state.queues.push(Queue {
            ring,
            doorbell,
            worker,
            suspended: false,
            held: false,
            evicted: false,
        });
        state.queues_created += 1;
        self.queue_created.notify_one();
        Ok((number, doorbell as u64))
    }

    pub fn write_totals(&self) {
        // A signal handler may have called `exit` while its thread holds the lock.
        if let Some(mut state) = self.state.try_lock_for(Duration::from_secs(5)) {
            state.context.journal.totals.cpu_ns = state.thread_clock.map_or(0, clock::read);
            state.context.journal.write_totals();
        }
    }
}

impl State {
    pub fn memory(&mut self) -> &mut Memory {
        &mut self.context.memory
    }

    pub fn enable_runtime(&mut self, wants_exceptions: bool, wants_places: bool) {
        (self.context.report_exceptions, self.context.wants_places) =
            (wants_exceptions, wants_places);
    }

    pub fn debugger(&mut self) -> &mut Option<Subscription> {
        &mut self.context.debugger
    }

    pub fn send_to_runtime(&mut self, id: u32, exceptions: u64) -> Result<(), Errno> {
        let ring = &self.queues[self.position(id)?].ring;
        signal::send_to_runtime(exceptions, ring, &mut self.context).or(Err(libc::EFAULT))
    }

    pub fn is_held(&self, id: u32) -> bool {
        self.position(id).is_ok_and(|position| self.queues[position].held)
    }

    pub fn free(&mut self, handle: u64) -> Result<(), Errno> {
        let freed = self.context.memory.remove(handle).ok_or(libc::EINVAL)?;
        self.context.kernels.forget(&freed);
        for queue in self.queues.iter_mut().filter(|queue| queue.ring.lies_in(&freed)) {
            queue.worker = Worker::Stopped;
        }
        Ok(())
    }

    pub fn destroy_queue(&mut self, id: u32) -> Result<(), Errno> {
        self.position(id).map(|position| _ = self.queues.remove(position))
    }

    pub fn suspend_queue(&mut self, id: u32, suspended: bool) -> Result<(), Errno> {
        self.position(id).map(|position| self.queues[position].suspended = suspended)
    }

    pub fn queues_created(&self) -> u32 {
        self.queues_created
    }

    pub fn layouts(&self) -> impl ExactSizeIterator<Item = (u32, QueueLayout)> {
        self.queues.iter().map(|queue| (queue.ring.number, queue.ring.layout))
    }

    /// Stops a compute queue, and writes its waves to its save area.
    pub fn hold(&mut self, id: u32) -> Result<(), Errno> {
        let position = self.position(id)?;
        let queue = &mut self.queues[position];
        let Worker::Aql(processor) = &mut queue.worker else { return Err(libc::EINVAL) };
        processor.save_waves(&queue.ring, &self.context).or(Err(libc::EFAULT))?;
        queue.held = true;
        Ok(())
    }

    pub fn release(&mut self, id: u32) -> Result<(), Errno> {
        let position = self.position(id)?;
        let queue = &mut self.queues[position];
        queue.held = false;
        let Worker::Aql(processor) = &mut queue.worker else { return Ok(()) };
        processor.waves.restore(&self.context).or(Err(libc::EFAULT))
    }

    fn position(&self, id: u32) -> Result<usize, Errno> {
        self.queues.binary_search_by_key(&id, |queue| queue.ring.number).or(Err(libc::EINVAL))
    }

    /// Gives every queue a turn.
    pub fn round(&mut self) {
        let context = &mut self.context;
        (context.busy, context.due) = (false, Nanos::MAX);
        let fault = self.queues.iter_mut().filter(|queue| queue.can_run()).find_map(|queue| {
            let result = match &mut queue.worker {
                Worker::Aql(processor) => processor.turn(&queue.ring, context),
                Worker::Sdma(engine) => engine.turn(&queue.ring, context),
                Worker::Stopped => Ok(()),
            };
            result.err().map(|fault| (queue.ring.layout.gpu, fault))
        });
        if let Some((gpu, Fault(address))) = fault {
            self.evict(gpu);
            self.context.events.raise_memory_fault(topology::gpu_id(gpu), address);
        }
        if let Some((gpu, cause)) = self.context.reset.take() {
            self.evict(gpu);
            self.context.events.raise_reset(topology::gpu_id(gpu), cause == Failure::Ecc);
        }
    }

    /// The driver takes all of the process's queues off that GPU.
    fn evict(&mut self, gpu: u32) {
        for queue in self.queues.iter_mut().filter(|queue| queue.ring.layout.gpu == gpu) {
            queue.evicted = true;
        }
    }
}

fn doorbell_page() -> Result<&'static [AtomicU64; DOORBELLS], Errno> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, zeroed, and never removed.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), DOORBELLS * 8, access, flags, -1, 0) {
            libc::MAP_FAILED => Err(crate::last_errno()),
            page => Ok(&*page.cast()),
        }
    }
}
