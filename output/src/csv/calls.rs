//! The `_api_trace.csv` of each library, and `_backtrace.csv`.

use super::markers::MarkerTable;
use super::table::{Table, Text, Word, fields};
use crate::calls::{CallText, OpenCall, function_name};
use crate::source::Source;
use crate::stacks::SourceLine;
use crate::stream::Sink;
use crate::text::{Address, Series, put};
use hsatrace_capture::event::{Call, Event};
use std::io;

const HEADER: &str = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,\
    End_Timestamp,Result,Arguments";
const STACK_HEADER: &str =
    "Correlation_Id,Thread_Id,Function,Depth,Caller,File,Line,Module,Address";

pub struct CallTable<'a> {
    source: &'a Source<'a>,
    /// In the order of `Library`.
    by_library: [Table; 3],
    stacks: Table,
    pub markers: MarkerTable,
    pub never_returned: Vec<OpenCall>,
    text: CallText,
    numbers: [Series; 3],
    pid: u32,
}

impl<'a> CallTable<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            stacks: Table::new(source.prefix.draft("_backtrace.csv"), STACK_HEADER),
            by_library: ["_hsa_api_trace.csv", "_hip_api_trace.csv", "_rccl_api_trace.csv"]
                .map(|suffix| Table::new(source.prefix.draft(suffix), HEADER)),
            markers: MarkerTable::new(source),
            never_returned: Vec::new(),
            text: CallText::new(source.catalog),
            numbers: Default::default(),
            pid: source.catalog.process.pid,
        }
    }

    pub fn tables(&mut self) -> impl Iterator<Item = &mut Table> {
        self.by_library.iter_mut().chain([&mut self.markers.table, &mut self.stacks])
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
        let call = match event {
            Event::Call(call) => call,
            Event::Marker(marker) => return self.markers.add(marker),
            _ => return Ok(()),
        };
        if !call.stack.is_empty() {
            self.add_stack(call)?;
        }
        let Some(end_ns) = call.end_ns else {
            self.never_returned.push(self.text.open_call(call));
            return Ok(());
        };
        let text = self.text.render(
            call,
            &mut (),
            |out, call, ()| fields!(out, Word(call.domain), Word(&call.function), self.pid),
            // A result is a name or a number, and its minus sign starts no formula.
            |out, call, (), _| fields!(out, Word(call.result), Text(call.arguments)),
        );
        self.by_library[text.library as usize].row(|out| {
            put!(out, text.head);
            let [thread, correlation, times] = &mut self.numbers;
            fields!(out, thread.next(call.thread.into()), correlation.next(call.correlation));
            fields!(out, times.next(call.start_ns), times.next(end_ns));
            put!(out, text.tail);
        })
    }
}
