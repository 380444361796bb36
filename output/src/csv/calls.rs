//! `_hsa_api_trace.csv` and `_backtrace.csv`.

use super::table::{Table, Text, Word, fields};
use crate::calls::{CallText, OpenCall, function_name};
use crate::source::Source;
use crate::stacks::SourceLine;
use crate::stream::Sink;
use crate::text::{Address, put};
use hsatrace_capture::event::{Call, Event};
use std::io;

const HEADER: &str = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,\
    End_Timestamp,Result,Arguments";
const STACK_HEADER: &str =
    "Correlation_Id,Thread_Id,Function,Depth,Caller,File,Line,Module,Address";

pub struct CallTable<'a> {
    source: &'a Source<'a>,
    pub table: Table,
    pub stacks: Table,
    pub never_returned: Vec<OpenCall>,
    text: CallText,
    pid: u32,
}

impl<'a> CallTable<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            stacks: Table::new(source.prefix.draft("_backtrace.csv"), STACK_HEADER),
            table: Table::new(source.prefix.draft("_hsa_api_trace.csv"), HEADER),
            never_returned: Vec::new(),
            text: CallText::new(source.catalog),
            pid: source.catalog.process.pid,
        }
    }

    #[cold]
    fn add_stack(&mut self, call: &Call) -> io::Result<()> {
        let function = function_name(call.function);
        for (depth, frame) in (0u32..).zip(self.source.stacks.of(call)) {
            let SourceLine { function: caller, file, line } = &frame.source;
            self.stacks.row(|out| {
                fields!(out, call.correlation, call.thread, Word(&function), depth, Text(caller));
                fields!(out, Text(file), line, Text(frame.module), Address(frame.address));
            })?;
        }
        Ok(())
    }
}

impl Sink for CallTable<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let Event::Call(call) = event else { return Ok(()) };
        if !call.stack.is_empty() {
            self.add_stack(call)?;
        }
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
