//! Statistics of durations, in bounded memory.

use hdrhistogram::Histogram;
use hsatrace_capture::event::Span;
use serde::Serialize;

/// Up to this many values are kept as they are, which makes percentiles exact.
const MOST_EXACT: usize = 4096;
/// Past that, they go to the histogram this many at a time, which keeps it in the cache.
const STAGED: usize = 512;
/// Percentiles of more values are within 1%.
const SIGNIFICANT_DIGITS: u8 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Statistics {
    pub calls: u64,
    /// Those that end before they start count as calls, and in no other figure.
    pub inverted: u64,
    pub total_ns: u64,
    pub mean_ns: f64,
    /// Of the sample.
    pub stddev_ns: f64,
    pub min_ns: u64,
    pub p25_ns: u64,
    pub median_ns: u64,
    pub p75_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// Whether the percentiles come from a histogram.
    pub approximate: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    count: u64,
    total_ns: u64,
    squares: u128,
    /// Complemented, so that the default is the largest value.
    not_min_ns: u64,
    max_ns: u64,
}

impl Sums {
    fn merged(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            total_ns: self.total_ns.saturating_add(other.total_ns),
            squares: self.squares.saturating_add(other.squares),
            not_min_ns: self.not_min_ns.max(other.not_min_ns),
            max_ns: self.max_ns.max(other.max_ns),
        }
    }

    fn with(self, values: &[u64]) -> Self {
        let of = |&ns: &u64| Self {
            count: 1,
            total_ns: ns,
            squares: u128::from(ns).pow(2),
            not_min_ns: !ns,
            max_ns: ns,
        };
        values.iter().map(of).fold(self, Self::merged)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Distribution {
    inverted: u64,
    exact: Vec<u64>,
    /// The values that are no longer in `exact`.
    spilled: Option<Box<(Sums, Histogram<u64>)>>,
}

impl Distribution {
    #[inline]
    pub fn add_span(&mut self, span: Span) {
        if span.is_inverted() { self.inverted += 1 } else { self.add(span.duration_ns()) }
    }

    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.exact.push(ns);
        if self.exact.len() > if self.spilled.is_some() { STAGED - 1 } else { MOST_EXACT } {
            self.spill();
        }
    }

    fn spill(&mut self) -> &mut (Sums, Histogram<u64>) {
        let new = || Histogram::new(SIGNIFICANT_DIGITS).expect("a valid precision");
        let spilled = self.spilled.get_or_insert_with(|| Box::new((Sums::default(), new())));
        spilled.0 = spilled.0.with(&self.exact);
        // It grows to hold any such value, and `statistics` clamps what it returns.
        self.exact.drain(..).for_each(|ns| _ = spilled.1.record(ns.min(u64::MAX >> 2)));
        self.exact.shrink_to(STAGED);
        spilled
    }

    pub fn merge(&mut self, other: Self) {
        self.inverted += other.inverted;
        if let Some(more) = other.spilled {
            let (sums, histogram) = self.spill();
            *sums = sums.merged(more.0);
            histogram.add(more.1).expect("the histogram grows as needed");
        }
        other.exact.into_iter().for_each(|ns| self.add(ns));
    }

    fn sums(&self) -> Sums {
        self.spilled.as_ref().map_or_else(Sums::default, |spilled| spilled.0).with(&self.exact)
    }

    pub fn calls(&self) -> u64 {
        self.sums().count + self.inverted
    }

    pub fn is_empty(&self) -> bool {
        self.calls() == 0
    }

    pub fn total_ns(&self) -> u64 {
        self.sums().total_ns
    }

    pub fn statistics(&self) -> Statistics {
        let (Sums { count, total_ns, squares, not_min_ns, max_ns }, inverted) =
            (self.sums(), self.inverted);
        if count == 0 {
            return Statistics { calls: inverted, inverted, ..Statistics::default() };
        }
        let (min_ns, mut settled) = (!not_min_ns, self.clone());
        match self.spilled {
            Some(_) => _ = settled.spill(),
            None => settled.exact.sort_unstable(),
        }
        let sorted = &settled.exact;
        let percentile = |percent: usize| match settled.spilled.as_deref() {
            Some((_, all)) => {
                let ns = all.median_equivalent(all.value_at_percentile(percent as f64));
                ns.clamp(min_ns, max_ns)
            }
            None if percent == 50 => median(sorted),
            None => sorted[(sorted.len() * percent).div_ceil(100) - 1],
        };
        let deviations = squares.saturating_sub(u128::from(total_ns).pow(2) / count as u128);
        Statistics {
            calls: count + inverted,
            inverted,
            total_ns,
            mean_ns: total_ns as f64 / count as f64,
            stddev_ns: (deviations as f64 / (count - 1).max(1) as f64).sqrt(),
            min_ns,
            p25_ns: percentile(25),
            median_ns: percentile(50),
            p75_ns: percentile(75),
            p99_ns: percentile(99),
            max_ns,
            approximate: self.spilled.is_some(),
        }
    }
}

fn median(sorted: &[u64]) -> u64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

impl FromIterator<u64> for Statistics {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut all = Distribution::default();
        values.into_iter().for_each(|ns| all.add(ns));
        all.statistics()
    }
}

/// `part` of `whole`, from 0 to 1.
pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_percentiles_are_exact_when_few_and_within_one_percent_when_many() {
        for count in [100, 4096, 4097, 100_000] {
            let mut parts = [(); 3].map(|()| Distribution::default());
            (1..=count).for_each(|n| parts[(n % 7).min(2) as usize].add(1000 * n));
            let [mut all, second, third] = parts;
            all.merge(third);
            all.merge(second);
            let found = all.statistics();
            assert_eq!(found.approximate, count > 4096);
            assert_eq!((found.min_ns, found.max_ns), (1000, 1000 * count));
            assert_eq!(found.total_ns, 500 * count * (count + 1));
            let slack = |ns: u64| if found.approximate { ns / 100 } else { 0 };
            let (median, p99) = (500 * (count + 1), 1000 * (count * 99).div_ceil(100));
            assert!(found.median_ns.abs_diff(median) <= slack(median), "{found:?}");
            assert!(found.p99_ns.abs_diff(p99) <= slack(p99), "{found:?}");
        }
    }
}
