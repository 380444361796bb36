//! Kernels and copies, which RPD calls ops.

use super::Apis;
use crate::sqlite::{Database, Rows, StringIds};
use crate::value::values;
use hsatrace_capture::catalog::{AgentId, KernelId};
use hsatrace_capture::event::{
    Context, CopyKind, Direction, Dispatch, Event, MemoryCopy, Origin, Outcome, Span,
};
use hsatrace_output::{Sink, Source};
use std::io;

const GPU_STRIDE: i64 = 1000;

pub struct WorkRows<'a> {
    source: &'a Source<'a>,
    pub apis: Apis<'a>,
    ops: Rows<'a>,
    links: Rows<'a>,
    kernels: Rows<'a>,
    copies: Rows<'a>,
    kernel_names: StringIds<'a, KernelId>,
    last_op: i64,
}

/// An op's GPU, queue, number, and the ids of its description and type.
struct Op(AgentId, u32, u64, i64, i64);

impl<'a> WorkRows<'a> {
    pub fn new(database: &'a Database, source: &'a Source, apis: Apis<'a>) -> Self {
        let rows = |table, columns| Rows::new(database, table, columns, &[]);
        Self {
            source,
            last_op: apis.first_id,
            apis,
            ops: rows(
                "rocpd_op",
                "id, gpuId, queueId, sequenceId, start, end, description_id, opType_id",
            ),
            links: rows("rocpd_api_ops", "id, api_id, op_id"),
            kernels: rows(
                "rocpd_kernelapi",
                "api_ptr_id, stream, gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, \
                 groupSegmentSize, privateSegmentSize, kernelName_id",
            ),
            copies: Rows::new(
                database,
                "rocpd_copyapi",
                "api_ptr_id, stream, size, kind, dst, src, dstDevice, srcDevice, sync",
                &[("width", 0), ("height", 0), ("pinned", 0)],
            ),
            kernel_names: StringIds::new(database),
        }
    }

    /// Returns the id of its call.
    #[inline]
    fn op(&mut self, op: Op, origin: Origin, span: Span) -> io::Result<i64> {
        let Op(agent, queue, number, description, kind) = op;
        let api = match origin.has_call.then(|| self.apis.claim(origin.correlation)).flatten() {
            Some(id) => id,
            None => {
                let (id, strings) = (self.apis.spare_id(), self.apis.stand_in_strings()?);
                let moment = Span { start_ns: origin.submit_ns, end_ns: origin.submit_ns };
                self.apis.add(id, origin.thread, moment, strings)?;
                id
            }
        };
        let seat = self.source.seat;
        // A CPU's copy is shown with the first GPU, since RPD knows no other agent.
        let gpu = self.source.gpu_index(agent).unwrap_or(0);
        let gpu = GPU_STRIDE * i64::from(seat.index) + i64::from(gpu);
        let [start, end] = [span.start_ns, span.end_ns].map(|ns| ns.wrapping_add(seat.shift_ns));
        self.last_op += 1;
        self.ops.add(&values![self.last_op, gpu, queue, number, start, end, description, kind])?;
        self.links.add(&values![self.last_op, api, self.last_op])?;
        Ok(api)
    }

    fn dispatch(&mut self, it: &Dispatch, span: Span) -> io::Result<()> {
        let name = self.kernel_names.get(it.kernel, || self.source.kernel_name(it.kernel))?;
        let kind = self.apis.words.word("KernelExecution")?;
        let api = self.op(Op(it.agent, it.queue.0, it.id, name, kind), it.origin, span)?;
        let ([x, y, z], [grid_x, grid_y, grid_z]) = (it.workgroup, it.grid);
        let (stream, lds, scratch) = (stream(&it.context), it.lds_bytes, it.scratch_bytes);
        self.kernels.add(&values![api, stream, grid_x, grid_y, grid_z, x, y, z, lds, scratch, name])
    }

    fn copy(&mut self, it: &MemoryCopy, span: Span) -> io::Result<()> {
        // The numbers are those of `hipMemcpyKind`.
        let (name, kind) = match it.direction {
            Direction::HostToHost => ("CopyHostToHost", 0_u32),
            Direction::HostToDevice => ("CopyHostToDevice", 1),
            Direction::DeviceToHost => ("CopyDeviceToHost", 2),
            Direction::DeviceToDevice => ("CopyDeviceToDevice", 3),
        };
        let name = if it.kind == CopyKind::Fill { "FillBuffer" } else { name };
        let op = Op(it.agent, 0, 0, self.apis.words.word("")?, self.apis.words.word(name)?);
        let api = self.op(op, it.origin, span)?;
        let [dst, src] = &[it.destination, it.source].map(|address| format!("{address:#x}"));
        let [to, from] = [it.destination_agent, it.source_agent]
            .map(|agent| self.source.gpu_index(agent).map_or(-1, i64::from));
        let is_sync = it.kind.is_timed_on_host();
        let (stream, bytes) = (stream(&it.context), it.bytes);
        self.copies.add(&values![api, stream, bytes, kind, dst, src, to, from, is_sync])
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let Self { apis, ops, links, kernels, copies, .. } = self;
        [&mut apis.rows, ops, links, kernels, copies].into_iter().try_for_each(Rows::flush)
    }
}

fn stream(context: &Context) -> u32 {
    context.stream.unwrap_or_default().0
}

impl Sink for WorkRows<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Dispatch(it) if let Outcome::Timed(span) = it.outcome => self.dispatch(it, span),
            Event::Copy(it) if let Outcome::Timed(span) = it.outcome => self.copy(it, span),
            _ => Ok(()),
        }
    }
}
