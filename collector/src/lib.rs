//! Follows submitted work to its end: the signal pool, the collector thread and clock samples.

mod harvest;
pub mod host_clock;
mod lane;
#[cfg(test)]
mod model;
mod outside;
mod pool;
#[cfg(not(test))]
mod quick_lock;
mod samples;
mod thread;
mod watch;

pub use lane::{Identity, Lane, LaneCell, Owner, Submitting};
pub use samples::{ClockSource, GpuClock, HostClock};
pub use thread::spawn;
pub use watch::{ForwardedCopy, Operation};

use hsatrace_capture::Buffers;
use outside::{AtomicBool, Mutex};
use std::sync::atomic::Ordering::Relaxed;
use watch::Swapped;

pub struct Collector {
    buffers: &'static Buffers,
    pub host_clock: HostClock,
    watches: watch::Watches,
    pool: pool::Pool,
    /// Lanes are reused and never freed, so that a stale reference to one is harmless.
    lanes: Mutex<Vec<&'static Lane>>,
    alarm: thread::Alarm,
    thread: Mutex<Option<std::thread::JoinHandle<()>>>,
    exiting: AtomicBool,
}

impl Collector {
    pub fn new(buffers: &'static Buffers) -> &'static Self {
        Box::leak(Box::new(Self {
            buffers,
            host_clock: HostClock::new(buffers),
            watches: Default::default(),
            pool: Default::default(),
            lanes: Default::default(),
            alarm: Default::default(),
            thread: Default::default(),
            exiting: AtomicBool::new(false),
        }))
    }

    pub fn new_lane(&'static self) -> &'static Lane {
        let lane = Box::leak(Box::new(Lane::new(self)));
        self.lanes.lock().push(lane);
        lane
    }

    /// False means for certain that nothing is pending on the signal.
    #[inline]
    pub fn may_watch(&self, signal: u64) -> bool {
        self.watches.may_hold(signal)
    }

    /// Call when the program has looked at a signal, before it learns what it saw. If an operation
    /// on it has ended, the finished work of that lane is recorded first.
    ///
    /// Returns whether the signal still depends on completions being forwarded.
    pub fn catch_up(&self, signal: u64) -> bool {
        let (ended, swapped) = self.watches.pending(signal);
        if let Some((lane, sequence)) = ended {
            lane.harvest(sequence);
        }
        match swapped {
            Some(Swapped::In(lane)) => lane.harvest(0),
            Some(Swapped::InSeveralLanes) => self.harvest_all(0),
            None => {}
        }
        if swapped.is_some() && !self.alarm.has_helper.load(Relaxed) {
            self.alarm.has_helper.store(true, Relaxed);
        }
        swapped.is_some()
    }

    /// Whether the signal depends on completions being forwarded. It does not touch the signal, whose
    /// cache line an engine is about to need.
    pub fn is_swapped(&self, signal: u64) -> bool {
        self.watches.is_swapped(signal)
    }

    /// Call before a signal is destroyed.
    pub fn forget(&self, signal: u64) {
        self.watches.forget(signal);
    }

    pub fn forwarded_copy(&self, signal: u64) -> Option<ForwardedCopy> {
        self.watches.forwarded_copy(signal)
    }

    fn each_lane(&self, visit: impl Fn(&'static Lane)) {
        let lane = |index| self.lanes.lock().get(index).copied();
        (0..).map_while(lane).for_each(visit);
    }

    fn harvest_all(&self, through: u64) {
        self.each_lane(|lane| {
            if lane.busy.load(Relaxed) {
                lane.harvest(through);
            }
        });
    }

    /// Records everything that has finished.
    pub fn drain(&self) {
        self.harvest_all(u64::MAX);
    }

    /// The runtime's static objects are about to go, so the thread must stop calling into it unasked.
    pub fn note_exit(&self) {
        self.exiting.store(true, Relaxed);
    }

    fn is_exiting(&self) -> bool {
        self.exiting.load(Relaxed)
    }

    /// Destroys the pool's idle signals. It grows again on demand.
    pub fn shed_signals(&self) {
        self.each_lane(Lane::return_signals);
        self.pool.destroy_free();
    }

    /// Call before the runtime frees its signals. `start` makes the collector usable again.
    pub fn shut_down(&self) {
        self.stop_thread();
        self.each_lane(Lane::close);
        self.watches.forget_all();
        self.pool.destroy_all();
    }
}
