//! Names that several formats share. They are rocprofv3's, where it has one.

use crate::calls::function_name;
use hsatrace_capture::catalog::{Agent, AgentId, AgentKind, Catalog};
use hsatrace_capture::event::{
    BarrierKind, CopyKind, Direction, MarkerKind, MemoryCopy, MemoryOperation, Outcome, Range, Task,
};
use hsatrace_hsa::api;
use std::borrow::Cow;

pub fn direction(direction: Direction) -> &'static str {
    match direction {
        Direction::HostToHost => "MEMORY_COPY_HOST_TO_HOST",
        Direction::HostToDevice => "MEMORY_COPY_HOST_TO_DEVICE",
        Direction::DeviceToHost => "MEMORY_COPY_DEVICE_TO_HOST",
        Direction::DeviceToDevice => "MEMORY_COPY_DEVICE_TO_DEVICE",
    }
}

pub fn copy_method(kind: CopyKind) -> &'static str {
    match kind {
        CopyKind::Async => "ASYNC",
        CopyKind::OnEngine => "ON_ENGINE",
        CopyKind::Rect => "RECT",
        CopyKind::Batch => "BATCH",
        CopyKind::Sync => "SYNC",
        CopyKind::Fill => "FILL",
    }
}

pub fn barrier(kind: BarrierKind) -> &'static str {
    match kind {
        BarrierKind::And => "BARRIER_AND",
        BarrierKind::Or => "BARRIER_OR",
        BarrierKind::Value => "BARRIER_VALUE",
    }
}

pub fn memory_operation(operation: MemoryOperation) -> &'static str {
    match operation {
        MemoryOperation::Allocate => "MEMORY_ALLOCATION_ALLOCATE",
        MemoryOperation::Free => "MEMORY_ALLOCATION_FREE",
        MemoryOperation::VirtualAllocate => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
        MemoryOperation::VirtualFree => "MEMORY_ALLOCATION_VMEM_FREE",
        MemoryOperation::ScratchAllocate => "SCRATCH_MEMORY_ALLOC",
        MemoryOperation::ScratchFree => "SCRATCH_MEMORY_FREE",
        MemoryOperation::ScratchReclaim => "SCRATCH_MEMORY_ASYNC_RECLAIM",
    }
}

pub fn status(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Timed(_) => "TIMED",
        Outcome::Untimed => "UNTIMED",
        Outcome::Failed(_) => "FAILED",
        Outcome::Unfinished => "UNFINISHED",
    }
}

pub fn marker_domain(kind: MarkerKind) -> &'static str {
    if kind == MarkerKind::Control { "MARKER_CONTROL_API" } else { "MARKER_CORE_RANGE_API" }
}

pub fn marker_kind(kind: MarkerKind) -> &'static str {
    match kind {
        MarkerKind::Mark => "MARK",
        MarkerKind::Nested => "PUSH_POP",
        MarkerKind::StartStop => "START_STOP",
        MarkerKind::Unmatched => "UNMATCHED",
        MarkerKind::Control => "CONTROL",
    }
}

/// Outermost first.
pub fn range_path(ranges: &[Range], catalog: &Catalog) -> String {
    Vec::from_iter(ranges.iter().map(|range| catalog.name(range.name))).join(" > ")
}

/// `COPY`, `FILL` or the RCCL function, with the bytes.
pub fn operation(task: &Task) -> Option<(Cow<'static, str>, u64)> {
    match *task {
        Task::Other | Task::Graph(_) => None,
        Task::Copy { bytes } => Some(("COPY".into(), bytes)),
        Task::Fill { bytes } => Some(("FILL".into(), bytes)),
        Task::Collective(it) => Some((function_name(it.function), it.bytes)),
    }
}

pub const NEVER_CLOSED: &str = "NEVER_CLOSED";
pub const NEVER_RETURNED: &str = "NEVER_RETURNED";

/// Empty unless the work failed.
pub fn error(outcome: Outcome) -> String {
    match outcome {
        Outcome::Failed(value @ ..0) => format!("signal value {value}"),
        Outcome::Failed(status) => api::status_name(status as u32)
            .map_or_else(|| format!("status {status:#x}"), str::to_owned),
        _ => String::new(),
    }
}

pub fn agent_type(kind: AgentKind) -> &'static str {
    match kind {
        AgentKind::Cpu => "CPU",
        AgentKind::Gpu => "GPU",
        AgentKind::Other => "UNK",
    }
}

/// `GPU 0`, numbered as HIP numbers devices.
pub fn device(agent: &Agent) -> String {
    format!("{} {}", agent_type(agent.kind), agent.index)
}

/// As a timeline heads its tracks.
pub fn device_title(catalog: &Catalog, agent: AgentId) -> String {
    match catalog.agents.get(&agent) {
        Some(known) => format!("{}: {} ({})", device(known), known.product, known.name),
        None => format!("Agent {}", agent.0),
    }
}

pub fn copy_name(copy: &MemoryCopy) -> &'static str {
    if copy.kind == CopyKind::Fill { "MEMORY_FILL" } else { direction(copy.direction) }
}

pub fn is_scratch(operation: MemoryOperation) -> bool {
    use MemoryOperation::{ScratchAllocate, ScratchFree, ScratchReclaim};
    matches!(operation, ScratchAllocate | ScratchFree | ScratchReclaim)
}
