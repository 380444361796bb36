//! `_hsa_api_trace.csv`.

use super::table::{Table, Text, Word, fields};
use crate::calls::{CallText, OpenCall};
use crate::source::Source;
use crate::stream::Sink;
use crate::text::put;
use hsatrace_capture::event::Event;
use std::io;

const HEADER: &str = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,\
    End_Timestamp,Result,Arguments";

pub struct CallTable {
    pub table: Table,
    pub never_returned: Vec<OpenCall>,
    text: CallText,
    pid: u32,
}

impl CallTable {
    pub fn new(source: &Source) -> Self {
        Self {
            table: Table::new(source.prefix.draft("_hsa_api_trace.csv"), HEADER),
            never_returned: Vec::new(),
            text: CallText::new(source.catalog),
            pid: source.catalog.process.pid,
        }
    }
}

impl Sink for CallTable {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let Event::Call(call) = event else { return Ok(()) };
        let Some(end_ns) = call.end_ns else {
            self.never_returned.push(self.text.open_call(call));
            return Ok(());
        };
        let text = self.text.render(
            call,
            |out, call| fields!(out, Word(call.domain), Word(&call.function), self.pid),
            // A result is a name or a number, and its minus sign starts no formula.
            |out, call| fields!(out, Word(call.result), Text(call.arguments)),
        );
        self.table.row(|out| {
            put!(out, text.head);
            fields!(out, call.thread, call.correlation, call.start_ns, end_ns);
            put!(out, text.tail);
        })
    }
}
