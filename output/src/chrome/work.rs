//! Kernels, barriers and copies, and the arrows that lead to them.

use super::events::{Events, Text, Track};
use super::tracks::{Row, Tracks};
use crate::projection::{Projected, Projection};
use crate::source::{KernelText, Shape, Source, lds_block_bytes};
use crate::spelling;
use crate::stream::Sink;
use crate::text::{Address, Memo, Micros, Put, Series, Signals, put};
use crate::timeline::Part;
use hsatrace_capture::catalog::{AgentId, Catalog, KernelId};
use hsatrace_capture::event::{
    Barrier, Context, Dispatch, Event, MemoryCopy, Origin, Outcome, Task,
};
use rustc_hash::FxHashMap;
use std::io;

pub struct WorkEvents<'a> {
    source: &'a Source<'a>,
    kernels: FxHashMap<KernelId, KernelText<(AgentId, Shape)>>,
    projection: Projection,
    pub canvas: Canvas,
}

pub struct Canvas {
    pub events: Events,
    pub tracks: Tracks,
    pid: u32,
    caller: Memo<u32>,
    arrows: u64,
    numbers: [Series; 5],
    /// Work that was submitted earlier has its call in another file, or in none.
    arrows_from_ns: u64,
}

impl<'a> WorkEvents<'a> {
    pub fn new(
        source: &'a Source,
        events: Events,
        [pid, first_pid]: [u32; 2],
        part: &Part,
    ) -> Self {
        let (tracks, arrows) = (Tracks::new(first_pid), u64::from(source.seat.index) << 36);
        let part_start_ns = part.times.start.saturating_sub(source.seat.shift_ns);
        let arrows_from_ns = match source.filter.may_drop_calls() {
            true => u64::MAX,
            false => part_start_ns.max(source.filter.first_ns()),
        };
        let canvas = Canvas {
            arrows_from_ns,
            events,
            tracks,
            pid,
            caller: Memo::default(),
            arrows,
            numbers: Default::default(),
        };
        Self { source, kernels: FxHashMap::default(), projection: Projection::default(), canvas }
    }

    fn dispatch(&mut self, dispatch: &Dispatch) {
        let &Dispatch { id, kernel, agent, queue, origin, outcome, .. } = dispatch;
        let source = self.source;
        let (name, sizes) = self.kernels.entry(kernel).or_insert_with(|| {
            let mut name = Vec::new();
            put!(&mut name, ",\"name\":", Text(source.kernel_name(kernel)));
            (name, Memo::default())
        });
        let sizes = sizes.get(&(agent, dispatch.into()), |out| {
            let kernel = source.kernel(kernel);
            let (grid, workgroup) = (dispatch.grid, dispatch.workgroup.map(u32::from));
            let product = |size: [u32; 3]| size.map(u128::from).iter().product::<u128>();
            put!(out, ",\"args\":{\"agent\":\"", source.agent_name(agent), "\"");
            put!(out, ",\"grid_size\":", product(grid), ",\"workgroup_size\":", product(workgroup));
            for (key, [x, y, z]) in [("grid", grid), ("workgroup", workgroup)] {
                if (y, z) != (1, 1) {
                    put!(out, ",\"", key, "\":[", x, ",", y, ",", z, "]");
                }
            }
            put!(
                out,
                ",\"VGPR_Count\":",
                kernel.vgprs,
                ",\"Accum_VGPR_Count\":",
                kernel.accum_vgprs
            );
            put!(
                out,
                ",\"SGPR_Count\":",
                kernel.sgprs,
                ",\"LDS_Block_Size\":",
                lds_block_bytes(kernel)
            );
            put!(out, ",\"Scratch_Size\":", dispatch.scratch_bytes, ",\"dispatch_id\":");
        });
        let context = &dispatch.context;
        let row = Row::Kernels(queue).or_stream(context, source.settings);
        self.canvas.draw(agent, row, "kernel_dispatch", origin, outcome, |out| {
            put!(out, name, sizes, id, ContextArguments(context, source.catalog));
            if context.stream.is_some() {
                put!(out, ",\"queue\":", queue.0);
            }
        });
        self.project(agent, context, outcome);
    }

    #[inline]
    fn project(&mut self, agent: AgentId, context: &Context, outcome: Outcome) {
        if let (Outcome::Timed(span), false) = (outcome, context.ranges.is_empty()) {
            let complete = self.projection.add(agent, context, span);
            self.draw_ranges(complete);
        }
    }

    fn draw_ranges(&mut self, ranges: Vec<Projected>) {
        let Canvas { events, tracks, .. } = &mut self.canvas;
        for Projected { agent, stream, range, depth, span, work, .. } in ranges {
            let out = events.open_slice(span);
            put!(out, tracks.place(agent, Row::Ranges(stream, depth as u8), Some(span)));
            put!(
                out,
                ",\"cat\":\"gpu_range\",\"name\":",
                Text(self.source.catalog.name(range.name))
            );
            put!(out, ",\"args\":{\"range_id\":", range.id, ",\"kernels_and_copies\":", work, "}}");
        }
    }

    pub fn finish(&mut self) {
        let rest = self.projection.finish();
        self.draw_ranges(rest);
    }

