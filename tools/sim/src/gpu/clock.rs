//! True time, and each GPU's counter.

use hsatrace_sim_options::SimOptions;
use std::time::Duration;

pub const CLOCK_KILOHERTZ: u32 = 100_000;

/// Nanoseconds on `CLOCK_BOOTTIME`.
pub type Nanos = u64;

pub fn now() -> Nanos {
    read(libc::CLOCK_BOOTTIME)
}

pub fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A function of true time alone, so all processes see the same counter.
#[derive(Clone, Copy)]
pub struct GpuClock {
    ticks_at_boot: u64,
    restarts: &'static [Duration],
    /// In units of 2^-64.
    ticks_per_nanosecond: u128,
}

impl GpuClock {
    pub fn new(gpu: u32, options: &'static SimOptions) -> Self {
        let own_drift = f64::from(7 + 3 * gpu) * if gpu.is_multiple_of(2) { 1.0 } else { -1.0 };
        let ppm = options.drift_ppm.get(gpu as usize).copied().unwrap_or(own_drift);
        let rate = f64::from(CLOCK_KILOHERTZ) / 1e6 * (1.0 + ppm / 1e6);
        Self {
            ticks_at_boot: u64::from(gpu + 1) * 123_456_789_012,
            restarts: &options.clock_restarts,
            ticks_per_nanosecond: (rate * 2f64.powi(64)) as u128,
        }
    }

    /// When the counter last started, and from which value.
    fn origin(self, time: Nanos) -> (Nanos, u64) {
        let restarts = self.restarts.iter().map(|restart| restart.as_nanos() as Nanos);
        restarts.filter(|&at| at <= time).max().map_or((0, self.ticks_at_boot), |at| (at, 0))
    }

    pub fn ticks(self, time: Nanos) -> u64 {
        let (start, first) = self.origin(time);
        first + ((u128::from(time - start) * self.ticks_per_nanosecond) >> 64) as u64
    }

    /// The counter at this time, and the moment at which it took that value.
    pub fn latest_tick(self, time: Nanos) -> (u64, Nanos) {
        let ((start, first), ticks) = (self.origin(time), self.ticks(time));
        let since_start = u128::from(ticks - first) << 64;
        (ticks, start + since_start.div_ceil(self.ticks_per_nanosecond) as u64)
    }
}
