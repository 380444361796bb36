//! What a report holds. This is the schema of `--json`, which `docs/analysis.md` describes.

pub use crate::distribution::Statistics;
use hsatrace_capture::event::Counts;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Rises when a field is removed or changes its meaning.
pub const SCHEMA: u32 = 1;

/// Moments are nanoseconds since the first process began tracing.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub schema: u32,
    pub run: String,
    pub processes: Vec<Process>,
    pub counts: Counts,
    pub notes: Vec<String>,
    /// Captures that are damaged, cut or unreadable.
    pub errors: Vec<String>,
    /// The reports that the processes made of their GPU faults. See `docs/faults.md`.
    pub faults: Vec<hsatrace_incident::Report>,
    /// The processes that ended with work in flight or a thread waiting. See `docs/faults.md`.
    pub hangs: Vec<hsatrace_incident::Report>,
    /// Who is in an unfinished collective, and who did not enter it.
    pub stuck_collective: Vec<String>,
    pub findings: Vec<Finding>,
    pub gpus: Vec<Gpu>,
    pub kernels: Vec<KernelRow>,
    pub copies: Vec<CopyRow>,
    pub calls: Vec<CallRow>,
    pub ranges: Vec<RangeRow>,
    pub steps: Vec<Steps>,
    pub ranks: Vec<Rank>,
    #[serde(skip)]
    pub timeline: Timeline,
}

#[derive(Debug, Default, Serialize)]
pub struct Process {
    /// `rank 3` or `pid 4242`.
    pub label: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    pub capture: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    LaunchBound,
    NeedlessSync,
    SmallCopies,
    Spills,
    AllocationInLoop,
    LateRank,
    FailedCalls,
    Leaks,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub title: String,
    /// The most that a fix could save in one process.
    pub at_stake_ns: u64,
    pub count: u64,
    pub evidence: String,
    pub remedy: &'static str,
    /// Places in `processes`. The figures are those of the first.
    pub processes: Vec<usize>,
}

/// One GPU as one process used it, from its first work to its last.
#[derive(Debug, Default, Serialize)]
pub struct Gpu {
    pub process: usize,
    pub index: u32,
    pub name: String,
    pub start_ns: u64,
    pub span_ns: u64,
    pub busy_ns: u64,
    pub compute_ns: u64,
    pub communication_ns: u64,
    pub copy_ns: u64,
    /// Communication while no compute ran.
    pub exposed_communication_ns: u64,
    /// Copies while no kernel ran.
    pub exposed_copy_ns: u64,
    pub idle_ns: u64,
    pub idle: Idle,
    /// From the call to the kernel's start, for kernels that found the GPU idle.
    pub launch_latency: Statistics,
}

/// The four times add up to the GPU's idle time.
#[derive(Debug, Default, Serialize)]
pub struct Idle {
    pub gaps: u64,
    pub host_late_ns: u64,
    pub launch_ns: u64,
    pub barrier_ns: u64,
    pub unknown_ns: u64,
    /// What the host was in while it was late.
    pub host_calls: Vec<LateCall>,
    /// Whether `host_calls` comes from a sample.
    pub approximate: bool,
    pub longest: Vec<Gap>,
}

#[derive(Debug, Serialize)]
pub struct LateCall {
    /// `None` for the time outside any recorded call.
    pub name: Option<String>,
    pub total_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    HostLate,
    Launch,
    Barrier,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub start_ns: u64,
    pub duration_ns: u64,
    /// That of its largest part.
    pub cause: Cause,
    /// The call that filled most of that part.
    pub call: Option<String>,
    pub waits_on: Option<String>,
    /// The kernel or copy that ended it.
    pub next: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Compute,
    Communication,
    Copy,
}

impl Class {
    pub fn word(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Copy => "copy",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct KernelKey {
    pub name: Arc<str>,
    pub class: Class,
    /// If split by shape: the grid in work-items, and the workgroup.
    pub grid: Option<[u32; 3]>,
    pub workgroup: Option<[u16; 3]>,
    /// If split by code object: its URI.
    pub code_object: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct KernelRow {
    #[serde(flatten)]
    pub key: KernelKey,
    #[serde(flatten)]
    pub time: Statistics,
    pub share: f64,
    #[serde(flatten)]
    pub resources: Resources,
}

/// The most that any launch used, and the lowest occupancy that any had.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Resources {
    pub vgprs: u32,
    pub accum_vgprs: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub occupancy: Option<Occupancy>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Occupancy {
    pub waves: u64,
    pub most_waves: u64,
    pub limited_by: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Hardware,
    Vgprs,
    Sgprs,
    Lds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
    /// One of HIP's own kernels did it, which hides the direction.
    ByKernel,
    Fill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct CopyKey {
    pub direction: Route,
    /// The least size of its class, which ends where the next begins.
    pub from_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct CopyRow {
    #[serde(flatten)]
    pub key: CopyKey,
    #[serde(flatten)]
    pub time: Statistics,
    pub share: f64,
    pub bytes: u64,
    pub bytes_per_second: f64,
}

#[derive(Debug, Serialize)]
pub struct CallRow {
    pub name: String,
    #[serde(flatten)]
    pub time: Statistics,
    pub share: f64,
    /// `None` if the trace has no status for this function.
    pub failed: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct RangeRow {
    pub name: Arc<str>,
    #[serde(flatten)]
    pub time: Statistics,
    pub share: f64,
    /// The sum over the kernels and copies that were submitted in it.
    pub gpu_ns: u64,
}

/// The steps of one process.
#[derive(Debug, Serialize)]
pub struct Steps {
    pub process: usize,
    /// `range` or `graph`.
    pub source: &'static str,
    pub name: String,
    /// How many were left out as warm-up.
    pub warmup: usize,
    #[serde(flatten)]
    pub time: Statistics,
    /// Numbers of steps, the slowest first.
    pub outliers: Vec<usize>,
    pub each: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Step {
    /// Counts from 1, warm-up included.
    pub number: usize,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub gpu_ns: u64,
}

/// One GPU's part in the collectives that all took part in.
#[derive(Debug, Default, Serialize)]
pub struct Rank {
    /// A place in `gpus`.
    pub gpu: usize,
    pub collectives: u64,
    /// How often it was the last to arrive.
    pub late: u64,
    /// How long it waited for others.
    pub waited_ns: u64,
    /// How long it made each of the others wait, on average.
    pub caused_ns: u64,
    /// The range, or else the kernel, before whose collectives it caused most of that.
    pub late_in: Option<Arc<str>>,
}

/// A sample of the work, for drawing.
#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    /// Slices shorter than this are sampled.
    pub resolution_ns: u64,
    pub names: Vec<Arc<str>>,
    /// For each place in `gpus`: start, duration and place in `names`.
    pub gpus: Vec<BTreeMap<Class, Vec<[u64; 3]>>>,
}

impl Report {
    /// `GPU 0`, with its process if there are several.
    pub fn gpu_label(&self, gpu: &Gpu) -> String {
        match &self.processes[..] {
            [_] => format!("GPU {}", gpu.index),
            all => format!("{} GPU {}", all[gpu.process].label, gpu.index),
        }
    }
}
