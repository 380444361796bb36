//! `_results.json`: rocprofv3's own JSON, with the records and fields that TraceLens reads.

use crate::calls::function_name;
use crate::file::{CHUNK_BYTES, Draft, cannot_write};
use crate::place::Prefix;
use crate::source::Source;
use crate::stream::{Exporter, Sink};
use crate::text::put;
use crate::{names, spelling, summary};
use hsatrace_capture::catalog::{Agent, AgentKind, KernelId};
use hsatrace_capture::event::{Counts, Direction, Event, Origin, Outcome, Span};
use hsatrace_hsa::api::{self, Domain, FunctionId, ID_LIMIT, Library};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;

const SUFFIX: &str = "_results.json";

/// A record's `kind` is a place in this list, and its `operation` one in that kind's own list.
const KINDS: [&str; 14] = [
    "NONE",
    Domain::Core.rocprof_name(),
    Domain::AmdExt.rocprof_name(),
    Domain::Image.rocprof_name(),
    Domain::Finalizer.rocprof_name(),
    Domain::Hip.rocprof_name(),
    Domain::HipCompiler.rocprof_name(),
    "MARKER_CORE_API",
    "MARKER_CONTROL_API",
    "MARKER_NAME_API",
    "MEMORY_COPY",
    "KERNEL_DISPATCH",
    "SCRATCH_MEMORY",
    Domain::Rccl.rocprof_name(),
];
const MARKER: u32 = 7;
const COPY: u32 = 10;
const KERNEL: u32 = 11;

/// The members of one array. Arrays grow side by side, so each waits in a file without a name.
struct Array {
    beside: PathBuf,
    reserve: u64,
    file: Option<File>,
    text: Vec<u8>,
}

impl Array {
    fn new(prefix: &Prefix) -> Self {
        Self {
            beside: prefix.path(SUFFIX),
            reserve: prefix.reserve(),
            file: None,
            text: Vec::new(),
        }
    }

    /// Starts an object.
    fn open(&mut self) -> io::Result<&mut Vec<u8>> {
        let is_first = self.file.is_none() && self.text.is_empty();
        if self.text.len() >= CHUNK_BYTES {
            self.spill().map_err(|error| cannot_write(&self.beside, error))?;
        }
        put!(&mut self.text, if is_first { "\n{" } else { ",\n{" });
        Ok(&mut self.text)
    }

    /// Starts an object with the members that every record has.
    fn record(&mut self, kind: [u32; 2], by: (u32, u64), span: Span) -> io::Result<&mut Vec<u8>> {
        let out = self.open()?;
        put!(out, "\"kind\":", kind[0], ",\"operation\":", kind[1], ",\"thread_id\":", by.0);
        put!(out, ",\"correlation_id\":{\"internal\":", by.1, ",\"external\":0}");
        put!(out, ",\"start_timestamp\":", span.start_ns, ",\"end_timestamp\":", span.end_ns);
        Ok(out)
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(tempfile::tempfile_in(self.beside.with_file_name("."))?),
        };
        crate::file::check_size(file.stream_position()? + self.text.len() as u64)?;
        hsatrace_capture::keep_reserve(file, self.reserve, self.text.len() as u64)?;
        file.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }

    fn move_to(&mut self, key: &str, draft: &mut Draft) -> io::Result<()> {
        write!(draft, "\"{key}\":[")?;
        if let Some(mut file) = self.file.take() {
            file.rewind()?;
            io::copy(&mut file, draft)?;
        }
        put!(&mut self.text, "]");
        draft.drain(&mut self.text)
    }
}

struct Work {
    kernels: Array,
    copies: Array,
    latest_ns: u64,
}