    fn barrier(&mut self, barrier: &Barrier) {
        let &Barrier { kind, agent, queue, origin, outcome, .. } = barrier;
        self.canvas.draw(agent, Row::Barriers(queue), "barrier", origin, outcome, |out| {
            put!(out, ",\"name\":\"", spelling::barrier(kind), "\"");
            put!(out, ",\"args\":{\"waits_on\":", Signals(&barrier.waits_on));
        });
    }

    fn copy(&mut self, copy: &MemoryCopy) {
        let row = Row::of_copy(copy).or_stream(&copy.context, self.source.settings);
        let (name, catalog) = (spelling::copy_name(copy), self.source.catalog);
        self.canvas.draw(copy.agent, row, "memory_copy", copy.origin, copy.outcome, |out| {
            put!(out, ",\"name\":\"", name, "\",\"args\":{\"copy_bytes\":", copy.bytes);
            put!(out, ",\"src_agent\":\"", self.source.agent_name(copy.source_agent));
            put!(out, "\",\"dst_agent\":\"", self.source.agent_name(copy.destination_agent));
            put!(out, "\",\"method\":\"", spelling::copy_method(copy.kind), "\"");
            put!(out, ContextArguments(&copy.context, catalog));
        });
        self.project(copy.agent, &copy.context, copy.outcome);
    }
}

/// Further members of `args`, if there is a context.
struct ContextArguments<'a>(&'a Context, &'a Catalog);

impl Put for ContextArguments<'_> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        let Context { stream, task, ranges, .. } = self.0;
        if let Some(stream) = stream {
            put!(out, ",\"stream\":", stream.0);
        }
        if let Some(range) = ranges.last() {
            put!(out, ",\"range\":", Text(self.1.name(range.name)), ",\"range_id\":", range.id);
        }
        if let Some((operation, bytes)) = spelling::operation(task) {
            put!(out, ",\"operation\":\"", operation, "\",\"operation_bytes\":", bytes);
        }
        match task {
            Task::Graph(node) => {
                put!(out, ",\"graph_exec_id\":", node.graph.0, ",\"graph_launch\":", node.launch);
                put!(out, ",\"graph_position\":", node.position);
            }
            Task::Collective(it) => {
                put!(out, ",\"communicator\":", Address(it.communicator), ",\"rank\":", it.rank);
            }
            _ => {}
        }
    }
}

impl Canvas {
    /// `describe` adds the name, opens `args` and adds at least one of them.
    #[inline(always)]
    fn draw(
        &mut self,
        agent: AgentId,
        row: Row,
        category: &str,
        origin: Origin,
        outcome: Outcome,
        describe: impl FnOnce(&mut Vec<u8>),
    ) {
        let Outcome::Timed(span) = outcome else {
            let out = self.events.open_instant(origin.submit_ns);
            put!(out, self.tracks.place(agent, Row::WithoutTimes, None), ",\"cat\":\"unfinished\"");
            describe(out);
            put!(out, ",\"corr_id\":", origin.correlation, ",\"submit_ns\":", origin.submit_ns);
            put!(out, ",\"status\":\"", spelling::status(outcome), "\"");
            return put!(out, ",\"error\":", Text(&spelling::error(outcome)), "}}");
        };
        let track = self.tracks.place(agent, row, Some(span));
        let out = self.events.open_slice(span);
        put!(out, track, ",\"cat\":\"", category, "\"");
        describe(out);
        let [correlation, begin, ids, from, to] = &mut self.numbers;
        put!(out, ",\"corr_id\":", correlation.next(origin.correlation));
        put!(
            out,
            ",\"begin_ns\":",
            begin.next(span.start_ns),
            ",\"delta_ns\":",
            span.duration_ns()
        );
        if span.is_inverted() {
            put!(out, ",\"inverted\":true,\"end_ns\":", span.end_ns);
        }
        put!(out, "}}");

        // Viewers cannot draw an arrow back in time, which skewed clocks could ask for.
        let arrival_ns = span.start_ns.max(origin.submit_ns);
        if origin.has_call
            && origin.submit_ns >= self.arrows_from_ns
            && (arrival_ns == span.start_ns || arrival_ns < span.end_ns)
        {
            self.arrows += 1;
            let id = ids.next(self.arrows);
            let caller = Track { pid: self.pid, tid: origin.thread };
            let caller = self.caller.get(&origin.thread, |out| put!(out, caller));
            let from = Micros(from.next(self.events.time(origin.submit_ns)));
            let to = Micros(to.next(self.events.time(arrival_ns)));
            let out = &mut self.events.text;
            put!(out, ",\n{\"ph\":\"s\",\"cat\":\"flow\",\"name\":\"submit\",\"id\":", id);
            put!(out, ",\"ts\":", from, caller, "},\n{\"ph\":\"f\",\"bp\":\"e\"");
            put!(
                out,
                ",\"cat\":\"flow\",\"name\":\"submit\",\"id\":",
                id,
                ",\"ts\":",
                to,
                track,
                "}"
            );
        }
    }
}

impl Sink for WorkEvents<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Dispatch(dispatch) => self.dispatch(dispatch),
            Event::Barrier(barrier) if barrier.outcome != Outcome::Untimed => self.barrier(barrier),
            Event::Copy(copy) => self.copy(copy),
            _ => {}
        }
        self.canvas.events.flush_if_full()
    }

    fn rest(&mut self) -> io::Result<()> {
        self.kernels = FxHashMap::default();
        self.canvas.events.rest()
    }
}
