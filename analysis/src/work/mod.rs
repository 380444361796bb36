//! The reading of a capture's kernels, copies and barriers.

mod barriers;
mod conveyor;
mod kernels;
mod order;
mod ranges;
pub mod sweep;
mod tally;

pub use tally::{Collective, Gpu};

use crate::distribution::Distribution;
use crate::model::{Class, CopyKey, KernelKey, Resources, Route};
use crate::names::Names;
use crate::sampler::Sampler;
use crate::scope::{Scope, side_by_side};
use crate::steps::StepWork;
use crate::totals::Table;
use barriers::Barriers;
use conveyor::Loader;
use hsatrace_capture::Select;
use hsatrace_capture::catalog::{AgentId, AgentKind, NameId, QueueId};
use hsatrace_capture::event::*;
use kernels::Kernels;
use ranges::Credits;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;
use tally::{Entry, Tally};

/// Where the classes of the copy table begin.
pub const SIZE_CLASSES: [u64; 5] = [0, 4 << 10, 64 << 10, 1 << 20, 16 << 20];

/// A kernel or copy with times.
#[derive(Clone, Copy)]
pub struct Work {
    pub span: Span,
    pub submit_ns: u64,
    /// The signal of a barrier just before it, or 0.
    pub waits_on: u64,
    pub thread: u32,
    pub name: u32,
    /// The innermost range, or 0.
    pub range: NameId,
    pub agent: AgentId,
    pub class: Class,
}

/// Work without times.
#[derive(Default)]
pub struct Untimed {
    /// When the first was submitted. After that, a GPU that seems idle may not be.
    pub since_ns: Option<u64>,
    pub failed: BTreeMap<i64, u64>,
    /// The first kernel that has not finished: its time of submission and its name.
    pub oldest_kernel: Option<(u64, u32)>,
    pub unfinished: u64,
    pub unfinished_since_ns: Option<u64>,
}

pub struct Devices {
    pub counts: Counts,
    pub kernels: Table<KernelKey, Resources>,
    pub copies: Table<CopyKey, u64>,
    /// The time of the work in each range.
    pub ranges: FxHashMap<NameId, u64>,
    pub steps: StepWork,
    pub gpus: BTreeMap<AgentId, Gpu>,
    pub slices: Sampler<Work>,
    pub names: Names,
    pub untimed: Untimed,
    pub signal_queues: FxHashMap<u64, QueueId>,
    /// Work that came too far out of order to count in its GPU's time.
    pub unordered: u64,
}

pub fn read(scope: &Scope) -> io::Result<Devices> {
    match read_with(scope, Vec::new())? {
        (devices, stragglers) if stragglers.is_empty() => Ok(devices),
        (devices, stragglers) => {
            drop(devices);
            Ok(read_with(scope, stragglers)?.0)
        }
    }
}

fn read_with(scope: &Scope, foreseen: Vec<Work>) -> io::Result<(Devices, Vec<Work>)> {
    let catalog = scope.capture.catalog();
    let agents = catalog.agents.values().filter(|agent| agent.kind == AgentKind::Gpu);
    let gpus = &Vec::from_iter(agents.map(|agent| agent.id));
    let mut kernels = Kernels::new(catalog, &scope.settings, scope.options);
    let (loader, entries) = conveyor::new();
    let mut reading = Reading {
        from_ns: scope.from_ns,
        gpus,
        copy_name: kernels.names.number("copy"),
        kernels,
        copies: FxHashMap::default(),
        latest_blit: 0,
        credits: Credits::new(StepWork::new(catalog, scope.options)),
        barriers: Barriers::default(),
        untimed: Untimed::default(),
    };
    let tally = || Tally::of(entries, scope, gpus, foreseen);
    let ((tally, stragglers), counts) = side_by_side(tally, || reading.read(scope, loader))?;

    let (kernels, names) = reading.kernels.finish(tally.kernel_times);
    let (ranges, steps) = reading.credits.finish();
    let devices = Devices {
        counts,
        kernels,
        copies: reading.copies.into_iter().collect(),
        ranges,
        steps,
        gpus: tally.gpus.into_iter().collect(),
        slices: tally.slices,
        names,
        untimed: reading.untimed,
        signal_queues: reading.barriers.completed_by,
        unordered: stragglers.dropped,
    };
    Ok((devices, stragglers.kept))
}

struct Reading<'a> {
    from_ns: u64,
    gpus: &'a [AgentId],
    kernels: Kernels<'a>,
    copy_name: u32,
    copies: FxHashMap<CopyKey, (Distribution, u64)>,
    /// The call of the latest kernel that copied or filled for HIP.
    latest_blit: u64,
    credits: Credits,
    barriers: Barriers,
    untimed: Untimed,
}

