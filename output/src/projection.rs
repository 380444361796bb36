//! Projects ranges onto the GPU: each from the start of its first work on a stream to the end of its last.

use hsatrace_capture::catalog::{AgentId, StreamId};
use hsatrace_capture::event::{Context, Range, Ranges, Span};
use rustc_hash::FxHashMap;

/// Nothing tells when a range's last work has come, so it waits until this many others have had some.
const MOST_WAITING: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Projected {
    pub agent: AgentId,
    pub stream: Option<StreamId>,
    pub range: Range,
    /// How many ranges enclose it.
    pub depth: usize,
    pub span: Span,
    /// Kernels and copies.
    pub work: u64,
    latest_work: u64,
}

#[derive(Default)]
pub struct Projection {
    waiting: FxHashMap<(AgentId, Option<StreamId>, u64), Projected>,
    streak: Option<Streak>,
    work: u64,
}

/// The latest work, all of one stream and within the same ranges.
struct Streak {
    place: (AgentId, Option<StreamId>),
    ranges: Ranges,
    span: Span,
    work: u64,
}

fn hull(a: Span, b: Span) -> Span {
    Span { start_ns: a.start_ns.min(b.start_ns), end_ns: a.end_ns.max(b.end_ns) }
}

impl Projection {
    /// Returns those that are taken to be complete.
    #[inline]
    pub fn add(&mut self, agent: AgentId, context: &Context, span: Span) -> Vec<Projected> {
        let (place, end_ns) = ((agent, context.stream), span.end_ns.max(span.start_ns));
        let span = Span { end_ns, ..span };
        if let Some(it) = &mut self.streak
            && it.place == place
            && it.ranges == context.ranges
        {
            (it.span, it.work) = (hull(it.span, span), it.work + 1);
            return Vec::new();
        }
        self.end_streak();
        self.streak = Some(Streak { place, ranges: context.ranges.clone(), span, work: 1 });
        if self.waiting.len() < 2 * MOST_WAITING {
            return Vec::new();
        }
        let mut ages = Vec::from_iter(self.waiting.values().map(|it| it.latest_work));
        let middle = *ages.select_nth_unstable(MOST_WAITING).1;
        self.take_until(middle)
    }

    fn end_streak(&mut self) {
        let Some(Streak { place: (agent, stream), ranges, span, work }) = self.streak.take() else {
            return;
        };
        self.work += work;
        for (depth, &range) in ranges.iter().enumerate() {
            let new = Projected { agent, stream, range, depth, span, work: 0, latest_work: 0 };
            let it = self.waiting.entry((agent, stream, range.id)).or_insert(new);
            (it.span, it.work, it.latest_work) = (hull(it.span, span), it.work + work, self.work);
        }
    }

    pub fn finish(&mut self) -> Vec<Projected> {
        self.end_streak();
        self.take_until(u64::MAX)
    }

    /// In order of their starts.
    fn take_until(&mut self, work: u64) -> Vec<Projected> {
        let taken = self.waiting.extract_if(|_, it| it.latest_work < work);
        let mut taken = Vec::from_iter(taken.map(|(_, it)| it));
        taken.sort_unstable_by_key(|it| (it.span.start_ns, it.range.id, it.agent, it.stream));
        taken
    }
}
