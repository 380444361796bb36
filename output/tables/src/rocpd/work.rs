//! Kernels, copies and allocations.

use super::{Events, Process, Stamp, catalog};
use crate::sqlite::{Rows, StringIds};
use crate::value::values;
use hsatrace_capture::catalog::{KernelId, NameId};
use hsatrace_capture::event::{
    Context, Dispatch, Event, MemoryCopy, MemoryEvent, MemoryOperation, Outcome, Span,
};
use hsatrace_output::{Sink, spelling};
use rustc_hash::FxHashSet;
use std::io;

pub struct WorkRows<'a> {
    process: Process<'a>,
    pub events: Events<'a>,
    kernels: Rows<'a>,
    copies: Rows<'a>,
    allocations: Rows<'a>,
    kernel_names: StringIds<'a, KernelId>,
    range_names: StringIds<'a, NameId>,
    used_kernels: FxHashSet<KernelId>,
    /// 0 stands for none.
    used_queues: FxHashSet<u32>,
    used_streams: FxHashSet<u32>,
}

impl<'a> WorkRows<'a> {
    pub fn new(process: Process<'a>) -> Self {
        let rows =
            |table, columns| process.rows(table, &format!("event_id, tid, start, end, {columns}"));
        Self {
            process,
            events: Events::new(process),
            kernels: rows(
                "kernel_dispatch",
                "agent_id, kernel_id, dispatch_id, queue_id, stream_id, region_name_id, \
                 private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, \
                 workgroup_size_z, grid_size_x, grid_size_y, grid_size_z",
            ),
            copies: rows(
                "memory_copy",
                "name_id, dst_agent_id, dst_address, src_agent_id, src_address, size, queue_id, \
                 stream_id, region_name_id",
            ),
            allocations: rows(
                "memory_allocate",
                "agent_id, type, level, address, size, queue_id, stream_id, extdata",
            ),
            kernel_names: StringIds::new(&process.rocpd.database),
            range_names: StringIds::new(&process.rocpd.database),
            used_kernels: FxHashSet::default(),
            used_queues: FxHashSet::from_iter([0]),
            used_streams: FxHashSet::from_iter([0]),
        }
    }

    /// The ids of its stream and of its innermost range's name.
    #[inline]
    fn context(&mut self, context: &Context) -> io::Result<(i64, Option<i64>)> {
        let (stream, catalog) = (context.stream.unwrap_or_default().0, self.process.source.catalog);
        self.used_streams.insert(stream);
        let range =
            context.ranges.last().map(|it| self.range_names.get(it.name, || catalog.name(it.name)));
        Ok((self.process.id(stream), range.transpose()?))
    }

    fn dispatch(&mut self, it: &Dispatch, span: Span) -> io::Result<()> {
        let (process, by) = (self.process, (it.origin.thread, it.origin.correlation));
        let Stamp { event, thread, start, end } =
            self.events.add("KERNEL_DISPATCH", by, span, "{}")?;
        self.used_kernels.insert(it.kernel);
        self.used_queues.insert(it.queue.0);
        // Readers rename kernels by this column, so one outside any range has its own name there.
        let (stream, region) = match self.context(&it.context)? {
            (stream, Some(range)) => (stream, range),
            (stream, None) => (
                stream,
                self.kernel_names.get(it.kernel, || process.source.kernel_name(it.kernel))?,
            ),
        };
        let [agent, kernel, queue] =
            [it.agent.0.into(), it.kernel.0, it.queue.0].map(|id| process.id(id));
        let ([x, y, z], [grid_x, grid_y, grid_z]) = (it.workgroup, it.grid);
        let (id, scratch, lds) = (it.id, it.scratch_bytes, it.lds_bytes);
        self.kernels.add(&values![
            event, thread, start, end, agent, kernel, id, queue, stream, region, scratch, lds, x,
            y, z, grid_x, grid_y, grid_z
        ])
    }

    fn copy(&mut self, it: &MemoryCopy, span: Span) -> io::Result<()> {
        let (process, by) = (self.process, (it.origin.thread, it.origin.correlation));
        let Stamp { event, thread, start, end } = self.events.add("MEMORY_COPY", by, span, "{}")?;
        let (stream, region) = self.context(&it.context)?;
        let name = self.events.words.word(spelling::direction(it.direction))?;
        let [to, from, queue] =
            [it.destination_agent.0, it.source_agent.0, 0].map(|id| process.id(id));
        let (dst, src, bytes) = (it.destination, it.source, it.bytes);
        self.copies.add(&values![
            event, thread, start, end, name, to, dst, from, src, bytes, queue, stream, region
        ])
    }

    fn memory(&mut self, it: &MemoryEvent) -> io::Result<()> {
        let (kind, level) = match it.operation {
            MemoryOperation::Allocate => ("ALLOC", "REAL"),
            MemoryOperation::Free => ("FREE", "REAL"),
            MemoryOperation::VirtualAllocate => ("ALLOC", "VIRTUAL"),
            MemoryOperation::VirtualFree => ("FREE", "VIRTUAL"),
            MemoryOperation::ScratchAllocate => ("ALLOC", "SCRATCH"),
            MemoryOperation::ScratchFree => ("FREE", "SCRATCH"),
            MemoryOperation::ScratchReclaim => ("RECLAIM", "SCRATCH"),
        };
        let is_scratch = spelling::is_scratch(it.operation);
        let category = if is_scratch { "SCRATCH_MEMORY" } else { "MEMORY_ALLOCATION" };
        let Stamp { event, thread, start, end } =
            self.events.add(category, (it.thread, it.correlation), it.span, "{}")?;
        let queue = it.queue.unwrap_or_default().0;
        self.used_queues.insert(queue);
        let agent = it.agent.map(|agent| self.process.id(agent.0));
        let [queue, stream] = [queue, 0].map(|id| self.process.id(id));
        let (address, bytes, flags) =
            (it.address, it.bytes, &format!("{{\"flags\":{}}}", it.flags));
        self.allocations.add(&values![
            event, thread, start, end, agent, kind, level, address, bytes, queue, stream, flags
        ])
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let Self { process, events, kernels, copies, allocations, .. } = self;
        [&mut events.rows, kernels, copies, allocations].into_iter().try_for_each(Rows::flush)?;
        for (table, kind, ids) in [
            ("info_queue", "Queue", &self.used_queues),
            ("info_stream", "Stream", &self.used_streams),
        ] {
            for &id in ids {
                let name = if id == 0 { format!("Default {kind}") } else { format!("{kind} {id}") };
                process.insert(table, "id, name", &values![process.id(id), &name])?;
            }
        }
        self.used_kernels.iter().try_for_each(|&id| catalog::kernel(*process, id))
    }
}

impl Sink for WorkRows<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Dispatch(it) if let Outcome::Timed(span) = it.outcome => self.dispatch(it, span),
            Event::Copy(it) if let Outcome::Timed(span) = it.outcome => self.copy(it, span),
            Event::Memory(it) => self.memory(it),
            _ => Ok(()),
        }
    }
}
