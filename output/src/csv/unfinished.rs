//! `_unfinished.csv`: whatever has no times, kept apart so that sums over the other files hold.

use super::table::{Table, Text, Word, fields};
use crate::calls::{OpenCall, OpenRange};
use crate::source::Source;
use crate::spelling;
use crate::text::Signals;
use hsatrace_capture::event::{Barrier, Dispatch, MemoryCopy, Origin, Outcome};
use std::io;

const HEADER: &str = "Kind,Status,Error,Thread_Id,Correlation_Id,Submit_Timestamp,Name,Agent_Id,\
    Queue_Id,Packet_Index,Dispatch_Id,Bytes,Arguments";

pub struct UnfinishedTable<'a> {
    source: &'a Source<'a>,
    pub table: Table,
}

impl<'a> UnfinishedTable<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, table: Table::new(source.prefix.draft("_unfinished.csv"), HEADER) }
    }

    pub fn dispatch(&mut self, dispatch: &Dispatch) -> io::Result<()> {
        let &Dispatch { id, kernel, agent, queue, packet, origin, outcome, .. } = dispatch;
        self.table.row(|out| {
            submission(out, "KERNEL_DISPATCH", outcome, origin);
            fields!(
                out,
                Text(self.source.kernel_name(kernel)),
                Word(&self.source.agent_name(agent))
            );
            fields!(out, queue.0, packet, id, "", Word(""));
        })
    }

    pub fn barrier(&mut self, barrier: &Barrier) -> io::Result<()> {
        let &Barrier { kind, agent, queue, packet, origin, outcome, .. } = barrier;
        self.table.row(|out| {
            submission(out, "BARRIER", outcome, origin);
            fields!(out, Word(spelling::barrier(kind)), Word(&self.source.agent_name(agent)));
            fields!(out, queue.0, packet, "", "", Signals(&barrier.waits_on));
        })
    }

    pub fn copy(&mut self, copy: &MemoryCopy) -> io::Result<()> {
        let (source, destination) = (copy.source, copy.destination);
        let addresses = format!("src={source:#x}, dst={destination:#x}");
        self.table.row(|out| {
            submission(out, "MEMORY_COPY", copy.outcome, copy.origin);
            fields!(
                out,
                Word(spelling::direction(copy.direction)),
                Word(&self.source.agent_name(copy.agent))
            );
            fields!(out, "", "", "", copy.bytes, Text(&addresses));
        })
    }

    pub fn range(&mut self, range: &OpenRange) -> io::Result<()> {
        self.table.row(|out| {
            fields!(out, Word(spelling::marker_domain(range.kind)), Word(spelling::NEVER_CLOSED));
            fields!(out, Word(""), range.thread, range.correlation, range.start_ns);
            fields!(out, Text(&range.text), Word(""), "", "", "", "", Word(""));
        })
    }

    pub fn call(&mut self, call: &OpenCall) -> io::Result<()> {
        self.table.row(|out| {
            fields!(out, Word(call.domain), Word(spelling::NEVER_RETURNED), Word(""));
            fields!(out, call.thread, call.correlation, call.start_ns, Word(&call.function));
            fields!(out, Word(""), "", "", "", "", Text(&call.arguments));
        })
    }
}

fn submission(out: &mut Vec<u8>, kind: &str, outcome: Outcome, origin: Origin) {
    fields!(out, Word(kind), Word(spelling::status(outcome)), Text(&spelling::error(outcome)));
    fields!(out, origin.thread, origin.correlation, origin.submit_ns);
}
