//! What the reader yields. All times are nanoseconds on `CLOCK_BOOTTIME`.

use crate::catalog::{AgentId, KernelId, QueueId};
pub use crate::context::{Collective, Context, GraphNode, Range, Ranges, Task};
use serde::{Deserialize, Serialize};

/// Times as measured: a device can report an end before the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Span {
    pub fn is_inverted(self) -> bool {
        self.end_ns < self.start_ns
    }

    /// Zero if inverted, so that sums never wrap.
    pub fn duration_ns(self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

/// Who submitted a piece of work, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub thread: u32,
    pub correlation: u64,
    /// Whether a recorded call has this correlation id. If so, `submit_ns` lies within that call.
    pub has_call: bool,
    pub submit_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Timed(Span),
    /// Finished, but the device left no stamps or none were asked for.
    Untimed,
    /// Refused with this `hsa_status_t`, or completed with this negative signal value.
    Failed(i64),
    Unfinished,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// Counts from 1 across the process, in order of submission.
    pub id: u64,
    pub kernel: KernelId,
    pub agent: AgentId,
    pub queue: QueueId,
    /// The packet's write index in its queue.
    pub packet: u64,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    /// Static and dynamic together.
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub origin: Origin,
    pub context: Context,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierKind {
    And,
    Or,
    Value,
}

/// A barrier without a completion signal is `Untimed` from the start: nothing reports its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    pub kind: BarrierKind,
    pub agent: AgentId,
    pub queue: QueueId,
    pub packet: u64,
    /// Signal handles; 0 is an empty place.
    pub waits_on: [u64; 5],
    pub completion_signal: u64,
    pub origin: Origin,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CopyKind {
    Async,
    OnEngine,
    Rect,
    Batch,
    /// `hsa_memory_copy`, timed on the host.
    Sync,
    /// `hsa_amd_memory_fill`, timed on the host. Its source is its destination.
    Fill,
}

impl CopyKind {
    /// No completion follows such a copy.
    pub fn is_timed_on_host(self) -> bool {
        matches!(self, Self::Sync | Self::Fill)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryCopy {
    pub kind: CopyKind,
    pub direction: Direction,
    /// The agent that carried it out.
    pub agent: AgentId,
    /// The owners of the memory, whatever agents the caller named.
    pub source_agent: AgentId,
    pub destination_agent: AgentId,
    pub source: u64,
    pub destination: u64,
    pub bytes: u64,
    pub origin: Origin,
    pub context: Context,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    /// A `FunctionId`. `hsatrace_hsa::api::function` gives its name and domain: HSA, HIP or RCCL.
    pub function: u16,
    pub thread: u32,
    pub correlation: u64,
    pub start_ns: u64,
    /// `None` for a blocking call that never returned.
    pub end_ns: Option<u64>,
    pub result: u64,
    /// Raw words, which the function's description can format.
    pub arguments: &'a [u64],
    /// Return addresses, innermost first; empty unless `backtrace` matched.
    pub stack: &'a [u64],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MarkerKind {
    Mark,
    /// From a push to its pop. These nest within their thread.
    Nested,
    /// From a start to its stop, which any thread may call. These can overlap.
    StartStop,
    /// A pop or stop that had no range to end. Its text is the function's name.
    Unmatched,
    /// A pause or resume. Its text is the function's name.
    Control,
}

/// A roctx range, or a moment, whose end is its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker<'a> {
    pub kind: MarkerKind,
    /// Bytes that are not UTF-8 read as U+FFFD.
    pub text: &'a str,
    /// The one that began it.
    pub thread: u32,
    pub correlation: u64,
    /// How many nested ranges its thread had open before it.
    pub depth: u32,
    pub start_ns: u64,
    /// `None` for a range that was never closed.
    pub end_ns: Option<u64>,
}

impl MarkerKind {
    pub fn is_range(self) -> bool {
        matches!(self, Self::Nested | Self::StartStop)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryOperation {
    Allocate,
    Free,
    VirtualAllocate,
    VirtualFree,
    ScratchAllocate,
    ScratchFree,
    ScratchReclaim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryEvent {
    pub operation: MemoryOperation,
    /// `None` for a free.
    pub agent: Option<AgentId>,
    /// Scratch only.
    pub queue: Option<QueueId>,
    /// The handle, for virtual memory.
    pub address: u64,
    /// 0 for a free.
    pub bytes: u64,
    pub flags: u32,
    pub thread: u32,
    pub correlation: u64,
    pub span: Span,
}

/// Work comes in order of completion within its queue, and unfinished work last.
/// Calls and markers come in order of their ends within their thread. There is no order across them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Dispatch(&'a Dispatch),
    Barrier(&'a Barrier),
    Copy(&'a MemoryCopy),
    Call(&'a Call<'a>),
    Memory(&'a MemoryEvent),
    Marker(&'a Marker<'a>),
}

/// What a capture holds and what it does not. Every summary shows these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// With times.
    pub kernels: u64,
    /// With times.
    pub copies: u64,
    pub calls: u64,
    /// Kernels and copies that a filter or a pause left out.
    pub filtered: u64,
    /// Kernels and copies without times: still running, failed or unstamped.
    pub unfinished: u64,
    /// Packets that bypassed the API or are of an unknown kind.
    pub unseen: u64,
    /// Records that a failed, full or stalled disk cost, or that lay in a damaged block.
    pub lost: u64,
    /// Kernels and copies whose end precedes their start.
    pub inverted: u64,
    pub damaged_blocks: u64,
}

impl Counts {
    pub fn merge(&mut self, other: &Self) {
        macro_rules! add {
            ($($count:ident),+) => { *self = Self { $($count: self.$count.saturating_add(other.$count)),+ } };
        }
        add!(kernels, copies, calls, filtered, unfinished, unseen, lost, inverted, damaged_blocks);
    }
}
