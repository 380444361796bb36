//! Synthetic captures.
#![allow(dead_code, reason = "each user needs only some of this")]

use hsatrace_capture::catalog::*;
use hsatrace_capture::event::*;
use hsatrace_capture::{Builder, Capture, Definition};
use hsatrace_config::{Format, KernelNames};
use hsatrace_hsa::api::FUNCTIONS;
use hsatrace_output::Export;
use std::path::{Path, PathBuf};

/// 200 days of uptime, at which a double no longer holds nanoseconds.
pub const START: u64 = 17_280_000_000_000_000;
pub const THREAD: u32 = 4243;
pub const DOORBELL: u64 = 0x7f00_0000_2000;
const CPU: AgentId = AgentId(0);
const GPU: AgentId = AgentId(1);

pub fn process(run: &str) -> Process {
    Process {
        run: run.into(),
        host: "node".into(),
        pid: 4242,
        command: vec!["./app".into(), "--steps=2".into()],
        start_ns: START,
        tracer_version: "0.1.0".into(),
        ..Process::default()
    }
}

/// One CPU, one GPU with one queue, and a kernel for each symbol, numbered from 1.
pub fn builder(path: &Path, run: &str, symbols: &[&str]) -> Builder {
    builder_of(path, process(run), symbols)
}

pub fn builder_of(path: &Path, process: Process, symbols: &[&str]) -> Builder {
    let builder = Builder::create(path, process).unwrap();
    let cpu = Agent { id: CPU, kind: AgentKind::Cpu, name: "EPYC".into(), ..Agent::default() };
    let gpu = Agent {
        id: GPU,
        kind: AgentKind::Gpu,
        node: 3,
        handles: vec![0x5000],
        name: "gfx90a".into(),
        product: "Instinct, \"synthetic\"".into(),
        pci_address: Some("0000:c1:00.0".into()),
        properties: [("simd_count".into(), 416), ("simd_per_cu".into(), 4)].into(),
        ..Agent::default()
    };
    builder.define(Definition::Agent(cpu));
    builder.define(Definition::Agent(gpu));
    let life = Lifetime { from_ns: START, until_ns: None };
    let queue = Queue {
        id: QueueId(1),
        agent: GPU,
        doorbell: DOORBELL,
        slots: 64,
        life,
        ..Queue::default()
    };
    builder.define(Definition::Queue(queue));
    let uri = "file:///app#offset=4096&size=512".into();
    let object = CodeObject { id: CodeObjectId(1), uri, life, ..CodeObject::default() };
    builder.define(Definition::CodeObject(object));
    builder.define(Definition::Thread(Thread { id: THREAD, name: "worker".into() }));
    for (id, &symbol) in (1..).zip(symbols) {
        builder.define(Definition::Kernel(Kernel {
            id: KernelId(id),
            symbol: symbol.into(),
            static_lds_bytes: 600,
            vgprs: 32,
            accum_vgprs: 4,
            sgprs: 16,
            ..Kernel::default()
        }));
    }
    builder
}

/// Times count from [`START`], here and below.
pub fn span(start: u64, end: u64) -> Span {
    Span { start_ns: START + start, end_ns: START + end }
}

pub fn timed(start: u64, end: u64) -> Outcome {
    Outcome::Timed(span(start, end))
}

pub fn origin(correlation: u64, at: u64) -> Origin {
    Origin { thread: THREAD, correlation, has_call: true, submit_ns: START + at }
}

pub fn dispatch(id: u64, kernel: u32, origin: Origin, outcome: Outcome) -> Dispatch {
    Dispatch {
        id,
        kernel: KernelId(kernel),
        agent: GPU,
        queue: QueueId(1),
        packet: id,
        grid: [1024, 1, 1],
        workgroup: [256, 1, 1],
        lds_bytes: 700,
        scratch_bytes: 8,
        origin,
        context: Default::default(),
        outcome,
    }
}

pub fn barrier(packet: u64, origin: Origin, outcome: Outcome) -> Barrier {
    Barrier {
        kind: BarrierKind::And,
        agent: GPU,
        queue: QueueId(1),
        packet,
        waits_on: [0x9000, 0, 0x9040, 0, 0],
        completion_signal: if outcome == Outcome::Untimed { 0 } else { 0x9080 },
        origin,
        outcome,
    }
}

pub fn upload(bytes: u64, origin: Origin, outcome: Outcome) -> MemoryCopy {
    MemoryCopy {
        kind: CopyKind::Async,
        direction: Direction::HostToDevice,
        agent: GPU,
        source_agent: CPU,
        destination_agent: GPU,
        source: 0x1000,
        destination: 0x7f00_0010_0000,
        bytes,
        origin,
        context: Default::default(),
        outcome,
    }
}

pub fn memory(operation: MemoryOperation, span: Span) -> MemoryEvent {
    let is_free = operation == MemoryOperation::Free;
    MemoryEvent {
        operation,
        agent: (!is_free).then_some(GPU),
        queue: (operation == MemoryOperation::ScratchAllocate).then_some(QueueId(1)),
        address: 0x7f00_0010_0000,
        bytes: if is_free { 0 } else { 4096 },
        flags: 0,
        thread: THREAD,
        correlation: 9,
        span,
    }
}

pub fn function(name: &str) -> u16 {
    FUNCTIONS.iter().find(|function| function.name == name).unwrap().id.0
}

pub fn call(function: u16, correlation: u64, span: Span, arguments: &[u64]) -> Call<'_> {
    let Span { start_ns, end_ns } = span;
    let end_ns = Some(end_ns);
    Call {
        function,
        thread: THREAD,
        correlation,
        start_ns,
        end_ns,
        result: 0,
        arguments,
        stack: &[],
    }
}

/// Launch `n` of a busy program: a doorbell call, and the kernel that it starts.
pub fn launch(builder: &mut Builder, doorbell_function: u16, n: u64, kernels: u64) {
    let at = n * 1271;
    builder.add(Event::Call(&call(doorbell_function, n, span(at, at + 301), &[DOORBELL, n])));
    let outcome = timed(at + 5003, at + 5003 + 1271);
    builder.add(Event::Dispatch(&dispatch(n, (1 + n % kernels) as u32, origin(n, at), outcome)));
}

pub fn export(capture: &Path, formats: &[Format], folder: Option<&Path>) -> Vec<PathBuf> {
    let export = Export { folder, ..Export::new(formats, KernelNames::Full) };
    export.write(&Capture::open(capture).unwrap()).unwrap().files
}

pub fn column(file: &Path, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(file).unwrap();
    let at = reader.headers().unwrap().iter().position(|column| column == name).unwrap();
    reader.records().map(|row| row.unwrap()[at].to_owned()).collect()
}
