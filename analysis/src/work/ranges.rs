//! Credits work to the ranges in which it was submitted.

use crate::steps::{Load, StepWork};
use hsatrace_capture::catalog::NameId;
use hsatrace_capture::event::{Context, Origin, Ranges, Span, Task};
use rustc_hash::FxHashMap;

pub struct Credits {
    by_name: FxHashMap<NameId, u64>,
    steps: StepWork,
    /// Work comes in runs within the same ranges, and a run is credited as one.
    run: (Ranges, Load),
}

impl Credits {
    pub fn new(steps: StepWork) -> Self {
        Self { by_name: FxHashMap::default(), steps, run: Default::default() }
    }

    #[inline]
    pub fn add(&mut self, span: Span, origin: &Origin, context: &Context) {
        if !context.ranges.is_empty() {
            if *context.ranges != *self.run.0 {
                self.end_run(context.ranges.clone());
            }
            self.run.1.add(Load::of(span));
        }
        if let Task::Graph(node) = context.task {
            self.steps.add_to_replay(Load::of(span), origin, node);
        }
    }

    #[inline(never)]
    fn end_run(&mut self, next: Ranges) {
        let (ranges, load) = std::mem::replace(&mut self.run, (next, Load::default()));
        for (depth, range) in ranges.iter().enumerate() {
            // A range within one of its own name adds nothing.
            if ranges[..depth].iter().all(|outer| outer.name != range.name) {
                let total = self.by_name.entry(range.name).or_default();
                *total = total.saturating_add(load.gpu_ns);
            }
        }
        self.steps.add_to_ranges(load, &ranges);
    }

    pub fn finish(mut self) -> (FxHashMap<NameId, u64>, StepWork) {
        self.end_run(Ranges::default());
        (self.by_name, self.steps)
    }
}
