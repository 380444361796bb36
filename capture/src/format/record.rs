//! Records as threads write them: a [`Head`] word and up to [`MAX_WORDS`] words in all.
//!
//! | Kind | Head's tag, id | Running words | Other words |
//! |---|---|---|---|
//! | Dispatch | workgroup z, kernel | submission, dispatch id | grid and workgroup (2), segment sizes |
//! | Barrier | barrier kind | submission | completion signal, up to five signals waited on |
//! | Copy | kind and direction, both agents | submission | bytes, source, destination, host ticks taken |
//! | Completion | status, lane | start, sequence | ticks taken, or the error |
//! | Call, Entered | function, thread | start, correlation | ticks taken, result, arguments, stack |
//! | Memory | operation, thread | start, correlation | ticks taken, address, bytes, queue and agent, flags |
//! | Marker | marker kind, thread | start, correlation | ticks taken, depth and length, text |
//! | Text | -, length in bytes | | one definition, as JSON |
//!
//! A submission is four words: host ticks, correlation id, sequence, and thread with lane.
//! A dispatch or copy ends with the words of its context, if it has one.
//! Running words change from one record to the next; the others tend to repeat under one head.

pub use super::context::{MAX_CONTEXT_WORDS, context_start, graph_position};
pub use super::marker::{MAX_MARKER_BYTES, MarkerRecord, MarkerText};
use crate::catalog::{AgentId, KernelId, QueueId};
use crate::clock::HostTicks;
use crate::event::{BarrierKind, CopyKind, Direction, MarkerKind, MemoryOperation};

pub const MAX_WORDS: usize = 4000;
pub(crate) const MAX_RUNNING_WORDS: usize = 5;

/// In the tag of a submission: its correlation id is that of a recorded call.
pub(crate) const HAS_CALL: u16 = 1 << 15;
/// In the tag of a call: it ends with return addresses and then their number.
pub const HAS_STACK: u16 = 1 << 15;

