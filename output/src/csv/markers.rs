//! `_marker_api_trace.csv`.

use super::table::{Table, Text, Word, fields};
use crate::calls::OpenRange;
use crate::source::Source;
use crate::spelling;
use hsatrace_capture::event::Marker;
use std::io;

const HEADER: &str = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,\
    End_Timestamp,Kind,Depth";

pub struct MarkerTable {
    pub table: Table,
    pub never_closed: Vec<OpenRange>,
    pid: u32,
}

impl MarkerTable {
    pub fn new(source: &Source) -> Self {
        let table = Table::new(source.prefix.draft("_marker_api_trace.csv"), HEADER);
        Self { table, never_closed: Vec::new(), pid: source.catalog.process.pid }
    }

    pub fn add(&mut self, marker: &Marker) -> io::Result<()> {
        let &Marker { kind, text, thread, correlation, depth, start_ns, end_ns } = marker;
        let Some(end_ns) = end_ns else {
            self.never_closed.push(marker.into());
            return Ok(());
        };
        self.table.row(|out| {
            fields!(out, Word(spelling::marker_domain(kind)), Text(text), self.pid, thread);
            fields!(out, correlation, start_ns, end_ns, Word(spelling::marker_kind(kind)), depth);
        })
    }
}
