//! `_kernel_trace.csv`.

use super::context::{ContextColumns, with_context_columns};
use super::table::{Flags, Table, Text, Word, fields};
use crate::source::{KernelText, Shape, Source, lds_block_bytes};
use crate::text::{Memo, Series, put};
use hsatrace_capture::catalog::{AgentId, KernelId, QueueId};
use hsatrace_capture::event::{Dispatch, Span};
use rustc_hash::FxHashMap;
use std::io;

const HEADER: &str = with_context_columns!(
    "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,\
    Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,\
    VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,\
    Grid_Size_X,Grid_Size_Y,Grid_Size_Z,Group_Segment_Size,Submit_Timestamp,Flags"
);

pub struct KernelTable<'a> {
    source: &'a Source<'a>,
    pub table: Table,
    origin: Memo<(AgentId, QueueId, u32, u32)>,
    context: ContextColumns<'a>,
    numbers: [Series; 4],
    kernels: FxHashMap<KernelId, KernelText<Shape>>,
}

impl<'a> KernelTable<'a> {
    pub fn new(source: &'a Source) -> Self {
        let table = Table::new(source.prefix.draft("_kernel_trace.csv"), HEADER);
        Self {
            source,
            table,
            origin: Memo::default(),
            numbers: Default::default(),
            context: ContextColumns::new(source.catalog),
            kernels: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, dispatch: &Dispatch, span: Span) -> io::Result<()> {
        let &Dispatch { id, kernel, agent, queue, origin, .. } = dispatch;
        let source = self.source;
        let stream = dispatch.context.stream.unwrap_or_default().0;
        let start = self.origin.get(&(agent, queue, stream, origin.thread), |out| {
            fields!(
                out,
                Word("KERNEL_DISPATCH"),
                Word(&source.agent_name(agent)),
                queue.0,
                stream,
                origin.thread
            );
        });
        let (name, sizes) = self.kernels.entry(kernel).or_insert_with(|| {
            let mut name = Vec::new();
            fields!(&mut name, kernel.0, Text(source.kernel_name(kernel)));
            (name, Memo::default())
        });
        let sizes = sizes.get(&dispatch.into(), |out| {
            let kernel = source.kernel(kernel);
            fields!(out, lds_block_bytes(kernel), dispatch.scratch_bytes);
            fields!(out, kernel.vgprs, kernel.accum_vgprs, kernel.sgprs);
            let (workgroup, grid) = (dispatch.workgroup, dispatch.grid);
            fields!(out, workgroup[0], workgroup[1], workgroup[2], grid[0], grid[1], grid[2]);
            fields!(out, dispatch.lds_bytes);
        });
        self.table.row(|out| {
            let [ids, correlation, device, host] = &mut self.numbers;
            put!(out, start, ids.next(id), ",", name);
            fields!(out, correlation.next(origin.correlation));
            fields!(out, device.next(span.start_ns), device.next(span.end_ns));
            put!(out, sizes);
            fields!(out, host.next(origin.submit_ns), Flags(span));
            self.context.put(&dispatch.context, out);
        })
    }
}
