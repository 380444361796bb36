//! Projects ranges onto the GPU: each from the start of its first work on a stream to the end of its last.

use hsatrace_capture::catalog::{AgentId, StreamId};
use hsatrace_capture::event::{Context, Range, Span};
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
    work: u64,
}

impl Projection {
    /// Returns those that are taken to be complete.
    pub fn add(&mut self, agent: AgentId, context: &Context, span: Span) -> Vec<Projected> {
        let (stream, end_ns) = (context.stream, span.end_ns.max(span.start_ns));
        self.work += 1;
        for (depth, &range) in context.ranges.iter().enumerate() {
            let new = Projected { agent, stream, range, depth, span, work: 0, latest_work: 0 };
            let it = self.waiting.entry((agent, stream, range.id)).or_insert(new);
            it.span.start_ns = it.span.start_ns.min(span.start_ns);
            it.span.end_ns = it.span.end_ns.max(end_ns);
            (it.work, it.latest_work) = (it.work + 1, self.work);
        }
        if self.waiting.len() < 2 * MOST_WAITING {
            return Vec::new();
        }
        let mut ages = Vec::from_iter(self.waiting.values().map(|it| it.latest_work));
        let middle = *ages.select_nth_unstable(MOST_WAITING).1;
        self.take_until(middle)
    }

    pub fn finish(&mut self) -> Vec<Projected> {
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
