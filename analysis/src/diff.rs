//! What changed between two runs, with noise told apart from change.

use crate::model::{Report, Statistics};
use crate::view::tables::{copy_label, labelled_kernels};
use serde::Serialize;
use std::collections::BTreeMap;

/// A difference must be this many standard errors.
const STANDARD_ERRORS: f64 = 3.0;
/// Fewer calls say little about their spread, so it is taken to be at least this much of their mean.
const FEW_CALLS: (u64, f64) = (5, 0.05);
/// A kernel with less of the time cannot fail the gate alone.
const GATED_SHARE: f64 = 0.01;

/// The noise that a run's own figures do not show.
#[derive(Clone, Copy)]
struct Noise {
    /// What moves a whole run, and so no count of calls averages out.
    drift: f64,
    /// The least spread of a few calls.
    hiccup_ns: f64,
}

/// Clocks and temperature.
const ON_GPU: Noise = Noise { drift: 0.02, hiccup_ns: 0.0 };
/// Other programs, and the scheduler's time slices.
const ON_HOST: Noise = Noise { drift: 0.1, hiccup_ns: 5e6 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Faster,
    Appeared,
    Vanished,
    MoreCalls,
    FewerCalls,
    /// Within noise.
    Same,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub verdict: Verdict,
    /// Of the time of one call: 0.05 is 5% slower.
    pub change: Option<f64>,
    /// Whether that compares the medians, and not the means.
    pub by_median: bool,
    /// The least change that would have counted.
    pub noise: Option<f64>,
    /// Of the total.
    pub difference_ns: i64,
    pub before: Option<Statistics>,
    pub after: Option<Statistics>,
}

/// Each list begins with the largest difference.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub runs: [String; 2],
    pub notes: Vec<String>,
    /// The sum over all kernels, as if it were one call.
    pub kernel_time: Change,
    pub steps: Vec<Change>,
    pub kernels: Vec<Change>,
    pub copies: Vec<Change>,
    pub ranges: Vec<Change>,
    pub calls: Vec<Change>,
    /// What is above the gate, if there is one.
    pub regressions: Vec<String>,
}

/// A typical duration and its standard error.
#[derive(Clone, Copy)]
struct Estimate(f64, f64);

impl Estimate {
    fn new(of: &Statistics, typical: f64, spread: f64, noise: Noise) -> Self {
        let count = (of.calls - of.inverted).max(1);
        let least =
            if count < FEW_CALLS.0 { noise.hiccup_ns.max(FEW_CALLS.1 * typical) } else { 0.0 };
        Self(typical, spread.max(least) / (count as f64).sqrt())
    }

    fn of_mean(of: &Statistics, noise: Noise) -> Self {
        Self::new(of, of.mean_ns, of.stddev_ns, noise)
    }

    /// For a normal distribution, the median's error is that of a spread of 0.93 interquartile ranges.
    fn of_median(of: &Statistics, noise: Noise) -> Self {
        Self::new(of, of.median_ns as f64, 0.93 * (of.p75_ns - of.p25_ns) as f64, noise)
    }

    /// The relative change, and the noise.
    fn to(self, after: Self, noise: Noise) -> (f64, f64) {
        let base = self.0.max(1.0);
        ((after.0 - self.0) / base, noise.drift.max(STANDARD_ERRORS * self.1.hypot(after.1) / base))
    }
}

impl Change {
    fn new(name: String, [before, after]: [Option<Statistics>; 2], noise: Noise) -> Self {
        let [mean, median] = [Estimate::of_mean, Estimate::of_median]
            .map(|of| Some(of(&before?, noise).to(of(&after?, noise), noise)));
        // One slow first call can hide a change of the mean, but not of the median.
        let is_clear =
            |it: Option<(f64, f64)>| it.is_some_and(|(change, noise)| change.abs() > noise);
        let by_median = is_clear(median) && !is_clear(mean);
        Self {
            by_median,
            ..Self::judge(name, before, after, if by_median { median } else { mean })
        }
    }

