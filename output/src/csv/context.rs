//! The columns that end the row of a kernel or copy: its call, ranges, graph and operation.

use super::table::{Text, Word, fields};
use crate::calls::function_name;
use crate::spelling;
use crate::text::{Address, Memo, put};
use hsatrace_capture::catalog::Catalog;
use hsatrace_capture::event::{Context, Ranges, Task};

macro_rules! with_context_columns {
    ($header:literal) => {
        concat!(
            $header,
            ",Call,Range,Range_Id,Range_Path,Graph_Exec_Id,Graph_Launch,Graph_Position,\
            Operation,Operation_Bytes,Communicator,Rank"
        )
    };
}
pub(super) use with_context_columns;

pub struct ContextColumns<'a> {
    catalog: &'a Catalog,
    call: Memo<Option<u16>>,
    ranges: Memo<Ranges>,
}

impl<'a> ContextColumns<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, call: Memo::default(), ranges: Memo::default() }
    }

    #[inline]
    pub fn put(&mut self, context: &Context, out: &mut Vec<u8>) {
        let Context { function, task, ranges, .. } = context;
        let call = self.call.get(function, |out| {
            fields!(out, Word(&function.map(function_name).unwrap_or_default()));
        });
        let ranges = self.ranges.get(ranges, |out| {
            let name = ranges.last().map_or("", |range| self.catalog.name(range.name));
            let path = spelling::range_path(ranges, self.catalog);
            fields!(out, Text(name), ranges.last().map(|range| range.id), Text(&path));
        });
        put!(out, call, ranges);
        match task {
            Task::Other => return put!(out, ",,,\"\",,\"\",,"),
            Task::Graph(node) => fields!(out, node.graph.0, node.launch, node.position),
            _ => fields!(out, "", "", ""),
        }
        let (operation, bytes) = spelling::operation(task).unzip();
        fields!(out, Word(&operation.unwrap_or_default()), bytes);
        match task {
            Task::Collective(it) => fields!(out, Address(it.communicator), it.rank),
            _ => fields!(out, Word(""), ""),
        }
    }
}
