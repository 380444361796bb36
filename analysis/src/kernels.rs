//! How long each kernel ran.

use hsatrace_capture::catalog::{Catalog, KernelId};
use hsatrace_capture::event::{Event, Outcome, Span};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durations {
    pub count: u64,
    /// Those that end before they start. They have no duration to add or to average.
    pub inverted: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

impl Durations {
    pub fn add(&mut self, span: Span) {
        let (ns, inverted) = (span.duration_ns(), span.is_inverted().into());
        self.merge(&Self { count: 1, inverted, total_ns: ns, max_ns: ns });
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.inverted += other.inverted;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
    }

    pub fn mean_ns(&self) -> u64 {
        self.total_ns.checked_div(self.count - self.inverted).unwrap_or(0)
    }
}

/// The kernels of one capture that have times.
#[derive(Default)]
pub struct KernelTimes(FxHashMap<KernelId, Durations>);

impl KernelTimes {
    #[inline]
    pub fn add(&mut self, event: Event) {
        if let Event::Dispatch(dispatch) = event
            && let Outcome::Timed(span) = dispatch.outcome
        {
            self.0.entry(dispatch.kernel).or_default().add(span);
        }
    }
}

/// Keyed by name, which is the same on every GPU and in every process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelTotals(BTreeMap<String, Durations>);

impl KernelTotals {
    /// `name` turns a symbol into its name.
    pub fn add_capture(
        &mut self,
        catalog: &Catalog,
        times: &KernelTimes,
        name: impl Fn(&str) -> String,
    ) {
        for (id, durations) in &times.0 {
            let kernel = catalog.kernels.get(id);
            self.add(&name(kernel.map_or("<unknown kernel>", |kernel| &kernel.symbol)), durations);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, durations)| self.add(name, durations));
    }

    fn add(&mut self, name: &str, durations: &Durations) {
        self.0.entry(name.to_owned()).or_default().merge(durations);
    }

    /// In order of falling total time.
    pub fn ranked(&self) -> Vec<(&str, &Durations)> {
        let mut ranked: Vec<_> = self.0.iter().map(|(name, total)| (&**name, total)).collect();
        ranked.sort_by_key(|(_, durations)| std::cmp::Reverse(durations.total_ns));
        ranked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverted_times_are_counted_but_not_averaged() {
        let mut durations = Durations::default();
        for (start_ns, end_ns) in [(0, 10), (20, 50), (90, 80)] {
            durations.add(Span { start_ns, end_ns });
        }
        assert_eq!(durations, Durations { count: 3, inverted: 1, total_ns: 40, max_ns: 30 });
        assert_eq!(durations.mean_ns(), 20);
    }
}
