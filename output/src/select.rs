//! Exports only a part of a capture.

use crate::calls::function_name;
use crate::{names, spelling};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::{AgentId, AgentKind, KernelId, NameId};
use hsatrace_capture::event::{Context, Event, MarkerKind, Origin, Outcome};
use hsatrace_config::{KernelPattern, Ranks};
use hsatrace_hsa::api::ID_LIMIT;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::time::Duration;

/// A record is exported if it meets every condition that is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// It overlaps this time, which counts from the start of the job.
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    /// It began within a marker range of one of these names.
    pub ranges: Vec<KernelPattern>,
    /// For work and memory: one of these GPUs took part.
    pub gpus: Option<Ranks>,
    pub names: Vec<KernelPattern>,
    /// For what has an end.
    pub least_duration: Duration,
}

/// When an event began and ended, and who began it.
pub struct Extent {
    /// The submission, for work without times.
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    thread: u32,
    /// When it left that thread.
    issued_ns: u64,
}

impl From<Event<'_>> for Extent {
    #[inline]
    fn from(event: Event) -> Self {
        let on_host =
            |thread, start_ns, end_ns| Self { start_ns, end_ns, thread, issued_ns: start_ns };
        let work = |Origin { thread, submit_ns, .. }, outcome| {
            let (start_ns, end_ns) = match outcome {
                Outcome::Timed(span) => (span.start_ns, Some(span.end_ns)),
                Outcome::Unfinished => (submit_ns, None),
                Outcome::Untimed | Outcome::Failed(_) => (submit_ns, Some(submit_ns)),
            };
            Self { start_ns, end_ns, thread, issued_ns: submit_ns }
        };
        match event {
            Event::Dispatch(it) => work(it.origin, it.outcome),
            Event::Barrier(it) => work(it.origin, it.outcome),
            Event::Copy(it) => work(it.origin, it.outcome),
            Event::Call(it) => on_host(it.thread, it.start_ns, it.end_ns),
            Event::Marker(it) => on_host(it.thread, it.start_ns, it.end_ns),
            Event::Memory(it) => on_host(it.thread, it.span.start_ns, Some(it.span.end_ns)),
        }
    }
}

/// A selection, worked out for one capture. The default lets everything through.
#[derive(Default)]
pub struct Filter {
    pub(crate) is_active: bool,
    window: Option<[i128; 2]>,
    ranges: Option<Ranges>,
    gpus: Option<FxHashSet<AgentId>>,
    names: Option<Names>,
    least_ns: u64,
}

impl Selection {
    /// `zero_ns` is the start of the job on this capture's clock.
    pub fn apply(&self, capture: &mut Capture, zero_ns: i128) -> io::Result<Filter> {
        let ranges = (!self.ranges.is_empty()).then(|| Ranges::find(capture, &self.ranges));
        let at = |time: Duration| zero_ns + time.as_nanos() as i128;
        let window = (self.from.or(self.to))
            .map(|_| [self.from.map_or(0, at), self.to.map_or(u64::MAX.into(), at)]);
        if let Some(window) = window {
            capture.narrow(window.map(|ns| ns.clamp(0, u64::MAX.into()) as u64));
        }
        let gpus = self.gpus.as_ref().map(|wanted| {
            let agents = capture.catalog().agents.values();
            let gpus = agents.filter(|it| it.kind == AgentKind::Gpu && wanted.contains(it.index));
            gpus.map(|agent| agent.id).collect()
        });
        Ok(Filter {
            is_active: *self != Self::default(),
            window,
            ranges: ranges.transpose()?,
            gpus,
            names: (!self.names.is_empty()).then(|| Names::new(capture, &self.names)),
            least_ns: self.least_duration.as_nanos() as u64,
        })
    }
}

impl Filter {
    /// Whether a call can be left out for another reason than its time.
    pub(crate) fn may_drop_calls(&self) -> bool {
        self.names.is_some() || self.least_ns > 0
    }

    /// Where the window begins on the capture's clock, or 0.
    pub(crate) fn first_ns(&self) -> u64 {
        self.window.map_or(0, |[from, _]| from.clamp(0, u64::MAX.into()) as u64)
    }

    #[inline]
    pub fn admits(&self, event: Event) -> bool {
        !self.is_active || self.check(event)
    }

