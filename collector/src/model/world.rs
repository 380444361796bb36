//! Signals, the runtime, the capture and time, as the model checker sees them.

use hsatrace_capture::{Buffers, Builder, Class};
use hsatrace_hsa::signal::Stamps;
use hsatrace_test_loom::{AtomicI64, AtomicU64, Condvar, Mutex, for_this_schedule};
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

// Loom's threads take turns on one real thread, so they share these.
thread_local! {
    static SIGNALS_MADE: Cell<u64> = const { Cell::new(0) };
    static NOW: Cell<Instant> = const { Cell::new(Instant(Duration::ZERO)) };
    static CAPTURE: Cell<Option<&'static Capture>> = const { Cell::new(None) };
}

/// Each signal slows every schedule, so the runtime runs out early.
const MOST_SIGNALS: u64 = 4;

/// Call at the start of each schedule.
pub fn begin() -> &'static Capture {
    SIGNALS_MADE.set(0);
    // SAFETY: the next schedule replaces it.
    let capture = unsafe { for_this_schedule(Box::default()) };
    CAPTURE.set(Some(capture));
    capture
}

/// For clock samples, which the model does not cover.
pub fn unwatched_buffers() -> &'static Buffers {
    static BUFFERS: LazyLock<&Buffers> = LazyLock::new(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let builder = Builder::create(file.path(), Default::default()).unwrap();
        let buffers = builder.buffers();
        builder.finish().unwrap();
        buffers
    });
    &BUFFERS
}

#[derive(Default)]
pub struct Capture {
    pub completions: Mutex<Vec<[u64; 4]>>,
    grown: Condvar,
}

impl Capture {
    pub fn wait_for(&self, count: usize) {
        let mut completions = self.completions.lock();
        while completions.len() < count {
            self.grown.wait(&mut completions);
        }
    }
}

pub struct Stream(&'static Capture);

impl Stream {
    pub fn new(_: &'static Buffers, _: Class) -> Self {
        Self(CAPTURE.get().unwrap())
    }

    pub fn push(&mut self, record: [u64; 4]) {
        self.0.completions.lock().push(record);
        self.0.grown.notify_one();
    }

    pub fn release(&mut self) {}
}

struct Memory {
    handle: u64,
    value: AtomicI64,
    packet: [AtomicU64; 2],
    sdma: [AtomicU64; 2],
    is_destroyed: AtomicBool,
}

/// Its accesses are ordered as those of the real one.
#[derive(Clone, Copy)]
pub struct Signal(&'static Memory);

fn read([start, end]: &[AtomicU64; 2]) -> Stamps {
    Stamps { end: end.load(Acquire), start: start.load(Relaxed) }
}

fn write([start, end]: &[AtomicU64; 2], stamps: Stamps) {
    start.store(stamps.start, Relaxed);
    end.store(stamps.end, Relaxed);
}

impl Signal {
    pub fn new(value: i64) -> Self {
        SIGNALS_MADE.set(SIGNALS_MADE.get() + 1);
        let memory = Memory {
            handle: 128 * SIGNALS_MADE.get(),
            value: AtomicI64::new(value),
            packet: Default::default(),
            sdma: Default::default(),
            is_destroyed: Default::default(),
        };
        // SAFETY: only the schedule's own collector and threads hold signals.
        Self(unsafe { for_this_schedule(Box::new(memory)) })
    }

    fn memory(self) -> &'static Memory {
        assert!(!self.0.is_destroyed.load(Relaxed), "a destroyed signal was used");
        self.0
    }

    /// What an engine does at the end of a packet.
    pub fn complete(self, stamps: Stamps) {
        self.0.packet[0].store(stamps.start, Relaxed);
        self.0.packet[1].store(stamps.end, Release);
        self.0.value.fetch_sub(1, AcqRel);
    }

    pub fn handle(self) -> u64 {
        self.0.handle
    }

    pub fn value(self) -> i64 {
        self.memory().value.load(Acquire)
    }

    pub fn set_value(self, value: i64) {
        self.memory().value.store(value, Release);
    }

    pub fn is_shared_between_processes(self) -> bool {
        false
    }

    pub fn mark_pooled(self, _: bool) {}

    pub fn packet_stamps(self) -> Stamps {
        read(&self.memory().packet)
    }

    pub fn set_packet_stamps(self, stamps: Stamps) {
        write(&self.memory().packet, stamps);
    }

    pub fn sdma_stamps(self) -> Stamps {
        read(&self.memory().sdma)
    }

    pub fn clear_sdma_stamps(self) {
        write(&self.memory().sdma, Stamps::default());
    }
}

pub struct Runtime;
pub const RUNTIME: Runtime = Runtime;

impl Runtime {
    pub fn create_silent_signal(&self, value: i64) -> Option<Signal> {
        (SIGNALS_MADE.get() < MOST_SIGNALS).then(|| Signal::new(value))
    }

    pub fn destroy_signal(&self, signal: Signal) {
        signal.0.is_destroyed.store(true, Relaxed);
    }

    pub fn decrement(&self, signal: Signal) {
        signal.memory().value.fetch_sub(1, Release);
    }

    pub fn store(&self, signal: Signal, value: i64) {
        signal.set_value(value);
    }
}

/// Each reading is a millisecond after the last, so that a schedule can be repeated.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Instant(Duration);

impl Instant {
    pub fn now() -> Self {
        NOW.replace(NOW.get() + Duration::from_millis(1))
    }
}

impl std::ops::Add<Duration> for Instant {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0 + later)
    }
}

impl std::ops::Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}
