//! Clock samples, from which readers turn ticks into time.

use crate::host_clock;
use hsatrace_capture::catalog::AgentId;
use hsatrace_capture::clock::{ClockId, Sample, boot_ns};
use hsatrace_capture::{Buffers, Definition};
use hsatrace_hsa::runtime::RUNTIME;
use parking_lot::Mutex;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A sample that the stored ones predict this well adds nothing.
const TOLERANCE_NS: u64 = 200;
/// Looser, since the noise of a thousand samples a second must not fill the capture.
const GLANCE_TOLERANCE_NS: u64 = 1000;
/// A sample this far off is no drift: the counter stopped or was reset, as in a suspend.
const BREAK_NS: u64 = 1_000_000;
const LONGEST_GAP_NS: u64 = 10_000_000_000;
/// Closer samples would give a rate that is mostly noise.
const SHORTEST_GAP_NS: u64 = 1_000_000;
/// Except that a rough rate is better than none.
const FIRST_GAP_NS: u64 = 50_000;
const LONGEST_INTERVAL_NS: u64 = 100_000_000;
/// Readers extend the line through the last two samples, so these should not be close by chance.
const USEFUL_GAP_NS: u64 = 20_000_000;

/// GPUs count at 100 MHz, or older ones at about a quarter of that.
const USUAL_TICK_NS: u64 = 10;

/// Stores the samples of one clock that its earlier ones do not predict.
struct Track {
    clock: ClockId,
    /// When sampling began, or the counter was last interrupted.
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

    fn add(&mut self, sample: Sample, tolerance_ns: u64, buffers: &'static Buffers) {
        let gap = if self.has_rate() { SHORTEST_GAP_NS } else { FIRST_GAP_NS };
        match self.stored[1] {
            Some(last) if sample.ns < last.ns + gap => return,
            Some(_) => {}
            None => self.first_ns = sample.ns,
        }
        let mut before = self.passed_over.take();
        if let [Some(older), Some(newer)] = self.stored {
            let miss = newer.project(sample.ticks, older.rate_to(newer)).abs_diff(sample.ns);
            if miss < tolerance_ns && sample.ns < newer.ns + LONGEST_GAP_NS {
                self.passed_over = Some(sample);
                return;
            }
            if miss >= BREAK_NS {
                self.first_ns = sample.ns;
            } else {
                before =
                    before.filter(|it| miss >= tolerance_ns && it.ns + USEFUL_GAP_NS < sample.ns);
            }
        }
        // The last one that fitted marks where the line bends or breaks.
        for sample in before.into_iter().chain([sample]) {
            self.stored = [self.stored[1], Some(sample)];
            buffers.define(&Definition::Clock(self.clock, sample));
        }
    }

    /// Short at first, because a process can die before the next sample and its rate must then do.
    fn interval_ns(&self, latest: Sample) -> u64 {
        (latest.ns.saturating_sub(self.first_ns) / 2).clamp(SHORTEST_GAP_NS, LONGEST_INTERVAL_NS)
    }

    fn is_due(&self, now_ns: u64) -> bool {
        self.latest().is_none_or(|latest| now_ns >= latest.ns + self.interval_ns(latest))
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
        self.add(TOLERANCE_NS);
    }

    /// For each sweep. It keeps samples coming while the writer waits for its disk, and puts one on
    /// each side of a suspend, close to the work.
    pub(crate) fn glance(&self) {
        self.add(GLANCE_TOLERANCE_NS);
    }

    fn add(&self, tolerance_ns: u64) {
        self.track.lock().add(host_clock::sample(), tolerance_ns, self.buffers);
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
    /// The ticks of the latest sample, and how far from them a stamp needs no other: 0 until there
    /// is a rate.
    sampled_ticks: AtomicU64,
    reach_ticks: AtomicU64,
    recent_ticks: AtomicU64,
    buffers: &'static Buffers,
}

impl GpuClock {
    pub fn new(agent: AgentId, buffers: &'static Buffers) -> Self {
        let state = Mutex::new((Track::new(ClockId::Agent(agent)), None));
        let [sampled_ticks, reach_ticks, recent_ticks] = Default::default();
        Self { state, sampled_ticks, reach_ticks, recent_ticks, buffers }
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
        if ticks.abs_diff(self.sampled_ticks.load(Acquire)) >= self.reach_ticks.load(Acquire) {
            self.cover(ticks);
        }
    }

    /// For the first stamp, and for one after a pause that the collector has not yet noticed.
    #[cold]
    fn cover(&self, ticks: u64) {
        let (track, Some(source)) = &mut *self.state.lock() else { return };
        if self.reach_ticks.load(Relaxed) == 0 {
            // A stamp far enough back gives the runtime's rate without any wait.
            let mut stamps = [ticks.saturating_sub(10_000), ticks].into_iter();
            let give_up_ns = boot_ns() + 20 * FIRST_GAP_NS;
            while !track.has_rate() && self.add(track, source, stamps.next().unwrap_or(ticks)) {
                if stamps.len() == 0 && boot_ns() >= give_up_ns {
                    break;
                }
            }
            self.reach_ticks.fetch_max(1, Release);
        }
        if track.is_due(boot_ns()) {
            self.add(track, source, ticks);
        }
    }

    pub fn sample_if_used(&self) {
        if self.recent_ticks.load(Relaxed) != 0 {
            self.sample(false);
        }
    }

    pub(crate) fn sample(&self, only_if_due: bool) {
        let (track, Some(source)) = &mut *self.state.lock() else { return };
        if !only_if_due || track.is_due(boot_ns()) {
            self.add(track, source, self.recent_ticks.load(Relaxed));
        }
    }

    /// Returns whether the source gave a sample.
    fn add(&self, track: &mut Track, source: &ClockSource, recent_ticks: u64) -> bool {
        let Some(sample) = source.read(recent_ticks) else { return false };
        track.add(sample, TOLERANCE_NS, self.buffers);
        if track.has_rate() {
            // Twice the interval, so that the collector nearly always comes first.
            self.reach_ticks.store(2 * track.interval_ns(sample) / USUAL_TICK_NS, Release);
            self.sampled_ticks.store(sample.ticks, Release);
        }
        true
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
