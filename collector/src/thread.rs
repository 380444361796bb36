//! The collector thread: sweeps each millisecond while there is work, sooner while a program waits
//! for a completion to be forwarded, and not at all when idle.

use crate::Collector;
use crate::outside::{AtomicBool, AtomicU8, Condvar, Instant, Mutex};
use hsatrace_capture::with_signals_blocked;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

const SWEEP_PERIOD: Duration = Duration::from_millis(1);
/// A lane stays busy this long after its last work, so that a steady launcher never has to wake us.
const QUIET_SWEEPS: u32 = if cfg!(test) { 1 } else { 16 };
const SPIN: Duration = Duration::from_micros(20);

const NAP_BESIDE_HELPER: Duration = Duration::from_micros(100);

const AWAKE: u8 = 0;
const DOZING: u8 = 1;
const PARKED: u8 = 2;

#[derive(Default)]
pub(crate) struct Alarm {
    state: AtomicU8,
    stop: AtomicBool,
    /// A hint that a thread of the program has forwarded completions since the last sweep.
    pub has_helper: std::sync::atomic::AtomicBool,
    rung: Mutex<bool>,
    bell: Condvar,
}

impl Alarm {
    #[inline]
    fn ring_if_at_least(&self, depth: u8) {
        if self.state.load(SeqCst) >= depth {
            self.ring();
        }
    }

    #[cold]
    fn ring(&self) {
        self.state.store(AWAKE, SeqCst);
        *self.rung.lock() = true;
        self.bell.notify_one();
    }

    fn sleep(&self, limit: Option<Duration>) {
        let mut rung = self.rung.lock();
        match limit {
            _ if *rung => {}
            Some(limit) => _ = self.bell.wait_for(&mut rung, limit),
            None => self.bell.wait(&mut rung),
        }
        *rung = false;
        self.state.store(AWAKE, SeqCst);
    }
}

#[derive(Default)]
struct Sweep {
    any_busy: bool,
    any_swapped: bool,
    swapped_moved: bool,
}

/// Starts a thread that receives none of the program's signals.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    with_signals_blocked(|| std::thread::Builder::new().name(name.into()).spawn(run))
}

impl Collector {
    #[inline]
    pub(crate) fn wake_if_parked(&self) {
        self.alarm.ring_if_at_least(PARKED);
    }

    /// A completion will have to be forwarded.
    #[inline]
    pub(crate) fn hurry(&self) {
        self.alarm.ring_if_at_least(DOZING);
    }

    pub fn start(&'static self) -> io::Result<()> {
        self.alarm.stop.store(false, SeqCst);
        *self.thread.lock() = Some(spawn("hsatrace-sweep", || self.run())?);
        Ok(())
    }

    pub(crate) fn stop_thread(&self) {
        self.alarm.stop.store(true, SeqCst);
        self.alarm.ring();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }

    pub(crate) fn run(&self) {
        // The default slack of 50 µs would be added to every forwarded completion.
        // SAFETY: this option takes a plain number.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000) };
        let mut lanes = Vec::new();
        let mut swapped_moved_at: Option<Instant> = None;
        let mut chores_at = Instant::now();
        while !self.alarm.stop.load(SeqCst) {
            lanes.extend_from_slice(&self.lanes.lock()[lanes.len()..]);
            let now = Instant::now();
            let is_periodic = now >= chores_at;
            if is_periodic {
                chores_at = now + SWEEP_PERIOD.mul_f32(0.9);
            }
            let sweep = self.sweep(&lanes, is_periodic);
            if sweep.swapped_moved {
                swapped_moved_at = Some(now);
            }
            if is_periodic && sweep.any_busy {
                self.host_clock.glance();
            }
            if is_periodic && sweep.any_busy && !self.is_exiting() {
                self.pool.grow_ahead();
            }
            let waited = swapped_moved_at.map_or(Duration::MAX, |at| now - at);
            if self.alarm.has_helper.swap(false, Relaxed) {
                // Spinning beside a waiter that forwards for itself would only take its locks from it.
                self.alarm.sleep(Some(NAP_BESIDE_HELPER));
            } else if waited < SPIN {
                std::thread::yield_now();
            } else if sweep.any_swapped && waited < 4 * SWEEP_PERIOD {
                // In proportion, so that forwarding adds little to a wait of any length.
                self.alarm.sleep(Some((waited / 4).max(SPIN)));
            } else if sweep.any_busy {
                self.alarm.state.store(DOZING, SeqCst);
                self.alarm.sleep(Some(SWEEP_PERIOD));
            } else {
                self.alarm.state.store(PARKED, SeqCst);
                let is_idle = !self.lanes.lock().iter().any(|lane| lane.busy.load(SeqCst));
                self.alarm.sleep((!is_idle).then_some(Duration::ZERO));
            }
        }
    }

    fn sweep(&self, lanes: &[&'static crate::Lane], is_periodic: bool) -> Sweep {
        let mut sweep = Sweep::default();
        for lane in lanes.iter().filter(|lane| lane.busy.load(SeqCst)) {
            sweep.any_busy = true;
            let mut harvest = lane.harvester();
            let had_swapped = harvest.swapped != 0;
            harvest.sweep();
            let moved = std::mem::take(&mut harvest.moved);
            sweep.any_swapped |= harvest.swapped != 0;
            sweep.swapped_moved |= had_swapped && moved;
            if moved || !harvest.is_empty() {
                harvest.quiet_sweeps = 0;
            }
            if !is_periodic {
                continue;
            }
            harvest.quiet_sweeps += 1;
            let (is_quiet, identity) = (harvest.quiet_sweeps > QUIET_SWEEPS, harvest.identity);
            if is_quiet {
                harvest.quiet_sweeps = 0;
            }
            drop(harvest);
            if let Some(clock) = identity.clock {
                clock.sample(!is_quiet);
            }
            match identity.owner {
                owner if is_quiet => lane.rest(owner),
                Some(owner) => _ = owner.tend(),
                None => {}
            }
        }
        sweep
    }
}