/// Gives each value of a field-less enum the number under which it is stored.
macro_rules! stored_as {
    ($name:ident { $($variant:ident = $code:literal),+ }) => {
        impl $name {
            #[inline(always)]
            pub(crate) const fn code(self) -> u16 {
                match self { $(Self::$variant => $code),+ }
            }

            pub(crate) const fn from_code(code: u16) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The values follow the stored codes, so that reading one takes no table.
    Dispatch = 1,
    Barrier,
    Copy,
    Completion,
    Call,
    /// A blocking call has begun. A `Call` with its correlation id follows if it returns.
    Entered,
    Memory,
    Text,
    Marker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    DeviceTicks,
    BootNanos,
    Untimed,
    Failed,
}

stored_as!(Kind { Dispatch = 1, Barrier = 2, Copy = 3, Completion = 4, Call = 5, Entered = 6, Memory = 7, Text = 8, Marker = 9 });
stored_as!(MarkerKind { Mark = 0, Nested = 1, StartStop = 2, Unmatched = 3, Control = 4 });
stored_as!(Status { DeviceTicks = 0, BootNanos = 1, Untimed = 2, Failed = 3 });
stored_as!(BarrierKind { And = 0, Or = 1, Value = 2 });
stored_as!(CopyKind { Async = 0, OnEngine = 1, Rect = 2, Batch = 3, Sync = 4, Fill = 5 });
stored_as!(Direction { HostToHost = 0, HostToDevice = 1, DeviceToHost = 2, DeviceToDevice = 3 });
stored_as!(MemoryOperation {
    Allocate = 0, Free = 1, VirtualAllocate = 2, VirtualFree = 3,
    ScratchAllocate = 4, ScratchFree = 5, ScratchReclaim = 6
});

impl Kind {
    pub(crate) const fn running_words(self) -> usize {
        match self {
            Kind::Dispatch => 5,
            Kind::Barrier | Kind::Copy => 4,
            Kind::Completion | Kind::Call | Kind::Entered | Kind::Memory | Kind::Marker => 2,
            Kind::Text => 0,
        }
    }
}

/// Bits 0-3 kind, 4-15 length in words with the head, 16-31 tag, 32-63 id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head(pub u64);

impl Head {
    #[inline(always)]
    pub const fn new(kind: Kind, words: usize, tag: u16, id: u32) -> Self {
        Self(kind.code() as u64 | (words as u64) << 4 | (tag as u64) << 16 | (id as u64) << 32)
    }

    pub(crate) const fn longer_by(self, words: usize) -> Self {
        Self(self.0 + ((words as u64) << 4))
    }

    /// `None` if this cannot be the head of a record.
    pub(crate) fn kind(self) -> Option<Kind> {
        let kind = Kind::from_code(self.0 as u16 & 15)?;
        (kind.running_words() < self.words() && self.words() <= MAX_WORDS).then_some(kind)
    }

    pub(crate) const fn words(self) -> usize {
        (self.0 as usize >> 4) & 0xfff
    }

    pub(crate) const fn tag(self) -> u16 {
        (self.0 >> 16) as u16
    }

    pub(crate) const fn id(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// Splits `words` into records, as far as they are whole.
pub(crate) fn split(mut words: &[u64]) -> impl Iterator<Item = (Kind, Head, &[u64])> + Clone {
    std::iter::from_fn(move || {
        let head = Head(*words.first()?);
        let kind = head.kind()?;
        let (record, rest) = words.split_at_checked(head.words())?;
        words = rest;
        Some((kind, head, &record[1..]))
    })
}

/// A sequence of work whose completions are matched by number: a queue, or one agent's copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LaneId(pub(crate) u32);

impl LaneId {
    const COPIES: u32 = 1 << 31;

    pub const fn of_queue(queue: QueueId) -> Self {
        Self(queue.0)
    }

    pub const fn of_copies(agent: AgentId) -> Self {
        Self(Self::COPIES | agent.0 as u32)
    }

    pub(crate) fn copying_agent(self) -> Option<AgentId> {
        (self.0 & Self::COPIES != 0).then_some(AgentId(self.0 as u16))
    }
}

/// Who submitted work, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Submitter {
    pub thread: u32,
    pub has_call: bool,
    pub correlation: u64,
    pub at: HostTicks,
}

/// What all work begins with.
#[derive(Clone, Copy, Debug)]
pub struct Submission {
    pub by: Submitter,
    pub lane: LaneId,
    /// Rises within a lane. For a queue it is the packet's index.
    pub sequence: u64,
}

#[inline(always)]
const fn pair(low: u32, high: u32) -> u64 {
    low as u64 | (high as u64) << 32
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchShape {
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub kind: CopyKind,
    pub direction: Direction,
    pub source_agent: AgentId,
    pub destination_agent: AgentId,
    pub source: u64,
    pub destination: u64,
    pub bytes: u64,
}

impl Submission {
    #[inline(always)]
    fn record<const N: usize>(&self, kind: Kind, tag: u16, id: u32, rest: &[u64]) -> [u64; N] {
        let tag = if self.by.has_call { tag | HAS_CALL } else { tag };
        let mut words = [0; N];
        words[0] = Head::new(kind, N, tag, id).0;
        words[1] = self.by.at.0;
        words[2] = self.by.correlation;
        words[3] = self.sequence;
        words[4] = pair(self.by.thread, self.lane.0);
        words[5..].copy_from_slice(rest);
        words
    }

    #[inline(always)]
    pub fn dispatch(&self, id: u64, kernel: KernelId, shape: &LaunchShape) -> [u64; 9] {
        let LaunchShape { grid, workgroup, lds_bytes, scratch_bytes } = *shape;
        let workgroup_xy = u32::from(workgroup[0]) | u32::from(workgroup[1]) << 16;
        let rest = [
            id,
            pair(grid[0], grid[1]),
            pair(grid[2], workgroup_xy),
            pair(lds_bytes, scratch_bytes),
        ];
        self.record(Kind::Dispatch, workgroup[2] & !HAS_CALL, kernel.0, &rest)
    }

    /// A completion follows unless `completion_signal` is 0.
    #[inline(always)]
    pub fn barrier(&self, kind: BarrierKind, completion_signal: u64, on: [u64; 5]) -> [u64; 11] {
        let rest = [completion_signal, on[0], on[1], on[2], on[3], on[4]];
        self.record(Kind::Barrier, kind.code(), 0, &rest)
    }

    /// A copy or fill that is timed on the host has `host_ticks_taken`, and the status of its call in
    /// place of a sequence. A completion follows the others.
    #[inline(always)]
    pub fn copy(&self, transfer: &Transfer, host_ticks_taken: u64) -> [u64; 9] {
        let tag = transfer.kind.code() | transfer.direction.code() << 4;
        let agents =
            u32::from(transfer.source_agent.0) | u32::from(transfer.destination_agent.0) << 16;
        let rest = [transfer.bytes, transfer.source, transfer.destination, host_ticks_taken];
        self.record(Kind::Copy, tag, agents, &rest)
    }
}

/// How a piece of work ended, in raw units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// On the clock of the lane's agent.
    DeviceTicks {
        start: u64,
        end: u64,
    },
    BootNanos {
        start: u64,
        end: u64,
    },
    Untimed,
    Failed(i64),
}

impl Completion {
    #[inline(always)]
    pub fn record(self, lane: LaneId, sequence: u64) -> [u64; 4] {
        let (status, start, taken) = match self {
            Self::DeviceTicks { start, end } => {
                (Status::DeviceTicks, start, end.wrapping_sub(start))
            }
            Self::BootNanos { start, end } => (Status::BootNanos, start, end.wrapping_sub(start)),
            Self::Untimed => (Status::Untimed, 0, 0),
            Self::Failed(error) => (Status::Failed, 0, error as u64),
        };
        [Head::new(Kind::Completion, 4, status.code(), lane.0).0, start, sequence, taken]
    }
}

/// What a call's record holds between its head and its arguments.
#[inline(always)]
pub fn call_start(start: HostTicks, end: HostTicks, correlation: u64, result: u64) -> [u64; 4] {
    [start.0, correlation, end.0.wrapping_sub(start.0), result]
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryChange {
    pub operation: MemoryOperation,
    pub agent: Option<AgentId>,
    pub queue: Option<QueueId>,
    pub address: u64,
    pub bytes: u64,
    pub flags: u32,
}

impl MemoryChange {
    pub fn record(&self, by: Submitter, end: HostTicks) -> [u64; 8] {
        let agent = self.agent.map_or(0, |agent| u32::from(agent.0) + 1);
        [
            Head::new(Kind::Memory, 8, self.operation.code(), by.thread).0,
            by.at.0,
            by.correlation,
            end.0.wrapping_sub(by.at.0),
            self.address,
            self.bytes,
            pair(self.queue.map_or(0, |queue| queue.0), agent),
            self.flags.into(),
        ]
    }
}