impl Reading<'_> {
    fn read(&mut self, scope: &Scope, mut tally: Loader<Entry>) -> io::Result<Counts> {
        let select = Select { kernels: true, barriers: true, copies: true, ..Select::default() };
        let counts = scope.capture.read(
            select,
            #[inline(always)]
            |event| {
                match event {
                    Event::Dispatch(dispatch) => self.dispatch(dispatch, &mut tally),
                    Event::Copy(copy) => self.copy(copy, &mut tally),
                    Event::Barrier(barrier) => self.barriers.add(barrier),
                    _ => {}
                }
                Ok(())
            },
        )?;
        tally.send();
        Ok(counts)
    }

    #[inline(always)]
    fn dispatch(&mut self, dispatch: &Dispatch, tally: &mut Loader<Entry>) {
        let Dispatch { origin, context, outcome, agent, .. } = dispatch;
        let waits_on = self.barriers.before(dispatch);
        if *outcome == Outcome::Unfinished {
            let this = (origin.submit_ns, self.kernels.identify(dispatch.kernel).name);
            self.untimed.oldest_kernel = self.untimed.oldest_kernel.into_iter().chain([this]).min();
        }
        let Some(span) = self.span_of(*outcome, origin) else { return };
        let (row, kernels::Identity { name, class }) = self.kernels.classify(dispatch);
        if let Task::Copy { bytes } | Task::Fill { bytes } = context.task {
            let is_fill = matches!(context.task, Task::Fill { .. });
            // Each kernel of a call carries the call's whole size.
            let is_first = self.latest_blit != origin.correlation;
            self.latest_blit = origin.correlation;
            let row = self.copy_row(if is_fill { Route::Fill } else { Route::ByKernel }, bytes);
            row.0.add_span(span);
            row.1 = row.1.saturating_add(if is_first { bytes } else { 0 });
        }
        let work = Work { waits_on, class, ..self.credit(span, origin, context, *agent, name) };
        tally.put(Entry { work, queue: dispatch.queue, row: Some(row) });
    }

    fn copy(&mut self, copy: &MemoryCopy, tally: &mut Loader<Entry>) {
        let Some(span) = self.span_of(copy.outcome, &copy.origin) else { return };
        let route = match copy.direction {
            _ if copy.kind == CopyKind::Fill => Route::Fill,
            Direction::HostToDevice => Route::HostToDevice,
            Direction::DeviceToHost => Route::DeviceToHost,
            Direction::DeviceToDevice => Route::DeviceToDevice,
            Direction::HostToHost => Route::HostToHost,
        };
        let row = self.copy_row(route, copy.bytes);
        row.0.add_span(span);
        row.1 = row.1.saturating_add(copy.bytes);
        let is_gpu = |id: &AgentId| self.gpus.contains(id);
        let gpu = [copy.agent, copy.destination_agent, copy.source_agent].into_iter().find(is_gpu);
        let work = self.credit(
            span,
            &copy.origin,
            &copy.context,
            gpu.unwrap_or(copy.agent),
            self.copy_name,
        );
        tally.put(Entry { work, queue: QueueId(0), row: None });
    }

    fn copy_row(&mut self, direction: Route, bytes: u64) -> &mut (Distribution, u64) {
        let from_bytes = SIZE_CLASSES[SIZE_CLASSES.partition_point(|&from| from <= bytes) - 1];
        self.copies.entry(CopyKey { direction, from_bytes }).or_default()
    }

    /// `None` if the work has no times, or is not asked for.
    #[inline]
    fn span_of(&mut self, outcome: Outcome, origin: &Origin) -> Option<Span> {
        let note = |since: &mut Option<u64>| {
            *since = Some(since.unwrap_or(u64::MAX).min(origin.submit_ns));
        };
        match outcome {
            Outcome::Timed(span) => return Some(span).filter(|span| span.end_ns > self.from_ns),
            Outcome::Failed(error) => *self.untimed.failed.entry(error).or_default() += 1,
            Outcome::Untimed => note(&mut self.untimed.since_ns),
            Outcome::Unfinished => {
                self.untimed.unfinished += 1;
                note(&mut self.untimed.since_ns);
                note(&mut self.untimed.unfinished_since_ns);
            }
        }
        None
    }

    /// Returns the work as it is for a copy.
    #[inline(always)]
    fn credit(
        &mut self,
        span: Span,
        origin: &Origin,
        context: &Context,
        agent: AgentId,
        name: u32,
    ) -> Work {
        if !span.is_inverted() {
            self.credits.add(span, origin, context);
        }
        let &Origin { submit_ns, thread, .. } = origin;
        let range = context.ranges.last().map_or(NameId(0), |range| range.name);
        Work { span, submit_ns, waits_on: 0, thread, name, range, agent, class: Class::Copy }
    }
}