impl Sink for Work {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let by = |origin: Origin| (origin.thread, origin.correlation);
        let (out, context, span) = match event {
            Event::Dispatch(it) if let Outcome::Timed(span) = it.outcome => {
                let out = self.kernels.record([KERNEL, 2], by(it.origin), span)?;
                put!(out, ",\"dispatch_info\":{\"agent_id\":{\"handle\":", it.agent.0);
                put!(out, "},\"queue_id\":{\"handle\":", it.queue.0, "},\"kernel_id\":");
                put!(out, it.kernel.0, ",\"dispatch_id\":", it.id, ",\"private_segment_size\":");
                put!(out, it.scratch_bytes, ",\"group_segment_size\":", it.lds_bytes);
                let workgroup = it.workgroup.map(u32::from);
                for (key, [x, y, z]) in [("workgroup_size", workgroup), ("grid_size", it.grid)] {
                    put!(out, ",\"", key, "\":{\"x\":", x, ",\"y\":", y, ",\"z\":", z, "}");
                }
                put!(out, "}");
                (out, &it.context, span)
            }
            Event::Copy(it) if let Outcome::Timed(span) = it.outcome => {
                let out =
                    self.copies.record([COPY, it.direction as u32 + 1], by(it.origin), span)?;
                put!(out, ",\"src_agent_id\":{\"handle\":", it.source_agent.0);
                put!(out, "},\"dst_agent_id\":{\"handle\":", it.destination_agent.0);
                put!(out, "},\"bytes\":", it.bytes);
                (out, &it.context, span)
            }
            _ => return Ok(()),
        };
        put!(out, ",\"stream_id\":{\"handle\":", context.stream.unwrap_or_default().0, "}}");
        self.latest_ns = self.latest_ns.max(span.end_ns);
        Ok(())
    }
}

struct Calls {
    /// The kind and operation of each function.
    functions: FxHashMap<u16, ([u32; 2], Library)>,
    hsa: Array,
    hip: Array,
    rccl: Array,
    markers: Array,
    marker_texts: Array,
    latest_ns: u64,
}

impl Sink for Calls {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let (array, kind, by, start_ns, end_ns) = match event {
            Event::Call(it) if let Some(end_ns) = it.end_ns => {
                let known = self.functions.get(&it.function).copied();
                let (kind, library) = known.unwrap_or(([0, 0], Library::Hsa));
                let array = match library {
                    Library::Hsa => &mut self.hsa,
                    Library::Hip => &mut self.hip,
                    Library::Rccl => &mut self.rccl,
                };
                (array, kind, (it.thread, it.correlation), it.start_ns, end_ns)
            }
            Event::Marker(it) if let Some(end_ns) = it.end_ns => {
                let out = self.marker_texts.open()?;
                put!(out, "\"key\":", it.correlation, ",\"value\":");
                serde_json::to_writer(&mut *out, it.text)?;
                put!(out, "}");
                let kind = [MARKER, it.kind.is_range().into()];
                (&mut self.markers, kind, (it.thread, it.correlation), it.start_ns, end_ns)
            }
            _ => return Ok(()),
        };
        put!(array.record(kind, by, Span { start_ns, end_ns })?, "}");
        self.latest_ns = self.latest_ns.max(end_ns);
        Ok(())
    }
}

pub struct Json<'a> {
    source: &'a Source<'a>,
    operations: [Vec<String>; KINDS.len()],
    work: Work,
    calls: Calls,
}

impl<'a> Json<'a> {
    pub fn new(source: &'a Source) -> Self {
        use Direction::*;
        let mut operations = KINDS.map(|_| Vec::new());
        let copies = [HostToHost, HostToDevice, DeviceToHost, DeviceToDevice];
        let copies = [&["MEMORY_COPY_NONE"][..], &copies.map(spelling::direction)].concat();
        for (kind, names) in [
            (0, &["NONE"][..]),
            (MARKER, &["roctxMarkA", "roctxRangePushA"]),
            (COPY, &copies),
            (
                KERNEL,
                &["KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_ENQUEUE", "KERNEL_DISPATCH_COMPLETE"],
            ),
        ] {
            operations[kind as usize].extend(names.iter().map(|&name| name.to_owned()));
        }
        let functions = (0..ID_LIMIT as u16).filter_map(|id| {
            let domain = api::function(FunctionId(id))?.domain;
            let kind = KINDS.iter().position(|&kind| kind == domain.rocprof_name())?;
            operations[kind].push(function_name(id).into());
            Some((id, ([kind as u32, operations[kind].len() as u32 - 1], domain.library())))
        });
        let (functions, latest_ns) = (functions.collect(), source.catalog.process.start_ns);
        let [kernels, copies, hsa, hip, rccl, markers, marker_texts] =
            std::array::from_fn(|_| Array::new(&source.prefix));
        let calls = Calls { functions, hsa, hip, rccl, markers, marker_texts, latest_ns };
        Self { source, operations, work: Work { kernels, copies, latest_ns }, calls }
    }

