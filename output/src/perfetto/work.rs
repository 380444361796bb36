//! Kernels, barriers and copies on the tracks of their devices, with the counters.

use super::canvas::Canvas;
use super::counters::{Allocated, Change};
use super::sequence::{Category, Key, Sequence, Track};
use crate::chrome::Row;
use crate::projection::{Projected, Projection};
use crate::source::{KernelText, Shape, Source, lds_block_bytes};
use crate::spelling;
use crate::stream::Sink;
use crate::text::{Memo, put};
use hsatrace_capture::catalog::{AgentId, KernelId};
use hsatrace_capture::event::{Barrier, Context, Dispatch, Event, MemoryCopy, Outcome, Task};
use rustc_hash::FxHashMap;
use std::io;

pub struct WorkTracks<'a> {
    source: &'a Source<'a>,
    kernels: FxHashMap<KernelId, KernelText<(AgentId, Shape)>>,
    allocated: Allocated,
    /// Each agent's total before this part begins.
    carried: FxHashMap<AgentId, u64>,
    projection: Projection,
    pub canvas: Canvas<'a>,
}

impl<'a> WorkTracks<'a> {
    pub fn new(source: &'a Source, sequence: Sequence<'a>, process: Track) -> Self {
        let (kernels, projection, carried) = Default::default();
        let canvas = Canvas::new(source.catalog, sequence, process);
        Self { source, kernels, projection, allocated: Allocated::new(), carried, canvas }
    }

    #[inline]
    fn dispatch(&mut self, dispatch: &Dispatch) {
        let &Dispatch { id, kernel, agent, queue, origin, outcome, ref context, .. } = dispatch;
        let (source, canvas, of_queue) = (self.source, &mut self.canvas, Row::Kernels(queue));
        let (name, sizes) = self.kernels.entry(kernel).or_insert_with(|| {
            let mut name = Vec::new();
            put!(&mut name, canvas.sequence.name(source.kernel_name(kernel)));
            (name, Memo::default())
        });
        let sizes = sizes.get(&(agent, dispatch.into()), |out| put_sizes(out, source, dispatch));
        let row = of_queue.or_stream(context, source.settings);
        canvas.draw((agent, row), Category::Kernel, origin, outcome, |out| {
            put!(out, name, sizes, Key::Dispatch.number(id), Key::Queue.number(queue.0));
            put_context(out, source, context);
        });
        match outcome {
            Outcome::Timed(span) => canvas.raise(agent, of_queue, origin.submit_ns, span.end_ns, 1),
            Outcome::Unfinished => canvas.raise(agent, of_queue, origin.submit_ns, u64::MAX, 1),
            Outcome::Untimed | Outcome::Failed(_) => {}
        }
        self.project(agent, context, outcome);
    }

    fn barrier(&mut self, barrier: &Barrier) {
        let &Barrier { kind, agent, queue, origin, outcome, .. } = barrier;
        let name = self.canvas.sequence.name(spelling::barrier(kind));
        let signals = barrier.waits_on.iter().filter(|&&signal| signal != 0);
        let signals = Vec::from_iter(signals.map(|signal| format!("{signal:#018x}"))).join(" ");
        self.canvas.draw(
            (agent, Row::Barriers(queue)),
            Category::Barrier,
            origin,
            outcome,
            |out| {
                put!(out, name, Key::WaitsOn.text(&signals));
            },
        );
    }

    fn copy(&mut self, copy: &MemoryCopy) {
        let &MemoryCopy { agent, bytes, origin, outcome, ref context, .. } = copy;
        let (source, of_kind) = (self.source, Row::of_copy(copy));
        let name = self.canvas.sequence.name(spelling::copy_name(copy));
        let row = of_kind.or_stream(context, source.settings);
        self.canvas.draw((agent, row), Category::Copy, origin, outcome, |out| {
            put!(out, name, Key::Bytes.number(bytes));
            put!(out, Key::Source.text(&source.agent_name(copy.source_agent)));
            put!(out, Key::Destination.text(&source.agent_name(copy.destination_agent)));
            put!(out, Key::Method.text(spelling::copy_method(copy.kind)));
            put_context(out, source, context);
        });
        if let Outcome::Timed(span) = outcome
            && span.duration_ns() > 0
        {
            let rate = 1e9 * bytes as f64 / span.duration_ns() as f64;
            self.canvas.raise(agent, of_kind, span.start_ns, span.end_ns, rate as u64);
        }
        self.project(agent, context, outcome);
    }

