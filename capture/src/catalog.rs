//! The things that events refer to. They are stored as JSON, so a field added later needs a default.

use crate::standstill::Standstill;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Position among the runtime's agents, CPUs included: rocprofv3's "Agent N".
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct AgentId(pub u16);

/// Counts from 1 and is never reused within a process.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct QueueId(pub u32);

/// Counts from 1. A kernel that is loaded again gets a new id.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct KernelId(pub u32);

/// Counts from 1 and is never reused within a process.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct CodeObjectId(pub u32);

/// A HIP stream. 0 is the null stream of the work's GPU; the others count from 1 and are never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u32);

/// An executable HIP graph. Counts from 1 and is never reused within a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GraphId(pub u32);

/// The text of a range. Counts from 1, and equal texts have equal ids within a process.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct NameId(pub u32);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Shared by the processes of one job.
    pub run: String,
    pub host: String,
    pub pid: u32,
    pub parent_pid: u32,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    /// When tracing began, on `CLOCK_BOOTTIME`.
    pub start_ns: u64,
    /// The same moment in nanoseconds since the Unix epoch.
    pub start_unix_ns: u64,
    pub tracer_version: String,
    /// Whether HIP was loaded by then. If so, HSA calls can be HIP's and not the program's.
    pub has_hip: bool,
    /// The settings of the run, each as it would be written in its variable.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentKind {
    Cpu,
    Gpu,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub id: AgentId,
    pub kind: AgentKind,
    /// Position among the visible agents of its kind: HIP's device number.
    pub index: u32,
    /// The driver's topology node, which hidden devices do not shift.
    pub node: u32,
    /// One handle for each time the runtime was started.
    pub handles: Vec<u64>,
    /// The instruction set for a GPU, such as `gfx90a`.
    pub name: String,
    pub vendor: String,
    pub product: String,
    /// The driver's name for the node.
    pub model: String,
    pub pci_address: Option<String>,
    pub ticks_per_second: u64,
    /// The driver's node properties under their own names, plus `gpu_id`, `workgroup_max_size`,
    /// `grid_max_size`, `workgroup_max_dim_{x,y,z}`, `grid_max_dim_{x,y,z}` and `family_id`.
    pub properties: BTreeMap<String, u64>,
}

/// From creation to destruction, on `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifetime {
    pub from_ns: u64,
    pub until_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub id: QueueId,
    pub agent: AgentId,
    /// The address of its `hsa_queue_t`.
    pub handle: u64,
    /// `hsa_queue_t::id`.
    pub runtime_id: u64,
    pub doorbell: u64,
    pub slots: u32,
    /// `hsa_queue_t::type`.
    pub kind: u32,
    pub life: Lifetime,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeObject {
    pub id: CodeObjectId,
    pub agent: Option<AgentId>,
    pub executable: u64,
    pub uri: String,
    pub load_base: u64,
    pub load_size: u64,
    pub load_delta: i64,
    pub life: Lifetime,
}

/// Only kernels that were launched are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kernel {
    pub id: KernelId,
    /// The symbol as loaded, `.kd` included, or the address if there is none.
    pub symbol: String,
    pub address: u64,
    pub code_object: Option<CodeObjectId>,
    pub static_lds_bytes: u32,
    pub static_scratch_bytes: u32,
    pub kernarg_bytes: u32,
    pub vgprs: u32,
    pub accum_vgprs: u32,
    pub sgprs: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub id: u32,
    pub name: String,
}

/// A host executable or library that a call stack leads through.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub path: String,
    /// What the loader added to the file's addresses.
    pub bias: u64,
    /// The addresses `start..end` held it.
    pub start: u64,
    pub end: u64,
    /// The file's modification time in nanoseconds since the Unix epoch, which shows a rebuilt one.
    pub modified_ns: u64,
    /// When a stack first led through it. Of two at one address, the later replaced the earlier.
    pub seen_ns: u64,
}

/// How the capture ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The process closed it.
    Closed,
    /// The process died, and its buffers were recovered: nothing is missing.
    Died,
    /// The process is still writing it.
    Live,
    /// The end is missing, and so are the buffers that held it.
    #[default]
    Cut,
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub process: Process,
    pub agents: BTreeMap<AgentId, Agent>,
    pub queues: BTreeMap<QueueId, Queue>,
    pub code_objects: BTreeMap<CodeObjectId, CodeObject>,
    pub kernels: BTreeMap<KernelId, Kernel>,
    pub threads: BTreeMap<u32, Thread>,
    /// Those of the ranges in which work was submitted.
    pub names: BTreeMap<NameId, String>,
    /// In order of `seen_ns`.
    pub modules: Vec<Module>,
    /// Sentences that belong in every summary, such as a limit that was reached.
    pub notes: Vec<String>,
    /// Those of the notes that leave the HSA calls whole.
    pub asides: BTreeSet<String>,
    /// The latest.
    pub standstill: Option<Standstill>,
    pub ending: Ending,
}

impl Catalog {
    /// The text of a range. A note says so if a run had too many different ones to store them all.
    pub fn name(&self, id: NameId) -> &str {
        self.names.get(&id).map_or("(unnamed range)", String::as_str)
    }
}
