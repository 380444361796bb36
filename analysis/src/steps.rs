//! Finds a program's steps among its ranges, or else its graph replays.
//!
//! A step lasts until both its range and the work submitted in it have ended. It begins with its
//! range, or when the step before it ends if the host ran ahead of the GPU.

use crate::Options;
use crate::model::{Statistics, Step, Steps};
use crate::names::{Names, slot};
use hsatrace_capture::catalog::{Catalog, GraphId, NameId};
use hsatrace_capture::event::{GraphNode, Marker, Origin, Range, Span};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wildmatch::WildMatch;

pub const MOST_STEPS: usize = 1 << 16;
/// Of all kinds together.
const MOST_CANDIDATES: usize = 1 << 18;
const MOST_FAMILIES: usize = 1024;
const DEEPEST_STEP: usize = 2;
const LEAST_STEPS: usize = 3;
const STEP_WORDS: [&str; 3] = ["step", "iter", "batch"];

/// `step #` for `step 12`.
pub fn without_numbers(text: &str) -> impl Iterator<Item = char> {
    let mut was_digit = false;
    text.chars().filter_map(move |letter| {
        let follows_digit = std::mem::replace(&mut was_digit, letter.is_ascii_digit());
        if was_digit { (!follows_digit).then_some('#') } else { Some(letter) }
    })
}

/// Ranges whose texts differ only in their numbers, or all those that the user's pattern matches.
struct Families {
    pattern: Option<(String, WildMatch)>,
    names: Names,
    text: String,
}

impl Families {
    fn new(options: &Options) -> Self {
        let pattern = options.step.as_ref().map(|text| (text.clone(), WildMatch::new(text)));
        Self { pattern, names: Names::default(), text: String::new() }
    }

    fn reaches(&self, depth: usize) -> bool {
        self.pattern.is_some() || depth <= DEEPEST_STEP
    }

    fn of(&mut self, text: &str) -> Option<usize> {
        self.text.clear();
        self.text.extend(without_numbers(text));
        let name = match &self.pattern {
            Some((name, glob)) if glob.matches(text) || *name == self.text => name,
            Some(_) => return None,
            None => &self.text,
        };
        self.names.number_below(MOST_FAMILIES, name).map(|number| number as usize)
    }
}

#[derive(Clone, Copy)]
struct Pass {
    id: u64,
    thread: u32,
    host: Span,
}

/// The host's side.
pub struct StepRanges {
    families: Families,
    passes: Vec<Vec<Pass>>,
    count: usize,
}

impl StepRanges {
    pub fn new(options: &Options) -> Self {
        Self { families: Families::new(options), passes: Vec::new(), count: 0 }
    }

