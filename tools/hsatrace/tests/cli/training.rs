//! The synthetic capture of one rank of a training job, with ranges, HIP calls and collectives.

use crate::sandbox::Sandbox;
use crate::synthetic::*;
use hsatrace_capture::catalog::{GraphId, NameId, Process};
use hsatrace_capture::event::*;
use hsatrace_capture::{Builder, Definition};
use hsatrace_hsa::api::hip;

pub const US: u64 = 1000;
pub const STEPS: u64 = 40;

pub fn hip(name: &str) -> u16 {
    hip::CALLS.iter().find(|call| call.function.name == name).unwrap().function.id.0
}

/// A step copies its batch in 100 us, runs the first three kernels four times each, and ends with a
/// collective of 300 us. The first step loads its kernels for 20 ms.
#[derive(Clone)]
pub struct Training {
    pub run: &'static str,
    pub started_s: u64,
    pub symbols: [&'static str; 4],
    pub kernel_ns: [u64; 3],
    /// Each kernel takes up to this much longer, at random.
    pub jitter_ns: u64,
    pub ranks: u32,
    /// This rank computes half as fast.
    pub slow_rank: Option<u32>,
    /// In this step the host needs 10 ms to find its batch.
    pub slow_step: Option<u64>,
    /// Graph replays in place of ranges.
    pub is_graph: bool,
    pub step_name: &'static str,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            run: "first",
            started_s: 1,
            symbols: ["gemm.kd", "attention.kd", "layer_norm.kd", "ncclDevKernel_Generic.kd"],
            kernel_ns: [400 * US, 200 * US, 50 * US],
            jitter_ns: 0,
            ranks: 1,
            slow_rank: None,
            slow_step: None,
            is_graph: false,
            step_name: "step",
        }
    }
}

struct Rank {
    builder: Builder,
    ids: u64,
    host_ns: u64,
    gpu_ns: u64,
}

impl Rank {
    fn call(&mut self, name: &str, taken_ns: u64) -> Origin {
        self.ids += 1;
        let start_ns = self.host_ns;
        self.host_ns += taken_ns;
        self.builder.add(Event::Call(&call(
            hip(name),
            self.ids,
            span(start_ns, self.host_ns),
            &[],
        )));
        origin(self.ids, start_ns)
    }

    fn run(&mut self, ns: u64) -> Outcome {
        let start_ns = self.gpu_ns.max(self.host_ns);
        self.gpu_ns = start_ns + ns;
        timed(start_ns, self.gpu_ns)
    }

    fn launch(&mut self, kernel: u32, ns: u64, context: &Context) {
        let (origin, outcome) = (self.call("hipLaunchKernel", 5 * US), self.run(ns));
        let plain = dispatch(self.ids, kernel, origin, outcome);
        let work = Dispatch { context: context.clone(), scratch_bytes: 0, ..plain };
        self.builder.add(Event::Dispatch(&work));
    }
}

impl Training {
    /// Into the folder `hsatrace-out/RUN`.
    pub fn write(&self, sandbox: &Sandbox) {
        let folder = sandbox.path("hsatrace-out").join(self.run);
        std::fs::create_dir_all(&folder).unwrap();
        for rank in 0..self.ranks {
            let process = Process {
                rank: Some(rank),
                pid: 100 + rank,
                has_hip: true,
                command: vec!["python".into(), "train.py".into()],
                start_unix_ns: self.started_s * 1_000_000_000,
                ..process(self.run)
            };
            let builder =
                builder_of(&folder.join(format!("{rank}_capture.htr")), process, &self.symbols);
            let mut writer = Rank { builder, ids: 1000, host_ns: 0, gpu_ns: 0 };
            (1..=STEPS).for_each(|step| self.step(&mut writer, rank, step));
            writer.builder.finish().unwrap();
        }
    }

    fn step(&self, out: &mut Rank, rank: u32, step: u64) {
        let (start_ns, text) = (out.host_ns, format!("{} {step}", self.step_name));
        let mut context = Context::default();
        if self.is_graph {
            context.task =
                Task::Graph(GraphNode { graph: GraphId(1), launch: step as u32, position: 0 });
        } else {
            out.builder.define(Definition::Name(NameId(step as u32), text.clone()));
            context.ranges = [Range { id: step, name: NameId(step as u32) }].into_iter().collect();
        }
        out.host_ns += if self.slow_step == Some(step) { 10_000 * US } else { 0 };
        let (origin, outcome) = (out.call("hipMemcpyAsync", 5 * US), out.run(100 * US));
        let copy = MemoryCopy { context: context.clone(), ..upload(2 << 20, origin, outcome) };
        out.builder.add(Event::Copy(&copy));
        if step == 1 {
            out.call("hipModuleLoad", 20_000 * US);
        }
        let is_slow = self.slow_rank == Some(rank);
        for (nth, kernel) in (0..12).zip((1..=3).cycle()) {
            let draw = ((step * 12 + nth) * (self.started_s + 7))
                .pow(2)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let ns = self.kernel_ns[kernel as usize - 1] + (draw >> 32) % (self.jitter_ns + 1);
            out.launch(kernel, if is_slow { 2 * ns } else { ns }, &context);
        }
        let wait_ns = if self.slow_rank.is_some() && !is_slow {
            4 * self.kernel_ns.iter().sum::<u64>()
        } else {
            0
        };
        out.launch(4, 300 * US + wait_ns, &context);
        out.call("hipStreamSynchronize", out.gpu_ns - out.host_ns);
        if !self.is_graph {
            let Span { start_ns, end_ns } = span(start_ns, out.host_ns);
            out.builder.add(Event::Marker(&Marker {
                kind: MarkerKind::Nested,
                text: &text,
                thread: THREAD,
                correlation: step,
                depth: 0,
                start_ns,
                end_ns: Some(end_ns),
            }));
        }
    }
}

pub fn json(sandbox: &Sandbox, arguments: &str) -> serde_json::Value {
    serde_json::from_str(&sandbox.hsatrace(&format!("{arguments} --json")).expect(0, "").stdout)
        .unwrap()
}