    #[inline]
    fn project(&mut self, agent: AgentId, context: &Context, outcome: Outcome) {
        if let (Outcome::Timed(span), false) = (outcome, context.ranges.is_empty()) {
            self.projection
                .add(agent, context, span)
                .into_iter()
                .for_each(|it| self.draw_range(it));
        }
    }

    fn draw_range(&mut self, Projected { agent, stream, range, depth, span, work, .. }: Projected) {
        let name = self.canvas.sequence.name(self.source.catalog.name(range.name));
        self.canvas.slice((agent, Row::Ranges(stream, depth as u8)), span, |out| {
            put!(
                out,
                Category::GpuRange,
                name,
                Key::RangeId.number(range.id),
                Key::Work.number(work)
            );
        });
    }

    /// Every part gets all memory events, so that it starts from the right totals.
    fn draw_memory(&mut self, (agent, ns, total): Change) {
        let Sequence { part, seat, .. } = &self.canvas.sequence;
        match ns.wrapping_add(seat.shift_ns) {
            ns if ns < part.times.start => _ = self.carried.insert(agent, total),
            ns if ns >= part.times.end => {}
            _ => {
                self.draw_carried();
                self.canvas.set_allocated(agent, ns, total);
            }
        }
    }

    fn draw_carried(&mut self) {
        let Sequence { part, seat, .. } = &self.canvas.sequence;
        let ns = part.times.start.wrapping_sub(seat.shift_ns);
        self.carried.drain().for_each(|(agent, total)| self.canvas.set_allocated(agent, ns, total));
    }

    pub fn finish(&mut self) {
        self.projection.finish().into_iter().for_each(|range| self.draw_range(range));
        self.allocated.finish().into_iter().for_each(|change| self.draw_memory(change));
        self.draw_carried();
        self.canvas.finish();
    }
}

fn put_sizes(out: &mut Vec<u8>, source: &Source, dispatch: &Dispatch) {
    let kernel = source.kernel(dispatch.kernel);
    put!(out, Key::Agent.text(&source.agent_name(dispatch.agent)));
    for (total, parts, [x, y, z]) in [
        (Key::GridSize, Key::Grid, dispatch.grid.map(u64::from)),
        (Key::WorkgroupSize, Key::Workgroup, dispatch.workgroup.map(u64::from)),
    ] {
        put!(out, total.number((x * y).saturating_mul(z)));
        if (y, z) != (1, 1) {
            put!(out, parts.text(&format!("{x}x{y}x{z}")));
        }
    }
    put!(out, Key::Vgprs.number(kernel.vgprs), Key::AccumVgprs.number(kernel.accum_vgprs));
    put!(out, Key::Sgprs.number(kernel.sgprs), Key::Lds.number(lds_block_bytes(kernel)));
    put!(out, Key::Scratch.number(dispatch.scratch_bytes));
}

#[inline]
fn put_context(out: &mut Vec<u8>, source: &Source, context: &Context) {
    put!(out, context.stream.map(|stream| Key::Stream.number(stream.0)));
    if let Some(range) = context.ranges.last() {
        put!(out, Key::Range.text(source.catalog.name(range.name)), Key::RangeId.number(range.id));
    }
    if let Some((operation, bytes)) = spelling::operation(&context.task) {
        put!(out, Key::Operation.text(&operation), Key::OperationBytes.number(bytes));
    }
    if let Task::Graph(node) = context.task {
        put!(out, Key::Graph.number(node.graph.0), Key::GraphLaunch.number(node.launch));
        put!(out, Key::GraphPosition.number(node.position));
    }
}

impl Sink for WorkTracks<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Dispatch(dispatch) => self.dispatch(dispatch),
            Event::Barrier(barrier) if barrier.outcome != Outcome::Untimed => self.barrier(barrier),
            Event::Copy(copy) => self.copy(copy),
            Event::Memory(event) => {
                self.allocated.add(event).into_iter().for_each(|change| self.draw_memory(change));
            }
            _ => {}
        }
        self.canvas.sequence.flush_if_full()
    }

    fn rest(&mut self) -> io::Result<()> {
        self.kernels = FxHashMap::default();
        self.canvas.sequence.rest()
    }
}