    pub fn add(&mut self, marker: &Marker, host: Span) {
        if self.count < MOST_CANDIDATES
            && self.families.reaches(marker.depth as usize)
            && let Some(family) = self.families.of(marker.text)
            && slot(&mut self.passes, family).len() < MOST_STEPS
        {
            self.passes[family].push(Pass { id: marker.correlation, thread: marker.thread, host });
            self.count += 1;
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    span: Span,
    pub gpu_ns: u64,
}

impl Load {
    #[inline]
    pub fn of(span: Span) -> Self {
        Self { span, gpu_ns: span.duration_ns() }
    }

    #[inline]
    pub fn add(&mut self, more: Self) {
        let start_ns = if self.span.end_ns == 0 { u64::MAX } else { self.span.start_ns };
        self.span.start_ns = start_ns.min(more.span.start_ns);
        self.span.end_ns = self.span.end_ns.max(more.span.end_ns);
        self.gpu_ns = self.gpu_ns.saturating_add(more.gpu_ns);
    }
}

/// The GPU's side.
pub struct StepWork {
    families: Families,
    family_of: FxHashMap<NameId, usize>,
    counts: Vec<usize>,
    by_pass: FxHashMap<u64, Load>,
    replays: FxHashMap<(GraphId, u32), (Origin, Load)>,
}

impl StepWork {
    pub fn new(catalog: &Catalog, options: &Options) -> Self {
        let mut families = Families::new(options);
        let names = catalog.names.iter();
        let family_of = names.filter_map(|(id, text)| Some((*id, families.of(text)?))).collect();
        let (counts, by_pass, replays) = Default::default();
        Self { families, family_of, counts, by_pass, replays }
    }

    pub fn add_to_ranges(&mut self, more: Load, ranges: &[Range]) {
        for (depth, range) in ranges.iter().enumerate() {
            if !self.families.reaches(depth) {
                break;
            } else if let Some(load) = self.by_pass.get_mut(&range.id) {
                load.add(more);
            } else if self.by_pass.len() < MOST_CANDIDATES
                && let Some(&family) = self.family_of.get(&range.name)
                && *slot(&mut self.counts, family) < MOST_STEPS
            {
                self.counts[family] += 1;
                self.by_pass.entry(range.id).or_default().add(more);
            }
        }
    }

    pub fn add_to_replay(&mut self, more: Load, origin: &Origin, node: GraphNode) {
        let (key, has_room) = ((node.graph, node.launch), self.replays.len() < MOST_STEPS);
        match self.replays.get_mut(&key) {
            Some((_, load)) => load.add(more),
            None if has_room => {
                self.replays.entry(key).or_insert((*origin, Load::default())).1.add(more)
            }
            None => {}
        }
    }
}

/// Steps with times on the process's own clock, and none left out.
pub struct Found {
    source: &'static str,
    name: String,
    pub each: Vec<Step>,
}

impl Found {
    fn new(source: &'static str, name: String, mut passes: Vec<(u32, Span, Load)>) -> Self {
        passes.sort_by_key(|(_, host, _)| host.start_ns);
        let mut ends = FxHashMap::default();
        let step = |(number, (thread, host, load)): (usize, (u32, Span, Load))| {
            let end_ns = host.end_ns.max(load.span.end_ns);
            let latest_start_ns = if load.gpu_ns == 0 { host.start_ns } else { load.span.start_ns };
            let previous_end_ns = ends.insert(thread, end_ns).unwrap_or(0);
            let start_ns = host.start_ns.max(previous_end_ns.min(latest_start_ns));
            Step {
                number,
                start_ns,
                duration_ns: end_ns.saturating_sub(start_ns),
                gpu_ns: load.gpu_ns,
            }
        };
        Self { source, name, each: (1..).zip(passes).map(step).collect() }
    }

    fn total_ns(&self) -> u64 {
        self.each.iter().fold(0, |sum, step| step.duration_ns.saturating_add(sum))
    }

    pub fn summary(mut self, process: usize, warmup: usize, place: impl Fn(u64) -> u64) -> Steps {
        self.each.retain(|step| step.number > warmup);
        self.each.iter_mut().for_each(|step| step.start_ns = place(step.start_ns));
        let time = Statistics::from_iter(self.each.iter().map(|step| step.duration_ns));
        // Tukey's far fence, but never within a fifth of the median.
        let fence_ns = time.p75_ns.saturating_add((time.p75_ns - time.p25_ns).saturating_mul(3));
        let fence_ns = fence_ns.max(time.median_ns.saturating_add(time.median_ns / 5));
        let mut slow = Vec::from_iter(self.each.iter().filter(|step| step.duration_ns > fence_ns));
        slow.sort_by_key(|step| std::cmp::Reverse(step.duration_ns));
        let outliers = slow.iter().map(|step| step.number).collect();
        let Self { source, name, each } = self;
        Steps { process, source, name, warmup, time, outliers, each }
    }
}

/// A range that is not called a step must fill half of `gpu_span_ns` to count as one.
pub fn find(ranges: &StepRanges, work: &StepWork, gpu_span_ns: u64) -> Option<Found> {
    let is_chosen = ranges.families.pattern.is_some();
    let of_ranges = (0..).zip(&ranges.passes).map(|(family, passes)| {
        let load = |pass: &Pass| work.by_pass.get(&pass.id).copied().unwrap_or_default();
        let passes = passes.iter().map(|pass| (pass.thread, pass.host, load(pass))).collect();
        Found::new("range", ranges.families.names.text(family).to_string(), passes)
    });
    let mut graphs = BTreeMap::<_, Vec<_>>::new();
    for (&(graph, _), &(origin, load)) in work.replays.iter().filter(|_| !is_chosen) {
        let submitted = Span { start_ns: origin.submit_ns, end_ns: origin.submit_ns };
        graphs.entry(graph).or_default().push((origin.thread, submitted, load));
    }
    let of_graphs =
        graphs.into_iter().map(|(id, all)| Found::new("graph", format!("graph {}", id.0), all));
    let rank = |found: &Found| {
        let name = found.name.to_lowercase();
        let is_called_one = is_chosen || STEP_WORDS.iter().any(|word| name.contains(word));
        let counts =
            is_called_one || found.source == "graph" || found.total_ns() >= gpu_span_ns / 2;
        (counts, is_called_one, found.total_ns())
    };
    let candidates =
        of_ranges.chain(of_graphs).filter(|it| is_chosen || it.each.len() >= LEAST_STEPS);
    candidates.max_by_key(rank).filter(|found| rank(found).0)
}
