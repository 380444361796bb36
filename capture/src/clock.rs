//! Raw ticks, the samples that tie them to `CLOCK_BOOTTIME`, and the conversion between the two.

use crate::catalog::AgentId;
use rustix::time::{ClockId as SystemClock, clock_gettime};
use serde::{Deserialize, Serialize};

/// A reading of the host's cheapest steady counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostTicks(pub u64);

pub fn boot_ns() -> u64 {
    let now = clock_gettime(SystemClock::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClockId {
    Host,
    Agent(AgentId),
}

/// One moment on two clocks. Samples sort by time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sample {
    pub ns: u64,
    pub ticks: u64,
}

impl Sample {
    /// Nanoseconds per tick from here to `later`.
    pub fn rate_to(self, later: Sample) -> f64 {
        later.ns.wrapping_sub(self.ns) as i64 as f64
            / later.ticks.wrapping_sub(self.ticks) as i64 as f64
    }

    #[inline]
    pub fn project(self, ticks: u64, ns_per_tick: f64) -> u64 {
        self.ns.saturating_add_signed(
            (ticks.wrapping_sub(self.ticks) as i64 as f64 * ns_per_tick) as i64,
        )
    }
}

/// A rate this far from the usual one is no drift: the counter stopped or was reset, as in a suspend.
const MAX_RATE_ERROR: f64 = 0.02;
/// Between close samples, the time that reading the two clocks takes can look like any rate.
const MAX_NOISE_NS: f64 = 20_000.0;
/// Samples are taken at least this often while anything is recorded.
const SAMPLING_GAP_NS: u64 = 300_000_000;

/// The ticks `from..until` lie on one straight line.
#[derive(Clone, Copy, Default)]
struct Line {
    from: u64,
    until: u64,
    anchor: Sample,
    ns_per_tick: f64,
}

/// Converts one clock's ticks by interpolating between its samples, which keeps their order.
#[derive(Clone)]
pub(crate) struct Converter {
    /// Runs of samples between which the counter ran steadily.
    epochs: Vec<Vec<Sample>>,
    usual_ns_per_tick: f64,
    recent: Line,
}

impl Converter {
    /// `samples` are in order of time. `ticks_per_second` is 0 if unknown.
    pub fn new(samples: &[Sample], ticks_per_second: u64) -> Self {
        let mut rates: Vec<f64> = samples
            .windows(2)
            .map(|pair| pair[0].rate_to(pair[1]))
            .filter(|r| r.is_finite() && *r > 0.0)
            .collect();
        rates.sort_by(f64::total_cmp);
        let stated = (ticks_per_second != 0).then(|| 1e9 / ticks_per_second as f64);
        // The lower median, since a suspend makes a rate too high. It overrules a stated rate only
        // if there is enough evidence.
        let measured = rates.get(rates.len().saturating_sub(1) / 2).copied();
        let usual = if rates.len() >= 3 { measured } else { stated.or(measured) }.unwrap_or(1.0);
        let steady = |a: &Sample, b: &Sample| {
            let miss = a.project(b.ticks, usual).abs_diff(b.ns) as f64;
            a.ticks < b.ticks && miss < MAX_NOISE_NS.max(MAX_RATE_ERROR * (b.ns - a.ns) as f64)
        };
        let epochs = samples.chunk_by(steady).map(<[Sample]>::to_vec).collect();
        Self { epochs, usual_ns_per_tick: usual, recent: Line::default() }
    }

    pub fn has_samples(&self) -> bool {
        !self.epochs.is_empty()
    }

    /// Converts a moment, or the ends of a span. If the counter was ever interrupted, the same ticks can stand
    /// for several times, and the one that is nearest to the period `near_ns` is taken.
    #[inline(always)]
    pub fn convert<const N: usize>(&mut self, ticks: [u64; N], near_ns: [u64; 2]) -> [u64; N] {
        let Line { from, until, anchor, ns_per_tick } = self.recent;
        if ticks.iter().all(|ticks| (from..until).contains(ticks)) {
            return ticks.map(|ticks| anchor.project(ticks, ns_per_tick));
        }
        ticks.map(|ticks| self.search(ticks, near_ns))
    }

    #[cold]
    fn search(&mut self, ticks: u64, [since_ns, until_ns]: [u64; 2]) -> u64 {
        let distance =
            |ns: u64, from: u64, until: u64| from.saturating_sub(ns).max(ns.saturating_sub(until));
        let readings = self.epochs.iter().map(|epoch| {
            let line = self.line(epoch, ticks);
            let ns = line.anchor.project(ticks, line.ns_per_tick);
            let outside = distance(ns, epoch[0].ns, epoch[epoch.len() - 1].ns);
            let far = distance(ns, since_ns, until_ns);
            ((outside.saturating_sub(SAMPLING_GAP_NS), far, outside, !ns), ns, line)
        });
        let Some((_, ns, line)) = readings.min_by_key(|(doubt, ..)| *doubt) else { return ticks };
        if self.epochs.len() == 1 {
            self.recent = line;
        }
        ns
    }

    fn line(&self, epoch: &[Sample], ticks: u64) -> Line {
        if let [only] = epoch {
            return Line {
                from: 0,
                until: u64::MAX,
                anchor: *only,
                ns_per_tick: self.usual_ns_per_tick,
            };
        }
        let next = epoch.partition_point(|sample| sample.ticks <= ticks).clamp(1, epoch.len() - 1);
        let (anchor, after) = (epoch[next - 1], epoch[next]);
        Line {
            from: if next == 1 { 0 } else { anchor.ticks },
            until: if next == epoch.len() - 1 { u64::MAX } else { after.ticks },
            anchor,
            ns_per_tick: anchor.rate_to(after),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const HOUR: u64 = 3600 * SECOND;

    fn converter(samples: &[(u64, u64)]) -> Converter {
        let samples: Vec<_> = samples.iter().map(|&(ns, ticks)| Sample { ns, ticks }).collect();
        Converter::new(&samples, 100_000_000)
    }

    #[test]
    fn drift_over_an_hour_is_followed_and_order_is_kept() {
        let ticks_at = |ns: u64| 5000 + ns / 10 + ns / 100_000;
        let samples: Vec<_> =
            (0..=360).map(|n| n * 10 * SECOND).map(|ns| (ns, ticks_at(ns))).collect();
        let mut clock = converter(&samples);
        let mut previous = 0;
        for ns in (SECOND..HOUR + SECOND).step_by(SECOND as usize / 4) {
            let [start, end] = clock.convert([ticks_at(ns), ticks_at(ns) + 1], [ns; 2]);
            assert!(start.abs_diff(ns) <= 20, "{start} for {ns}");
            assert!(previous <= start && start <= end);
            previous = end;
        }
    }

    #[test]
    fn a_counter_that_stood_still_stretches_no_duration() {
        let mut clock = converter(&[
            (0, 0),
            (SECOND, SECOND / 10),
            (HOUR, SECOND / 5),
            (HOUR + SECOND, 3 * SECOND / 10),
        ]);
        assert_eq!(
            clock.convert([SECOND / 10 + 5, SECOND / 10 + 15], [SECOND; 2]),
            [SECOND + 50, SECOND + 150]
        );
        assert_eq!(
            clock.convert([SECOND / 5 - 15, SECOND / 5 - 5], [HOUR - 200; 2]),
            [HOUR - 150, HOUR - 50]
        );
    }

    #[test]
    fn a_block_that_spans_a_suspend_keeps_each_time_on_its_side() {
        let (before, after) = (SECOND / 10, SECOND / 10 + 2000);
        let mut clock =
            converter(&[(0, 0), (SECOND, before), (HOUR, after), (HOUR + SECOND, after + before)]);
        let block = [SECOND / 2, HOUR + SECOND / 2];
        assert_eq!(
            clock.convert([before - 100, before + 100], block),
            [SECOND - 1000, SECOND + 1000]
        );
        assert_eq!(clock.convert([before - 100, after + 100], block), [SECOND - 1000, HOUR + 1000]);
    }

    #[test]
    fn noise_between_close_samples_is_no_interruption() {
        let clock = converter(&[(0, 0), (53_000, 5000), (SECOND, SECOND / 10)]);
        assert_eq!(clock.epochs.len(), 1);
    }

    #[test]
    fn a_counter_that_was_reset_is_told_apart_by_the_submission_time() {
        let mut clock =
            converter(&[(0, 0), (SECOND, SECOND / 10), (HOUR, 0), (HOUR + SECOND, SECOND / 10)]);
        assert_eq!(clock.convert([100, 200], [900; 2]), [1000, 2000]);
        assert_eq!(clock.convert([100, 200], [HOUR + 900; 2]), [HOUR + 1000, HOUR + 2000]);
    }
}