    fn metadata(&self, counts: &Counts) -> Value {
        let process = &self.source.catalog.process;
        json!({
            "pid": process.pid,
            "init_time": process.start_ns,
            "fini_time": self.work.latest_ns.max(self.calls.latest_ns),
            "node": {"hostname": process.host},
            "command": process.command,
            "hsatrace": summary::description(self.source.capture, counts),
        })
    }

    fn kernel_symbols(&self) -> Value {
        let symbols = self.source.kernel_ids().into_iter().map(|id| kernel_json(self.source, id));
        names::with_deep_stack(|| symbols.collect())
    }
}

/// As rocprofv3 describes a kernel's symbol, here and in its database.
pub fn kernel_json(source: &Source, id: KernelId) -> Value {
    let kernel = source.kernel(id);
    let name = source.kernel_name(id);
    let is_renamed = id != kernel.id;
    let demangled = names::demangle(&kernel.symbol);
    json!({
        "kernel_id": id.0,
        "code_object_id": kernel.code_object.unwrap_or_default().0,
        "kernel_name": kernel.symbol,
        "formatted_kernel_name": name,
        "truncated_kernel_name": if is_renamed { name } else { names::shorten(&demangled) },
        "demangled_kernel_name": demangled,
        "kernel_object": kernel.address,
        "kernarg_segment_size": kernel.kernarg_bytes,
        "group_segment_size": kernel.static_lds_bytes,
        "private_segment_size": kernel.static_scratch_bytes,
        "sgpr_count": kernel.sgprs,
        "arch_vgpr_count": kernel.vgprs,
        "accum_vgpr_count": kernel.accum_vgprs,
    })
}

/// As rocprofv3 describes an agent, here and in its database.
pub fn agent_json(agent: &Agent) -> Value {
    let kind = match agent.kind {
        AgentKind::Other => 0,
        AgentKind::Cpu => 1,
        AgentKind::Gpu => 2,
    };
    let mut all = json!({
        "id": {"handle": agent.id.0},
        "type": kind,
        "node_id": agent.node,
        "logical_node_id": agent.id.0,
        "logical_node_type_id": agent.index,
        "name": agent.name,
        "vendor_name": agent.vendor,
        "product_name": agent.product,
        "model_name": agent.model,
    });
    for (name, value) in crate::csv::agent_properties(agent) {
        match name.rsplit_once('_') {
            Some((size, axis @ ("x" | "y" | "z"))) => all[size][axis] = value.into(),
            _ if name == "fw_version" => all[name]["uCode"] = value.into(),
            _ if name == "sdma_fw_version" => all[name]["uCodeSDMA"] = value.into(),
            _ => all[name] = value.into(),
        }
    }
    all
}

impl Exporter for Json<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        let agents = Value::from_iter(self.source.catalog.agents.values().map(agent_json));
        let kinds = KINDS.iter().zip(&self.operations);
        let kinds =
            Value::from_iter(kinds.map(|(kind, all)| json!({"kind": kind, "operations": all})));
        let head = format!(
            "{{\"rocprofiler-sdk-tool\":[{{\"metadata\":{},\n\"agents\":{agents},\n\
             \"kernel_symbols\":{},\n\"strings\":{{\"buffer_records\":{kinds},\n",
            self.metadata(counts),
            self.kernel_symbols(),
        );
        let mut draft = self.source.prefix.draft(SUFFIX);
        draft.drain(&mut head.into_bytes())?;
        let Self { work, calls, .. } = self;
        for (key, array, after) in [
            ("marker_api", &mut calls.marker_texts, "},\n\"buffer_records\":{"),
            ("kernel_dispatch", &mut work.kernels, ",\n"),
            ("memory_copy", &mut work.copies, ",\n"),
            ("hip_api", &mut calls.hip, ",\n"),
            ("hsa_api", &mut calls.hsa, ",\n"),
            ("rccl_api", &mut calls.rccl, ",\n"),
            ("marker_api", &mut calls.markers, "}}]}\n"),
        ] {
            array.move_to(key, &mut draft)?;
            draft.write_all(after.as_bytes())?;
        }
        Ok(draft.publish()?.into_iter().collect())
    }
}
