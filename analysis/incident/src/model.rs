//! The report, as its JSON has it.

use crate::Waves;
use hsatrace_capture::catalog;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

/// Rises when a field goes or changes its meaning.
pub const SCHEMA: u32 = 1;

/// An address or a handle. It is text in JSON, whose readers round large numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hex(pub u64);

impl fmt::Display for Hex {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let number = u64::from_str_radix(text.trim_start_matches("0x"), 16);
        number.map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub kind: Kind,
    pub process: Process,
    pub gpu: Option<Gpu>,
    /// The one that failed or hangs.
    pub queue: Option<u32>,
    /// The driver gives only the page of a fault.
    pub address: Option<Hex>,
    pub reasons: Vec<String>,
    /// The `hsa_status_t` of a queue error.
    pub status: Option<String>,
    /// The likely causes, most likely first.
    pub findings: Vec<String>,
    /// The dispatches that were running: after a fault those of its GPU, and otherwise all.
    pub running: Vec<Packet>,
    /// Those at or next to `address`, most suspect first.
    pub allocations: Vec<Allocation>,
    pub queues: Vec<Queue>,
    /// The unfinished ones.
    pub copies: Vec<MemoryCopy>,
    /// Those in a call that waits.
    pub threads: Vec<Wait>,
    /// Queues that each wait for the next, and the last for the first.
    pub cycles: Vec<Vec<u32>>,
    /// The last one that finished.
    pub last_collective: Option<Launch>,
    pub waves: Option<Waves>,
    /// The name of the file with the flight recorder's window.
    pub window: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    MemoryFault,
    MemoryError,
    QueueError,
    Reset,
    Hang,
    Snapshot,
    #[default]
    Ended,
}

impl Kind {
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Hang | Self::Snapshot | Self::Ended)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
}

impl From<&catalog::Process> for Process {
    fn from(process: &catalog::Process) -> Self {
        Self { host: process.host.clone(), pid: process.pid, rank: process.rank }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    /// HIP's device number.
    pub index: u32,
    /// As in the runtime's own message.
    pub node: u32,
    pub name: String,
    pub product: String,
    pub pci_address: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: u32,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub thread: Thread,
    /// The outermost HIP or RCCL function.
    pub call: Option<String>,
    /// Outermost first.
    pub ranges: Vec<String>,
    pub stream: Option<u32>,
    pub correlation_id: Option<u64>,
    pub ago_ns: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub id: u32,
    pub gpu: Option<u32>,
    #[serde(rename = "type")]
    pub kind: String,
    pub slots: u32,
    /// How long its oldest packet has been that, at least.
    pub still_ns: Option<u64>,
    pub unfinished: u64,
    /// The oldest of those, in order.
    pub packets: Vec<Packet>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packet {
    pub queue: u32,
    pub packet: u64,
    #[serde(rename = "type")]
    pub kind: PacketKind,
    pub state: State,
    #[serde(flatten)]
    pub launch: Option<Launch>,
    pub launched_by: Option<Caller>,
    pub waits_on: Vec<Signal>,
    pub completes: Option<Hex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PacketKind {
    Dispatch,
    BarrierAnd,
    BarrierOr,
    BarrierValue,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// A barrier at the front of its queue.
    Blocked,
    /// The same, unless it has passed: it has no signal to show that.
    MaybeBlocked,
    /// Behind another packet.
    Waiting,
    /// Its slot is reserved and still empty.
    Unfilled,
    /// It has had no doorbell.
    Unrung,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dispatch_id: Option<u64>,
    pub collective: Option<Collective>,
    /// Only a living process has them.
    pub arguments: Option<Vec<Argument>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    /// `None` if only the kernel's name says that it is one.
    pub function: Option<String>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    pub index: usize,
    pub name: Option<String>,
    pub offset: usize,
    pub bytes: usize,
    pub is_pointer: bool,
    /// Up to 8 bytes as one number, and more as 64-bit words.
    pub value: Vec<Hex>,
    /// The allocations that it, or a word of it, points into.
    pub points_to: Vec<Pointee>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pointee {
    pub address: Hex,
    pub bytes: u64,
    pub offset: u64,
    pub is_freed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allocation {
    pub relation: Relation,
    pub address: Hex,
    pub bytes: u64,
    /// Between it and the faulting page.
    pub distance: u64,
    /// `None` for host memory.
    pub gpu: Option<u32>,
    pub allocated: Caller,
    pub freed: Option<Caller>,
    /// Those of running dispatches that point into it.
    pub arguments: Vec<ArgumentPlace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Holds,
    HeldUntilFreed,
    EndsBefore,
    StartsAfter,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArgumentPlace {
    pub kernel: String,
    pub queue: u32,
    pub packet: u64,
    pub index: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signal {
    pub handle: Hex,
    pub value: Option<i64>,
    pub completed_by: Vec<Completer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "type")]
pub enum Completer {
    /// `name` is that of a kernel.
    Packet {
        queue: u32,
        packet: u64,
        name: Option<String>,
    },
    Copy {
        gpu: Option<u32>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryCopy {
    pub gpu: Option<u32>,
    pub source: Hex,
    pub destination: Hex,
    pub bytes: u64,
    pub launched_by: Caller,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub thread: Thread,
    pub call: String,
    pub arguments: String,
    pub waited_ns: Option<u64>,
    pub waits_on: Vec<Signal>,
}
