//! RCCL's operations, in the order of the table that it registers.
//!
//! Each ends with two parameters of ours: the bytes of its count, and the caller's rank.

use super::Scalar::{Address, Enum, Signed, Unsigned};
use super::generated::value;
use super::{Domain, Function, FunctionId, Param, Returns};

/// A function's id is this plus its slot.
const FIRST_ID: u16 = 2048;

pub const GROUP_START_SLOT: usize = 13;
pub const GROUP_END_SLOT: usize = 14;
pub const COUNT_RANKS_SLOT: usize = 27;
pub const USER_RANK_SLOT: usize = 29;

/// Each `ncclDataType_t`, with its size.
const DATA_TYPES: [(&str, u64); 12] = [
    ("ncclInt8", 1),
    ("ncclUint8", 1),
    ("ncclInt32", 4),
    ("ncclUint32", 4),
    ("ncclInt64", 8),
    ("ncclUint64", 8),
    ("ncclFloat16", 2),
    ("ncclFloat32", 4),
    ("ncclFloat64", 8),
    ("ncclBfloat16", 2),
    ("ncclFloat8e4m3", 1),
    ("ncclFloat8e5m2", 1),
];
const REDUCTIONS: [&str; 5] = ["ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg"];
const RESULTS: [&str; 8] = [
    "ncclSuccess",
    "ncclUnhandledCudaError",
    "ncclSystemError",
    "ncclInternalError",
    "ncclInvalidArgument",
    "ncclInvalidUsage",
    "ncclRemoteError",
    "ncclInProgress",
];

const SEND: Param = value("sendbuff", Address);
const RECEIVE: Param = value("recvbuff", Address);
const COUNT: Param = value("count", Unsigned(8));
const TYPE: Param = value("datatype", Enum(|code| Some(DATA_TYPES.get(code as usize)?.0)));
const OP: Param = value("op", Enum(|code| REDUCTIONS.get(code as usize).copied()));
const ROOT: Param = value("root", Signed(4));
const PEER: Param = value("peer", Signed(4));
const COMM: Param = value("comm", Address);
const STREAM: Param = value("stream", Address);
const COUNTS: Param = value("sendcounts", Address);
const OFFSETS: Param = value("sdispls", Address);
const PEER_COUNTS: Param = value("recvcounts", Address);
const PEER_OFFSETS: Param = value("rdispls", Address);
const BIAS: Param = value("acc", Address);
const BYTES: Param = value("bytes", Unsigned(8));
const RANK: Param = value("rank", Signed(4));

const fn described(slot: usize, name: &'static str, params: &'static [Param]) -> Function {
    let returns = Returns::Status(Enum(|code| RESULTS.get(code as usize).copied()));
    let id = FunctionId(FIRST_ID + slot as u16);
    // The first use of a connection waits for the other ranks.
    Function { id, name, domain: Domain::Rccl, params, returns, blocking: true }
}

macro_rules! operations {
    ($($slot:literal $name:ident($($param:ident),+);)+) => {
        pub static FUNCTIONS: &[Function] = &[
            described(GROUP_START_SLOT, "ncclGroupStart", &[]),
            described(GROUP_END_SLOT, "ncclGroupEnd", &[]),
            $(described($slot, stringify!($name), &[$($param),+, BYTES, RANK]),)+
        ];
    };
}

operations! {
    0 ncclAllGather(SEND, RECEIVE, COUNT, TYPE, COMM, STREAM);
    1 ncclAllReduce(SEND, RECEIVE, COUNT, TYPE, OP, COMM, STREAM);
    2 ncclAllToAll(SEND, RECEIVE, COUNT, TYPE, COMM, STREAM);
    3 ncclAllToAllv(SEND, COUNTS, OFFSETS, RECEIVE, PEER_COUNTS, PEER_OFFSETS, TYPE, COMM, STREAM);
    4 ncclBroadcast(SEND, RECEIVE, COUNT, TYPE, ROOT, COMM, STREAM);
    5 ncclGather(SEND, RECEIVE, COUNT, TYPE, ROOT, COMM, STREAM);
    6 ncclReduce(SEND, RECEIVE, COUNT, TYPE, OP, ROOT, COMM, STREAM);
    7 ncclReduceScatter(SEND, RECEIVE, COUNT, TYPE, OP, COMM, STREAM);
    8 ncclScatter(SEND, RECEIVE, COUNT, TYPE, ROOT, COMM, STREAM);
    9 ncclSend(SEND, COUNT, TYPE, PEER, COMM, STREAM);
    10 ncclRecv(RECEIVE, COUNT, TYPE, PEER, COMM, STREAM);
    37 ncclAllReduceWithBias(SEND, RECEIVE, COUNT, TYPE, OP, COMM, STREAM, BIAS);
    41 ncclAlltoAll(SEND, RECEIVE, COUNT, TYPE, COMM, STREAM);
    42 ncclAlltoAllv(SEND, COUNTS, OFFSETS, RECEIVE, PEER_COUNTS, PEER_OFFSETS, TYPE, COMM, STREAM);
}

pub fn in_slot(slot: usize) -> Option<&'static Function> {
    function(FunctionId(FIRST_ID + slot as u16))
}

pub(super) fn function(id: FunctionId) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.id == id)
}

/// 0 for a type that is newer than this list.
pub fn element_bytes(data_type: u64) -> u64 {
    DATA_TYPES.get(data_type as u32 as usize).map_or(0, |&(_, bytes)| bytes)
}
