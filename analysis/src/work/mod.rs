//! The reading of a capture's kernels, copies and barriers.

mod barriers;
mod kernels;
mod order;
pub mod sweep;

use crate::distribution::Distribution;
use crate::model::{Class, CopyKey, KernelKey, Resources, Route};
use crate::names::Names;
use crate::process::Scope;
use crate::sampler::Sampler;
use crate::steps::StepWork;
use crate::totals::Table;
use barriers::Barriers;
use hsatrace_capture::Select;
use hsatrace_capture::catalog::{AgentId, AgentKind, NameId, QueueId};
use hsatrace_capture::event::*;
use kernels::Kernels;
use order::Order;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;
use sweep::Sweep;

/// Where the classes of the copy table begin.
pub const SIZE_CLASSES: [u64; 5] = [0, 4 << 10, 64 << 10, 1 << 20, 16 << 20];
const SAMPLED_GAPS: usize = 1 << 17;
const ORDER_WINDOW: usize = 1 << 16;
/// Enough to tell which rank is late. Later ones are not compared.
const MOST_COLLECTIVES: usize = 1 << 14;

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

/// A communication kernel, and the name of the last compute kernel before it.
pub type Collective = (Work, Option<u32>);

pub struct Gpu {
    pub sweep: Sweep,
    pub collectives: Vec<Collective>,
    pub all_collectives: u64,
    latest_compute: Option<u32>,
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
    let ids = Vec::from_iter(agents.map(|agent| agent.id));
    let new_gpu = |&id| {
        let sweep = Sweep::new(SAMPLED_GAPS / ids.len());
        (id, Gpu { sweep, collectives: Vec::new(), all_collectives: 0, latest_compute: None })
    };
    let mut kernels = Kernels::new(catalog, &scope.settings, scope.options);
    let mut reading = Reading {
        from_ns: scope.from_ns,
        copy_name: kernels.names.number("copy"),
        kernels,
        copies: FxHashMap::default(),
        latest_blit: 0,
        ranges: FxHashMap::default(),
        steps: StepWork::new(catalog, scope.options),
        barriers: Barriers::default(),
        untimed: Untimed::default(),
        order: Order::new(ORDER_WINDOW, foreseen),
        ordered: Ordered {
            gpus: ids.iter().map(new_gpu).collect(),
            slices: Sampler::new(scope.slices),
        },
    };
    let select = Select { kernels: true, barriers: true, copies: true, ..Select::default() };
    let counts = scope.capture.read(select, |event| {
        match event {
            Event::Dispatch(dispatch) => reading.dispatch(dispatch),
            Event::Copy(copy) => reading.copy(copy),
            Event::Barrier(barrier) => reading.barriers.add(barrier),
            _ => {}
        }
        Ok(())
    })?;

    let Reading { kernels, copies, ranges, steps, barriers, untimed, order, mut ordered, .. } =
        reading;
    let stragglers = order.finish(|work| ordered.add(work));
    ordered.gpus.retain(|(_, gpu)| gpu.sweep.start_ns != u64::MAX);
    ordered.gpus.iter_mut().for_each(|(_, gpu)| gpu.sweep.end_burst());
    let (kernels, names) = kernels.finish();
    let devices = Devices {
        counts,
        kernels,
        copies: copies.into_iter().collect(),
        ranges,
        steps,
        gpus: ordered.gpus.into_iter().collect(),
        slices: ordered.slices,
        names,
        untimed,
        signal_queues: barriers.completed_by,
        unordered: stragglers.dropped,
    };
    Ok((devices, stragglers.kept))
}

/// What needs the work in order of its start.
struct Ordered {
    gpus: Vec<(AgentId, Gpu)>,
    slices: Sampler<Work>,
}

impl Ordered {
    #[inline]
    fn add(&mut self, work: &Work) {
        let Some((_, gpu)) = self.gpus.iter_mut().find(|gpu| gpu.0 == work.agent) else { return };
        gpu.sweep.add(work);
        self.slices.add(work.span, *work);
        match work.class {
            Class::Compute => gpu.latest_compute = Some(work.name),
            Class::Communication => {
                gpu.all_collectives += 1;
                if gpu.collectives.len() < MOST_COLLECTIVES {
                    gpu.collectives.push((*work, gpu.latest_compute));
                }
            }
            Class::Copy => {}
        }
    }
}

struct Reading<'a> {
    from_ns: u64,
    kernels: Kernels<'a>,
    copy_name: u32,
    copies: FxHashMap<CopyKey, (Distribution, u64)>,
    /// The call of the latest kernel that copied or filled for HIP.
    latest_blit: u64,
    ranges: FxHashMap<NameId, u64>,
    steps: StepWork,
    barriers: Barriers,
    untimed: Untimed,
    order: Order,
    ordered: Ordered,
}

impl Reading<'_> {
    #[inline]
    fn dispatch(&mut self, dispatch: &Dispatch) {
        let Dispatch { origin, context, outcome, agent, .. } = dispatch;
        let waits_on = self.barriers.before(dispatch);
        if *outcome == Outcome::Unfinished {
            let this = (origin.submit_ns, self.kernels.identify(dispatch.kernel).name);
            self.untimed.oldest_kernel = self.untimed.oldest_kernel.into_iter().chain([this]).min();
        }
        let Some(span) = self.span_of(*outcome, origin) else { return };
        let kernels::Identity { name, mut class } = self.kernels.add(dispatch, span);
        match context.task {
            Task::Collective(_) if class == Class::Compute => class = Class::Communication,
            Task::Copy { bytes } | Task::Fill { bytes } => {
                class = Class::Copy;
                let is_fill = matches!(context.task, Task::Fill { .. });
                // Each kernel of a call carries the call's whole size.
                let is_first = self.latest_blit != origin.correlation;
                self.latest_blit = origin.correlation;
                let row = self.copy_row(if is_fill { Route::Fill } else { Route::ByKernel }, bytes);
                row.0.add_span(span);
                row.1 = row.1.saturating_add(if is_first { bytes } else { 0 });
            }
            _ => {}
        }
        self.place(span, origin, context, (*agent, name, class, waits_on));
    }

    fn copy(&mut self, copy: &MemoryCopy) {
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
        let is_gpu = |id: &AgentId| self.ordered.gpus.iter().any(|gpu| gpu.0 == *id);
        let gpu = [copy.agent, copy.destination_agent, copy.source_agent].into_iter().find(is_gpu);
        let what = (gpu.unwrap_or(copy.agent), self.copy_name, Class::Copy, 0);
        self.place(span, &copy.origin, &copy.context, what);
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

    #[inline]
    fn place(
        &mut self,
        mut span: Span,
        origin: &Origin,
        context: &Context,
        (agent, name, class, waits_on): (AgentId, u32, Class, u64),
    ) {
        if span.is_inverted() {
            return;
        }
        for (depth, range) in context.ranges.iter().enumerate() {
            // A range within one of its own name adds nothing.
            if context.ranges[..depth].iter().all(|outer| outer.name != range.name) {
                let total = self.ranges.entry(range.name).or_default();
                *total = total.saturating_add(span.duration_ns());
            }
        }
        self.steps.add(span, origin, context);
        span.start_ns = span.start_ns.max(self.from_ns);
        let &Origin { submit_ns, thread, .. } = origin;
        let range = context.ranges.last().map_or(NameId(0), |range| range.name);
        let work = Work { span, submit_ns, waits_on, thread, name, range, agent, class };
        self.order.add(work, |work| self.ordered.add(work));
    }
}
