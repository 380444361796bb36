//! Explains GPU faults and hangs.
//!
//! A capture says what was submitted, by whom, and what never finished. A living process adds its
//! rings, kernel arguments, signal values and allocations. [`explain`] takes either or both.

mod allocations;
pub mod evidence;
mod findings;
mod job;
pub mod model;
mod queues;
mod records;
mod signals;
mod text;
mod waves;

pub use job::{across_ranks, job_text};
pub use model::Report;
pub use waves::{WaveGroup, Waves};

use evidence::{Incident, Live};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::{AgentId, AgentKind, Catalog};
use hsatrace_capture::event::Context;
use hsatrace_config::Settings;
use hsatrace_hsa::api::{self, FunctionId};
use hsatrace_output::names::with_deep_stack;
use model::{Caller, Gpu, Hex, Thread};
use records::Records;
use std::path::Path;

/// Millions of records, and few enough to read within the time that a dying process has.
const NEWEST_BYTES: u64 = 64 << 20;

/// What follows `<name>_` in the name of a process's nth report on a `fault` or a `hang`.
pub fn file_ending(kind: &str, nth: u32) -> String {
    if nth == 1 { format!("{kind}.json") } else { format!("{kind}{nth}.json") }
}

/// What a process was doing when its capture ended.
pub fn from_capture(path: &Path, settings: &Settings) -> Report {
    explain(&Incident::Ended, Some(path), None, settings)
}

/// What cannot be read from `capture` is left out, and a note says why.
pub fn explain(
    incident: &Incident,
    capture: Option<&Path>,
    live: Option<&Live>,
    settings: &Settings,
) -> Report {
    with_deep_stack(|| assemble(incident, capture, live, settings))
}

fn assemble(
    incident: &Incident,
    capture: Option<&Path>,
    live: Option<&Live>,
    settings: &Settings,
) -> Report {
    let mut notes = Vec::new();
    let read = capture.and_then(|path| {
        let read = read(path, live, settings, &mut notes);
        read.map_err(|cause| notes.push(format!("calls and ranges are missing: {cause}"))).ok()
    });
    let (catalog, records) = read.unwrap_or_else(|| {
        (live.map(|live| live.catalog.clone()).unwrap_or_default(), Records::default())
    });
    let scene = Scene { catalog: &catalog, live, settings };
    let mut report = Report {
        schema: model::SCHEMA,
        process: (&catalog.process).into(),
        gpu: incident.agent().and_then(|agent| scene.gpu(agent)),
        queues: queues::describe(&records, &scene),
        copies: records.copies.iter().map(|copy| queues::describe_copy(copy, &scene)).collect(),
        threads: signals::describe_waits(&records.waits, &scene),
        last_collective: records.last_collective.as_ref().map(|it| queues::launch_of(it, &scene)),
        notes,
        ..Report::default()
    };
    incident.describe(&mut report);
    signals::connect(&mut report, &scene);
    report.running = queues::running(&report);
    report.allocations = allocations::around(&report, &scene);
    report.findings = findings::of(&report);
    report
}

fn read(
    path: &Path,
    live: Option<&Live>,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<(Catalog, Records), Box<dyn std::error::Error>> {
    let mut capture = Capture::open(path)?;
    if capture.keep_newest(NEWEST_BYTES) {
        notes.push("only the newest 64 MiB of the capture were searched for work and waits".into());
    }
    // Whoever reads a capture from outside shows these already.
    if live.is_some() {
        notes.extend_from_slice(&[capture.problems(), &capture.catalog().notes].concat());
    }
    Ok((capture.catalog().clone(), Records::read(&capture, live, settings)?))
}

/// Turns ids and times into what a reader sees.
struct Scene<'a> {
    catalog: &'a Catalog,
    live: Option<&'a Live>,
    settings: &'a Settings,
}

impl Scene<'_> {
    fn state(&self) -> Option<&hsatrace_capture::standstill::Standstill> {
        self.live.map(|live| &live.state).or(self.catalog.standstill.as_ref())
    }

    /// A capture does not say when its process died.
    fn ago(&self, ns: u64) -> Option<u64> {
        self.live.map(|live| live.state.at_ns.saturating_sub(ns))
    }

    fn gpu(&self, id: AgentId) -> Option<Gpu> {
        let agent = self.catalog.agents.get(&id).filter(|agent| agent.kind == AgentKind::Gpu)?;
        Some(Gpu {
            index: agent.index,
            node: agent.node,
            name: agent.name.clone(),
            product: agent.product.clone(),
            pci_address: agent.pci_address.clone(),
        })
    }

    fn gpu_index(&self, id: AgentId) -> Option<u32> {
        self.gpu(id).map(|gpu| gpu.index)
    }

    fn thread(&self, id: u32) -> Thread {
        Thread { id, name: self.catalog.threads.get(&id).map(|thread| thread.name.clone()) }
    }

    fn caller(&self, thread: u32, at_ns: u64, context: &Context) -> Caller {
        Caller {
            thread: self.thread(thread),
            call: context.function.and_then(function_name),
            ranges: context.ranges.iter().map(|it| self.catalog.name(it.name).into()).collect(),
            stream: context.stream.map(|stream| stream.0),
            correlation_id: None,
            ago_ns: self.ago(at_ns),
        }
    }

    fn signal(&self, handle: u64) -> model::Signal {
        let value = self.live.and_then(|live| (live.signal_value)(handle));
        model::Signal { handle: Hex(handle), value, completed_by: Vec::new() }
    }
}

fn function_name(id: u16) -> Option<String> {
    api::function(FunctionId(id)).map(|function| function.name.into())
}