    fn check(&self, event: Event) -> bool {
        let extent @ Extent { start_ns, end_ns, .. } = &event.into();
        let overlaps = |[from, to]: [i128; 2]| {
            i128::from(*start_ns) <= to && end_ns.is_none_or(|end| i128::from(end) >= from)
        };
        let is_on = |gpus: &FxHashSet<AgentId>| match event {
            Event::Dispatch(it) => gpus.contains(&it.agent),
            Event::Barrier(it) => gpus.contains(&it.agent),
            Event::Copy(it) => {
                [it.agent, it.source_agent, it.destination_agent].iter().any(|it| gpus.contains(it))
            }
            Event::Memory(it) => it.agent.is_none_or(|agent| gpus.contains(&agent)),
            Event::Call(_) | Event::Marker(_) => true,
        };
        self.window.is_none_or(overlaps)
            && end_ns.is_none_or(|end| end.saturating_sub(*start_ns) >= self.least_ns)
            && self.gpus.as_ref().is_none_or(is_on)
            && self.ranges.as_ref().is_none_or(|ranges| ranges.hold(event, extent))
            && self.names.as_ref().is_none_or(|names| names.has(event))
    }
}

struct Names {
    patterns: Vec<KernelPattern>,
    kernels: FxHashSet<KernelId>,
    functions: FxHashSet<u16>,
}

impl Names {
    fn new(capture: &Capture, patterns: &[KernelPattern]) -> Self {
        let matches = |name: &str| KernelPattern::any_matches(patterns, name);
        let kernels = capture.catalog().kernels.values();
        let kernels = kernels.filter(|it| matches(&names::demangle(&it.symbol))).map(|it| it.id);
        Self {
            patterns: patterns.into(),
            kernels: names::with_deep_stack(|| kernels.collect()),
            functions: (0..ID_LIMIT as u16).filter(|&id| matches(&function_name(id))).collect(),
        }
    }

    fn has(&self, event: Event) -> bool {
        let name = match event {
            Event::Dispatch(it) => return self.kernels.contains(&it.kernel),
            Event::Call(it) => return self.functions.contains(&it.function),
            Event::Barrier(it) => spelling::barrier(it.kind),
            Event::Copy(it) => spelling::direction(it.direction),
            Event::Memory(it) => spelling::memory_operation(it.operation),
            Event::Marker(it) => it.text,
        };
        KernelPattern::any_matches_whole(&self.patterns, name)
    }
}

struct Ranges {
    names: FxHashSet<NameId>,
    /// Disjoint and in order. A range from a start to a stop holds for every thread, under `None`.
    times: FxHashMap<Option<u32>, Vec<[u64; 2]>>,
}

impl Ranges {
    fn find(capture: &Capture, patterns: &[KernelPattern]) -> io::Result<Self> {
        let matches = |text: &str| KernelPattern::any_matches_whole(patterns, text);
        let mut times = FxHashMap::<_, Vec<_>>::default();
        capture.read_calls(|event| {
            if let Event::Marker(range) = event
                && range.kind.is_range()
                && matches(range.text)
            {
                let thread = (range.kind == MarkerKind::Nested).then_some(range.thread);
                let span = [range.start_ns, range.end_ns.unwrap_or(u64::MAX)];
                times.entry(thread).or_default().push(span);
            }
            Ok(())
        })?;
        for spans in times.values_mut() {
            spans.sort_unstable();
            spans.dedup_by(|later, earlier| {
                let overlaps = later[0] <= earlier[1];
                earlier[1] = if overlaps { earlier[1].max(later[1]) } else { earlier[1] };
                overlaps
            });
        }
        let names = capture.catalog().names.iter().filter(|(_, text)| matches(text));
        Ok(Self { names: names.map(|(&id, _)| id).collect(), times })
    }

    fn hold(&self, event: Event, extent: &Extent) -> bool {
        let was_open = |it: &Context| it.ranges.iter().any(|it| self.names.contains(&it.name));
        let covers = |spans: &Vec<[u64; 2]>| {
            let next = spans.partition_point(|span| span[1] < extent.issued_ns);
            spans.get(next).is_some_and(|span| span[0] <= extent.issued_ns)
        };
        match event {
            Event::Dispatch(it) if was_open(&it.context) => true,
            Event::Copy(it) if was_open(&it.context) => true,
            _ => [Some(extent.thread), None].iter().filter_map(|it| self.times.get(it)).any(covers),
        }
    }
}
