//! Clock samples, from which readers turn ticks into time.

use crate::host_clock;
use hsatrace_capture::catalog::AgentId;
use hsatrace_capture::clock::{ClockId, Sample, boot_ns};
use hsatrace_capture::{Buffers, Definition};
use hsatrace_hsa::runtime::RUNTIME;
use parking_lot::Mutex;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A sample that the stored ones predict this well adds nothing.
const TOLERANCE_NS: u64 = 200;
const LONGEST_GAP_NS: u64 = 10_000_000_000;
/// Closer samples would give a rate that is mostly noise.
const SHORTEST_GAP_NS: u64 = 1_000_000;
/// Except that a rough rate is better than none.
const FIRST_GAP_NS: u64 = 50_000;
const LONGEST_INTERVAL_NS: u64 = 100_000_000;

/// Stores the samples of one clock that its earlier ones do not predict.
struct Track {
    clock: ClockId,
    first_ns: u64,
    /// The last two that were stored.
    stored: [Option<Sample>; 2],
    passed_over: Option<Sample>,
}

impl Track {
    fn new(clock: ClockId) -> Self {
        Self { clock, first_ns: 0, stored: [None; 2], passed_over: None }
    }

    fn latest(&self) -> Option<Sample> {
        self.passed_over.or(self.stored[1])
    }

    fn has_rate(&self) -> bool {
        self.stored[0].is_some()
    }

    fn add(&mut self, sample: Sample, buffers: &'static Buffers) {
        let gap = if self.has_rate() { SHORTEST_GAP_NS } else { FIRST_GAP_NS };
        match self.latest() {
            Some(latest) if sample.ns < latest.ns + gap => return,
            Some(_) => {}
            None => self.first_ns = sample.ns,
        }
        let mut before = self.passed_over.take();
        if let [Some(older), Some(newer)] = self.stored
            && newer.project(sample.ticks, older.rate_to(newer)).abs_diff(sample.ns) < TOLERANCE_NS
        {
            if sample.ns < newer.ns + LONGEST_GAP_NS {
                self.passed_over = Some(sample);
                return;
            }
            before = None;
        }
        // The last one that fitted marks where the line bends or breaks.
        for sample in before.into_iter().chain([sample]) {
            self.stored = [self.stored[1], Some(sample)];
            buffers.define(&Definition::Clock(self.clock, sample));
        }
    }

    /// Often at first, because a process can die before the next sample and its rate must then do.
    fn is_due(&self, now_ns: u64) -> bool {
        self.latest().is_none_or(|latest| {
            let interval =
                ((latest.ns - self.first_ns) / 2).clamp(SHORTEST_GAP_NS, LONGEST_INTERVAL_NS);
            now_ns >= latest.ns + interval
        })
    }
}

pub struct HostClock {
    track: Mutex<Track>,
    buffers: &'static Buffers,
}

impl HostClock {
    pub fn new(buffers: &'static Buffers) -> Self {
        Self { track: Mutex::new(Track::new(ClockId::Host)), buffers }
    }

    pub fn sample(&self) {
        self.track.lock().add(host_clock::sample(), self.buffers);
    }

    /// Returns once readers can convert host ticks.
    pub fn establish(&self) {
        while !self.track.lock().has_rate() {
            self.sample();
        }
    }
}

/// How a GPU's counter can be read while the runtime is up.
#[derive(Clone, Copy, Debug)]
pub struct ClockSource {
    pub agent_handle: u64,
    /// The runtime's descriptor of the driver, and the driver's id for the GPU.
    pub driver: Option<(RawFd, u32)>,
}

pub struct GpuClock {
    state: Mutex<(Track, Option<ClockSource>)>,
    has_rate: AtomicBool,
    recent_ticks: AtomicU64,
    buffers: &'static Buffers,
}

impl GpuClock {
    pub fn new(agent: AgentId, buffers: &'static Buffers) -> Self {
        let state = Mutex::new((Track::new(ClockId::Agent(agent)), None));
        Self { state, has_rate: AtomicBool::new(false), recent_ticks: AtomicU64::new(0), buffers }
    }

    /// Takes a sample from the old source and the new. The source must be valid until it is replaced.
    pub fn set_source(&self, source: Option<ClockSource>) {
        self.sample(false);
        self.state.lock().1 = source;
        self.sample(false);
    }

    /// Call before a stamp of this clock is recorded, so that a reader can always convert it.
    #[inline]
    pub(crate) fn note_stamp(&self, ticks: u64) {
        self.recent_ticks.store(ticks, Relaxed);
        if !self.has_rate.load(Acquire) {
            self.establish(ticks);
        }
    }

    #[cold]
    fn establish(&self, ticks: u64) {
        let (track, Some(source)) = &mut *self.state.lock() else { return };
        // A stamp far enough back gives the runtime's rate without any wait.
        let mut stamps = [ticks.saturating_sub(10_000), ticks].into_iter();
        let give_up_ns = boot_ns() + 20 * FIRST_GAP_NS;
        while !track.has_rate() && boot_ns() < give_up_ns {
            let Some(sample) = source.read(stamps.next().unwrap_or(ticks)) else { break };
            track.add(sample, self.buffers);
        }
        self.has_rate.store(true, Release);
    }

    pub fn sample_if_used(&self) {
        if self.has_rate.load(Acquire) {
            self.sample(false);
        }
    }

    pub(crate) fn sample(&self, only_if_due: bool) {
        let (track, Some(source)) = &mut *self.state.lock() else { return };
        if (!only_if_due || track.is_due(boot_ns()))
            && let Some(sample) = source.read(self.recent_ticks.load(Relaxed))
        {
            track.add(sample, self.buffers);
        }
    }
}

impl ClockSource {
    /// The driver gives true pairs. The runtime only extrapolates, at its average rate since it
    /// started, which one suspend spoils for good; it serves where there is no driver to ask.
    fn read(&self, recent_ticks: u64) -> Option<Sample> {
        if let Some(sample) = self.driver.and_then(|(fd, gpu_id)| read_driver(fd, gpu_id)) {
            return Some(sample);
        }
        // SAFETY: a source is valid while it is set.
        let ns = (recent_ticks != 0)
            .then(|| unsafe { RUNTIME.system_time(self.agent_handle, recent_ticks) })??;
        Some(Sample { ns, ticks: recent_ticks })
    }
}

fn read_driver(fd: RawFd, gpu_id: u32) -> Option<Sample> {
    const GET_CLOCK_COUNTERS: libc::c_ulong = 0xC028_4B05;
    let read = || {
        // GPU ticks, CPU time, boot time, its frequency, and the GPU asked about.
        let mut counters = [0, 0, 0, 0, u64::from(gpu_id)];
        let before = boot_ns();
        // SAFETY: `counters` has the size that the request encodes.
        let status = unsafe { libc::ioctl(fd, GET_CLOCK_COUNTERS, counters.as_mut_ptr()) };
        let after = boot_ns();
        // In a time namespace the driver's boot time is not ours.
        let ns = if (before..=after).contains(&counters[2]) {
            counters[2]
        } else {
            before.midpoint(after)
        };
        (status == 0 && counters[0] != 0)
            .then_some((after - before, Sample { ns, ticks: counters[0] }))
    };
    // The quicker reading was disturbed less.
    Some(read()?.min(read()?).1)
}
