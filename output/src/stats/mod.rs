//! rocprofv3's statistics: the `_stats.csv` files, and the summaries that it prints.

mod files;
mod text;

use crate::calls::{function_name, library_of};
use crate::source::Source;
use crate::spelling;
use crate::stream::{Exporter, Sink};
use hsatrace_capture::catalog::KernelId;
use hsatrace_capture::event::{Counts, Event, Outcome, Span};
use hsatrace_config::StatsDomain;
use hsatrace_hsa::api::Library;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

/// Work that ends before it starts is a call, but has no duration.
#[derive(Clone, Copy, Default)]
struct Figures {
    calls: u64,
    measured: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    squares: u128,
}

impl Figures {
    #[inline]
    fn add(&mut self, span: Span) {
        let (ns, measured) = (span.duration_ns(), u64::from(!span.is_inverted()));
        let squares = u128::from(ns).pow(2);
        self.merge(&Self { calls: 1, measured, total_ns: ns, min_ns: ns, max_ns: ns, squares });
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        if self.measured == 0 || (other.measured > 0 && other.min_ns < self.min_ns) {
            self.min_ns = other.min_ns;
        }
        self.calls += other.calls;
        self.measured += other.measured;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.squares = self.squares.saturating_add(other.squares);
    }

    fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        all.into_iter().for_each(|figures| sum.merge(figures));
        sum
    }

    fn mean_ns(&self) -> f64 {
        self.total_ns as f64 / self.measured.max(1) as f64
    }

    /// Of a sample, so over n - 1. The difference is taken in integers, where it is exact.
    fn deviation_ns(&self) -> f64 {
        let count = u128::from(self.measured.max(1));
        let spread = count.saturating_mul(self.squares);
        let spread = spread.saturating_sub(u128::from(self.total_ns).pow(2));
        (spread as f64 / (count * (count - 1)).max(1) as f64).sqrt()
    }

    fn percent_of(&self, all: &Self) -> f64 {
        100.0 * self.total_ns as f64 / all.total_ns.max(1) as f64
    }
}

/// What is counted apart while reading. Whatever has one name is merged afterwards.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Kernel(KernelId),
    Function(u16),
    Named(StatsDomain, &'static str),
}

#[derive(Default)]
struct Tally {
    keyed: FxHashMap<Key, Figures>,
    markers: FxHashMap<Box<str>, Figures>,
}

impl Sink for Tally {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let (key, span) = match event {
            Event::Dispatch(it) if let Outcome::Timed(span) = it.outcome => {
                (Key::Kernel(it.kernel), span)
            }
            Event::Copy(it) if let Outcome::Timed(span) = it.outcome => {
                (Key::Named(StatsDomain::Copy, spelling::direction(it.direction)), span)
            }
            Event::Memory(it) => {
                let is_scratch = spelling::is_scratch(it.operation);
                let domain =
                    if is_scratch { StatsDomain::Scratch } else { StatsDomain::Allocation };
                (Key::Named(domain, spelling::memory_operation(it.operation)), it.span)
            }
            Event::Call(it) if let Some(end_ns) = it.end_ns => {
                (Key::Function(it.function), Span { start_ns: it.start_ns, end_ns })
            }
            Event::Marker(it) if let Some(end_ns) = it.end_ns => {
                let span = Span { start_ns: it.start_ns, end_ns };
                match self.markers.get_mut(it.text) {
                    Some(figures) => figures.add(span),
                    None => self.markers.entry(it.text.into()).or_default().add(span),
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.keyed.entry(key).or_default().add(span);
        Ok(())
    }
}

struct Row {
    domain: StatsDomain,
    name: String,
    figures: Figures,
}

pub struct Stats<'a> {
    source: &'a Source<'a>,
    tallies: [Tally; 2],
}

impl<'a> Stats<'a> {
    /// `None` unless the settings ask for statistics.
    pub fn new(source: &'a Source) -> Option<Self> {
        source.settings.wants_statistics().then(|| Self { source, tallies: Default::default() })
    }

    /// In order of falling total time.
    fn rows(&self) -> Vec<Row> {
        let keyed = self.tallies.iter().flat_map(|tally| &tally.keyed).map(|(key, figures)| {
            let key = match *key {
                Key::Kernel(id) => (StatsDomain::Kernel, self.source.kernel_name(id).into()),
                Key::Named(domain, name) => (domain, name.into()),
                Key::Function(id) => match library_of(id) {
                    Library::Hsa => (StatsDomain::Hsa, function_name(id).into()),
                    Library::Hip => (StatsDomain::Hip, function_name(id).into()),
                    Library::Rccl => (StatsDomain::Rccl, function_name(id).into()),
                },
            };
            (key, figures)
        });
        let markers = self.tallies.iter().flat_map(|tally| &tally.markers);
        let markers = markers.map(|(text, it)| ((StatsDomain::Marker, text.to_string()), it));
        let mut merged = BTreeMap::<_, Figures>::new();
        keyed.chain(markers).for_each(|(key, it)| merged.entry(key).or_default().merge(it));
        let rows =
            merged.into_iter().map(|((domain, name), figures)| Row { domain, name, figures });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| Reverse(row.figures.total_ns));
        rows
    }
}

impl Exporter for Stats<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        let [work, calls] = &mut self.tallies;
        (work, calls)
    }

    fn finish(&mut self, _: &Counts) -> io::Result<Vec<PathBuf>> {
        let (rows, prefix) = (self.rows(), &self.source.prefix);
        let mut files =
            if self.source.settings.stats { files::write(prefix, &rows)? } else { Vec::new() };
        files.extend(text::write(prefix, self.source.settings, &rows)?);
        Ok(files)
    }
}
