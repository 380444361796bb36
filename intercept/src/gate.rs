//! What is being recorded right now, in one word that every hook reads.

use hsatrace_capture::{Buffers, Definition};
use hsatrace_config::Settings;
use parking_lot::{Condvar, Mutex};
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub const KERNELS: u32 = 1;
pub const COPIES: u32 = 1 << 1;
pub const MEMORY: u32 = 1 << 2;
pub const CALLS: u32 = 1 << 3;
/// Calls are counted against a limit, or some get a stack.
pub const CALLS_NEED_CARE: u32 = 1 << 4;
const PAUSED: u32 = 1 << 5;
const CLOSED: u32 = 1 << 6;
pub const MARKERS: u32 = 1 << 7;
/// `range_include` is set, and no range that matches is open.
const OUTSIDE_RANGES: u32 = 1 << 8;

static GATE: AtomicU32 = AtomicU32::new(CLOSED);

/// Whether, of the bits in `mask`, exactly `set` are on, and recording is under way.
#[inline(always)]
pub fn shows(set: u32, mask: u32) -> bool {
    GATE.load(Relaxed) & (mask | PAUSED | CLOSED | OUTSIDE_RANGES) == set
}

#[inline(always)]
pub fn is_open(kind: u32) -> bool {
    shows(kind, kind)
}

pub fn close(kind: u32) {
    GATE.fetch_and(!kind, Relaxed);
}

pub fn close_for_good() {
    GATE.fetch_or(CLOSED, Relaxed);
}

pub fn set_outside_ranges(is_outside: bool) {
    if is_outside { _ = GATE.fetch_or(OUTSIDE_RANGES, Relaxed) } else { close(OUTSIDE_RANGES) }
}

pub fn is_paused() -> bool {
    GATE.load(Relaxed) & PAUSED != 0
}

/// Pauses and resumes, on request and by the `delay` and `duration` settings.
pub struct Schedule {
    /// When the state flips by itself.
    next_flip: Mutex<Option<Instant>>,
    changed: Condvar,
    duration: Option<Duration>,
    buffers: &'static Buffers,
    was_paused: std::sync::Once,
}

impl Schedule {
    pub fn new(settings: &Settings, buffers: &'static Buffers) -> Self {
        Self {
            next_flip: Mutex::new(None),
            changed: Condvar::new(),
            duration: settings.duration,
            buffers,
            was_paused: std::sync::Once::new(),
        }
    }

    /// Opens the gate as the settings ask.
    pub fn start(&'static self, settings: &Settings) -> io::Result<()> {
        let needs_care = settings.max_api_calls.is_some() || !settings.backtrace.is_empty();
        let wanted = [
            (settings.trace.kernel, KERNELS),
            (settings.trace.copy, COPIES),
            (settings.trace.memory, MEMORY),
            (settings.trace.marker, MARKERS),
            (!settings.range_include.is_empty(), OUTSIDE_RANGES),
            (true, CALLS),
            (needs_care, CALLS_NEED_CARE),
        ];
        let bits = wanted.into_iter().filter(|(is_on, _)| *is_on).map(|(_, bit)| bit);
        GATE.store(bits.sum::<u32>() | PAUSED, Relaxed);

        let delay = settings.delay.filter(|delay| !delay.is_zero());
        let mut next_flip = self.next_flip.lock();
        let periods = settings.periods();
        self.apply(settings.start_paused || delay.is_some() || periods.is_some(), &mut next_flip);
        if let Some(periods) = periods {
            hsatrace_collector::spawn("hsatrace-period", || self.follow(periods))?;
        }
        if let Some(delay) = delay.filter(|_| !settings.start_paused) {
            *next_flip = Instant::now().checked_add(delay);
        }
        if next_flip.is_some() || self.duration.is_some() {
            // Not the writer's job: a stalled disk must not move the window.
            hsatrace_collector::spawn("hsatrace-timer", || self.keep_time())?;
        }
        Ok(())
    }

    /// Overrules a pending `delay`. Each stretch of recording lasts at most `duration`.
    pub fn set_paused(&self, paused: bool) {
        let mut next_flip = self.next_flip.lock();
        if paused || is_paused() {
            self.apply(paused, &mut next_flip);
            self.changed.notify_one();
        }
    }

    fn apply(&self, paused: bool, next_flip: &mut Option<Instant>) {
        if paused {
            GATE.fetch_or(PAUSED, Relaxed);
            *next_flip = None;
            let note = || Definition::Note("recording was paused for part of the run".into());
            self.was_paused.call_once(|| self.buffers.define(&note()));
        } else {
            GATE.fetch_and(!PAUSED, Relaxed);
            *next_flip = self.duration.and_then(|duration| Instant::now().checked_add(duration));
        }
    }

    /// Each time counts from when the one before was due, so that delays do not add up.
    fn follow(&self, periods: impl Iterator<Item = [Duration; 2]>) {
        // However short the periods, this thread must not take a core.
        const SHORTEST_WAIT: Duration = Duration::from_micros(100);
        let mut due = Instant::now();
        for (time, then_paused) in periods.flat_map(|times| times.into_iter().zip([false, true])) {
            let Some(next) = due.checked_add(time) else { return };
            due = next;
            if !time.is_zero() {
                std::thread::sleep(
                    due.saturating_duration_since(Instant::now()).max(SHORTEST_WAIT),
                );
            }
            self.set_paused(then_paused);
        }
    }

    fn keep_time(&self) {
        let mut next_flip = self.next_flip.lock();
        loop {
            match *next_flip {
                Some(at) if at <= Instant::now() => self.apply(!is_paused(), &mut next_flip),
                Some(at) => _ = self.changed.wait_until(&mut next_flip, at),
                None => self.changed.wait(&mut next_flip),
            }
        }
    }
}
