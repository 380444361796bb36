//! Sorts work and memory events into their tables.

use super::context::{ContextColumns, with_context_columns};
use super::kernels::KernelTable;
use super::table::{Flags, Table, Word, fields};
use super::unfinished::UnfinishedTable;
use crate::source::Source;
use crate::spelling;
use crate::stream::Sink;
use crate::text::{Address, Signals};
use hsatrace_capture::event::{Barrier, Event, MemoryCopy, MemoryEvent, Outcome, Span};
use std::io;

const COPY_HEADER: &str = with_context_columns!(
    "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,\
    Correlation_Id,Start_Timestamp,End_Timestamp,Bytes,Method,Agent_Id,Thread_Id,Source_Address,\
    Destination_Address,Submit_Timestamp,Flags"
);
const BARRIER_HEADER: &str = "Kind,Agent_Id,Queue_Id,Thread_Id,Packet_Index,Correlation_Id,\
    Start_Timestamp,End_Timestamp,Submit_Timestamp,Completion_Signal,Dependency_Signals,Flags";
const ALLOCATION_HEADER: &str = "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,\
    Start_Timestamp,End_Timestamp,Thread_Id";
const SCRATCH_HEADER: &str = "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,\
    Start_Timestamp,End_Timestamp,Allocation_Size";

pub struct WorkTables<'a> {
    source: &'a Source<'a>,
    kernels: KernelTable<'a>,
    copies: Table,
    context: ContextColumns<'a>,
    barriers: Table,
    allocations: Table,
    scratch: Table,
    pub unfinished: UnfinishedTable<'a>,
}

impl<'a> WorkTables<'a> {
    pub fn new(source: &'a Source) -> Self {
        let table = |suffix, header| Table::new(source.prefix.draft(suffix), header);
        Self {
            source,
            kernels: KernelTable::new(source),
            copies: table("_memory_copy_trace.csv", COPY_HEADER),
            context: ContextColumns::new(source.catalog),
            barriers: table("_barrier_trace.csv", BARRIER_HEADER),
            allocations: table("_memory_allocation_trace.csv", ALLOCATION_HEADER),
            scratch: table("_scratch_memory_trace.csv", SCRATCH_HEADER),
            unfinished: UnfinishedTable::new(source),
        }
    }

    pub fn tables(&mut self) -> [&mut Table; 6] {
        let Self { kernels, copies, barriers, allocations, scratch, unfinished, .. } = self;
        [&mut kernels.table, copies, barriers, allocations, scratch, &mut unfinished.table]
    }

    fn copy(&mut self, copy: &MemoryCopy, span: Span) -> io::Result<()> {
        self.copies.row(|out| {
            fields!(out, Word("MEMORY_COPY"), Word(spelling::direction(copy.direction)));
            fields!(out, copy.context.stream.unwrap_or_default().0);
            fields!(
                out,
                Word(&self.source.agent_name(copy.source_agent)),
                Word(&self.source.agent_name(copy.destination_agent))
            );
            fields!(out, copy.origin.correlation, span.start_ns, span.end_ns, copy.bytes);
            fields!(
                out,
                Word(spelling::copy_method(copy.kind)),
                Word(&self.source.agent_name(copy.agent))
            );
            fields!(out, copy.origin.thread, Address(copy.source), Address(copy.destination));
            fields!(out, copy.origin.submit_ns, Flags(span));
            self.context.put(&copy.context, out);
        })
    }

    fn barrier(&mut self, barrier: &Barrier, span: Option<Span>) -> io::Result<()> {
        let &Barrier { kind, agent, queue, packet, origin, .. } = barrier;
        self.barriers.row(|out| {
            fields!(
                out,
                Word(spelling::barrier(kind)),
                Word(&self.source.agent_name(agent)),
                queue.0,
                origin.thread
            );
            fields!(out, packet, origin.correlation);
            fields!(out, span.map(|span| span.start_ns), span.map(|span| span.end_ns));
            fields!(out, origin.submit_ns, Address(barrier.completion_signal));
            fields!(out, Signals(&barrier.waits_on));
            match span {
                Some(span) => fields!(out, Flags(span)),
                None => fields!(out, Word(spelling::status(barrier.outcome))),
            }
        })
    }

    fn memory(&mut self, event: &MemoryEvent) -> io::Result<()> {
        let &MemoryEvent { bytes, thread, span, .. } = event;
        let start = |out: &mut Vec<u8>, kind| {
            fields!(out, Word(kind), Word(spelling::memory_operation(event.operation)));
            match event.agent {
                Some(agent) => fields!(out, Word(&self.source.agent_name(agent))),
                None => fields!(out, Word("")),
            }
        };
        if spelling::is_scratch(event.operation) {
            self.scratch.row(|out| {
                start(out, "SCRATCH_MEMORY");
                fields!(out, event.queue.unwrap_or_default().0, thread, event.flags);
                fields!(out, span.start_ns, span.end_ns, bytes);
            })
        } else {
            self.allocations.row(|out| {
                start(out, "MEMORY_ALLOCATION");
                fields!(out, bytes, Address(event.address), event.correlation);
                fields!(out, span.start_ns, span.end_ns, thread);
            })
        }
    }
}

impl Sink for WorkTables<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Dispatch(dispatch) => match dispatch.outcome {
                Outcome::Timed(span) => self.kernels.add(dispatch, span),
                _ => self.unfinished.dispatch(dispatch),
            },
            Event::Copy(copy) => match copy.outcome {
                Outcome::Timed(span) => self.copy(copy, span),
                _ => self.unfinished.copy(copy),
            },
            Event::Barrier(barrier) => match barrier.outcome {
                Outcome::Timed(span) => self.barrier(barrier, Some(span)),
                // Most barriers have no signal, hence no times, and that is no sign of trouble.
                Outcome::Untimed => self.barrier(barrier, None),
                _ => self.unfinished.barrier(barrier),
            },
            Event::Memory(event) => self.memory(event),
            Event::Call(_) | Event::Marker(_) => Ok(()),
        }
    }
}
