//! What a living process hands over.

use crate::model::{Hex, Kind, Report};
use hsatrace_capture::catalog::{AgentId, Catalog, QueueId};
use hsatrace_capture::event::Context;
use hsatrace_capture::standstill::Standstill;
use hsatrace_hsa::api::status_name;
use hsatrace_hsa::packet::Packet;
use std::collections::BTreeMap;

/// Why there is a report. The numbers are the runtime's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    MemoryFault {
        agent: Option<AgentId>,
        address: u64,
        reasons: u32,
    },
    /// The driver refused to free memory.
    MemoryError {
        agent: Option<AgentId>,
        address: u64,
    },
    QueueError {
        queue: Option<(QueueId, AgentId)>,
        status: u32,
    },
    Reset {
        agent: Option<AgentId>,
        cause: u32,
    },
    Hang {
        queue: QueueId,
        agent: AgentId,
    },
    Snapshot,
    /// A capture ends with work in flight.
    Ended,
}

const FAULT_REASONS: [(u32, &str); 8] = [
    (0, "page not present"),
    (1, "write to a read-only page"),
    (2, "page not executable"),
    (3, "page for the host only"),
    (4, "DRAM ECC error"),
    (5, "the address may be imprecise"),
    (6, "SRAM ECC error"),
    (31, "recovery from a hang"),
];

fn meaning_of(status: &str) -> Option<&'static str> {
    Some(match status.strip_prefix("HSA_STATUS_ERROR_")? {
        "EXCEPTION" => "a kernel trapped, as a failed device assert or abort() does",
        "ILLEGAL_INSTRUCTION" => "a kernel met an illegal instruction",
        "MEMORY_FAULT" => "a kernel accessed memory that it may not",
        "MEMORY_APERTURE_VIOLATION" => "a kernel used an address beyond all of the GPU's memory",
        "INCOMPATIBLE_ARGUMENTS" => "a launch has invalid dimensions",
        "INVALID_ALLOCATION" => "a launch asks for too much LDS",
        "INVALID_CODE_OBJECT" => "a launch names no valid kernel",
        "INVALID_PACKET_FORMAT" => "a packet is malformed",
        "INVALID_ARGUMENT" => "a launch has an invalid workgroup size",
        "INVALID_ISA" | "OUT_OF_REGISTERS" => "a kernel needs too many registers",
        "OUT_OF_RESOURCES" => "there is no scratch memory for a kernel",
        _ => return None,
    })
}

impl Incident {
    pub fn agent(&self) -> Option<AgentId> {
        match *self {
            Self::MemoryFault { agent, .. }
            | Self::MemoryError { agent, .. }
            | Self::Reset { agent, .. } => agent,
            Self::QueueError { queue, .. } => queue.map(|(_, agent)| agent),
            Self::Hang { agent, .. } => Some(agent),
            Self::Snapshot | Self::Ended => None,
        }
    }

    /// Whether `later` is the hang of a queue that this has stopped.
    pub fn explains(&self, later: &Self) -> bool {
        match (*self, *later) {
            (Self::QueueError { queue: failed, .. }, Self::Hang { queue, agent }) => {
                failed == Some((queue, agent))
            }
            (Self::MemoryFault { .. } | Self::Reset { .. }, Self::Hang { .. }) => {
                self.agent() == later.agent()
            }
            _ => false,
        }
    }

    pub(crate) fn describe(&self, report: &mut Report) {
        report.kind = match *self {
            Self::MemoryFault { address, reasons, .. } => {
                let given = FAULT_REASONS.iter().filter(|(bit, _)| reasons >> bit & 1 != 0);
                report.reasons = given.map(|&(_, reason)| reason.into()).collect();
                report.address = Some(Hex(address));
                Kind::MemoryFault
            }
            Self::MemoryError { address, .. } => {
                report.reasons.push("memory was freed while in use".into());
                report.address = Some(Hex(address));
                Kind::MemoryError
            }
            Self::QueueError { queue, status } => {
                let name = status_name(status).map_or_else(|| format!("{status:#x}"), String::from);
                report.reasons.extend(meaning_of(&name).map(String::from));
                (report.queue, report.status) = (queue.map(|(id, _)| id.0), Some(name));
                Kind::QueueError
            }
            Self::Reset { cause, .. } => {
                let causes = [(1, "the GPU hung"), (2, "ECC error")];
                let given = causes.iter().filter(|(bit, _)| cause & bit != 0);
                report.reasons = given.map(|&(_, reason)| reason.into()).collect();
                Kind::Reset
            }
            Self::Hang { queue, .. } => {
                report.queue = Some(queue.0);
                Kind::Hang
            }
            Self::Snapshot => Kind::Snapshot,
            Self::Ended => Kind::Ended,
        };
    }
}

pub struct Live {
    /// The process, its agents and its queues, in case the capture cannot be read.
    pub catalog: Catalog,
    pub state: Standstill,
    /// The oldest packets of each ring.
    pub slots: BTreeMap<(QueueId, u64), Slot>,
    /// Those that exist, and those freed last.
    pub allocations: Vec<Allocation>,
    /// `None` if the handle leads nowhere.
    pub signal_value: fn(u64) -> Option<i64>,
}

#[derive(Clone)]
pub struct Slot {
    /// Its header is invalid once an intercept queue has passed it on.
    pub packet: Packet,
    /// Of the kernel, if it is a dispatch.
    pub symbol: Option<String>,
    pub arguments: Option<Vec<Argument>>,
}

#[derive(Clone)]
pub struct Argument {
    pub name: Option<String>,
    pub offset: usize,
    /// False also if the kernel's metadata does not say.
    pub is_pointer: bool,
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub agent: Option<AgentId>,
    pub allocated: Deed,
    pub freed: Option<Deed>,
}

#[derive(Clone)]
pub struct Deed {
    pub thread: u32,
    pub at_ns: u64,
    pub context: Context,
}