    fn judge(
        name: String,
        before: Option<Statistics>,
        after: Option<Statistics>,
        measured: Option<(f64, f64)>,
    ) -> Self {
        let [was, is] = [before, after].map(Option::unwrap_or_default);
        let verdict = match measured {
            None if before.is_none() => Verdict::Appeared,
            None => Verdict::Vanished,
            Some((change, noise)) if change > noise => Verdict::Slower,
            Some((change, noise)) if change < -noise => Verdict::Faster,
            Some(_) if is.calls > was.calls => Verdict::MoreCalls,
            Some(_) if is.calls < was.calls => Verdict::FewerCalls,
            Some(_) => Verdict::Same,
        };
        let ((change, noise), difference_ns) =
            (measured.unzip(), is.total_ns.wrapping_sub(was.total_ns) as i64);
        Self { name, verdict, change, by_median: false, noise, difference_ns, before, after }
    }
}

fn changes<'a, I: Iterator<Item = (String, Statistics)>>(
    reports: [&'a Report; 2],
    noise: Noise,
    rows: impl Fn(&'a Report) -> I,
) -> Vec<Change> {
    let mut pairs = BTreeMap::<_, [_; 2]>::new();
    for (side, report) in reports.into_iter().enumerate() {
        rows(report).for_each(|(name, time)| pairs.entry(name).or_default()[side] = Some(time));
    }
    let mut all =
        Vec::from_iter(pairs.into_iter().map(|(name, pair)| Change::new(name, pair, noise)));
    all.sort_by_key(|change| std::cmp::Reverse(change.difference_ns.unsigned_abs()));
    all
}

fn kernel_time(reports: [&Report; 2]) -> Change {
    let [(before, was), (after, is)] = reports.map(|report| {
        let times = || report.kernels.iter().map(|row| &row.time);
        let total_ns = times().fold(0, |sum, time| time.total_ns.saturating_add(sum));
        let squares =
            times().map(|time| (Estimate::of_mean(time, ON_GPU).1 * time.calls as f64).powi(2));
        (Statistics::from_iter([total_ns]), Estimate(total_ns as f64, squares.sum::<f64>().sqrt()))
    });
    Change::judge(
        "the total of all kernels".into(),
        Some(before),
        Some(after),
        Some(was.to(is, ON_GPU)),
    )
}

/// `gate` is the slowdown above which something is a regression, as in 0.05.
pub fn compare(reports: [&Report; 2], gate: Option<f64>) -> Diff {
    let notes = reports.iter().zip(["before", "after"]).flat_map(|(report, side)| {
        let faults = report.faults.iter().map(|fault| fault.headline());
        faults.chain(report.notes.clone()).map(move |note| format!("{side}: {note}"))
    });
    let mut diff = Diff {
        schema: crate::model::SCHEMA,
        runs: reports.map(|report| report.run.clone()),
        notes: notes.collect(),
        kernel_time: kernel_time(reports),
        // A job goes at the pace of its slowest process.
        steps: changes(reports, ON_GPU, |report| {
            let slowest = report.steps.iter().max_by_key(|steps| steps.time.median_ns);
            slowest.into_iter().map(|steps| (steps.name.clone(), steps.time))
        }),
        kernels: changes(reports, ON_GPU, |it| {
            labelled_kernels(it).map(|(label, row)| (label, row.time))
        }),
        copies: changes(reports, ON_GPU, |it| {
            it.copies.iter().map(|row| (copy_label(row.key), row.time))
        }),
        ranges: changes(reports, ON_HOST, |it| {
            it.ranges.iter().map(|row| (row.name.to_string(), row.time))
        }),
        calls: changes(reports, ON_HOST, |it| {
            it.calls.iter().map(|row| (row.name.clone(), row.time))
        }),
        regressions: Vec::new(),
    };
    let total_ns = |change: &Change| change.after.map_or(0.0, |after| after.total_ns as f64);
    let large =
        diff.kernels.iter().filter(|it| total_ns(it) >= GATED_SHARE * total_ns(&diff.kernel_time));
    let above = [&diff.kernel_time].into_iter().chain(&diff.steps).chain(large).filter(|it| {
        it.verdict == Verdict::Slower
            && it.change.zip(gate).is_some_and(|(change, gate)| change > gate)
    });
    diff.regressions = above.map(|change| change.name.clone()).collect();
    diff
}
