//! `hsa_amd_memory_async_batch_copy`, which is newer than any ROCm that the tests can install.

use super::follow::{End, Followed, Request};
use crate::hook::{array, forward, is_success};
use crate::tracer::tracer;
use hsatrace_capture::Tally;
use hsatrace_capture::event::CopyKind;

const VERSION: u16 = 1;
const BROADCAST: u16 = 1;
const SWAP: u16 = 2;
const INDIRECT_SOURCE: u16 = 3;
const INDIRECT_DESTINATION: u16 = 4;
const INDIRECT_BOTH: u16 = 5;

/// `hsa_amd_memory_copy_op_t`. With `entries`, some fields point to arrays of that length.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operation {
    version: u16,
    kind: u16,
    entries: u16,
    traffic_class: u16,
    signal: u64,
    source: u64,
    source_agent: u64,
    destination_agent: u64,
    destination: u64,
    bytes: u64,
    /// What a single swap moves the other way.
    bytes_back: u64,
    rest: [u64; 8],
}

const _: () = assert!(size_of::<Operation>() == 128);

impl Operation {
    /// # Safety
    /// Its arrays are readable or null.
    unsafe fn requests(&self) -> Vec<Request> {
        let field = |word: u64, is_list: bool, index: usize| match is_list && self.entries != 0 {
            // SAFETY: the caller vouches for the arrays.
            true => unsafe { array(word, self.entries.into()) }.get(index).copied().unwrap_or(0),
            false => word,
        };
        // Only the engine reads the address behind an indirect one, so the named agent must do.
        let unless_indirect = |kind, address| {
            if self.kind == kind || self.kind == INDIRECT_BOTH { 0 } else { address }
        };
        let varies = self.kind != BROADCAST;
        let mut requests = Vec::new();
        for index in 0..self.entries.max(1).into() {
            let source = End {
                address: unless_indirect(INDIRECT_SOURCE, field(self.source, varies, index)),
                agent: self.source_agent,
            };
            let destination = End {
                address: unless_indirect(
                    INDIRECT_DESTINATION,
                    field(self.destination, true, index),
                ),
                agent: field(self.destination_agent, true, index),
            };
            let (kind, bytes) = (CopyKind::Batch, field(self.bytes, varies, index));
            let request =
                Request { kind, source, destination, bytes, is_reversible: self.entries == 0 };
            requests.push(request);
            if self.kind == SWAP {
                let bytes = if self.entries == 0 { self.bytes_back } else { bytes };
                requests.push(Request {
                    source: destination,
                    destination: source,
                    bytes,
                    ..request
                });
            }
        }
        requests
    }
}

pub unsafe extern "C-unwind" fn batch<const ID: u16>(
    list: u64,
    count: u64,
    waits: u64,
    wait_on: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments. Another version may have another size, so the
    // first operation's is checked before any other is read.
    unsafe {
        let is_known = |op: &Operation| op.version == VERSION && op.kind <= INDIRECT_BOTH;
        let first_version = array::<u16>(list, u64::from(count as u32 != 0)).first();
        if first_version != Some(&VERSION) || !array(list, count).iter().all(is_known) {
            let status = forward(ID, [list, count, waits, wait_on]);
            if let Some(tracer) = tracer().filter(|_| is_success(status)) {
                tracer.buffers.count(Tally::Unseen, (count as u32).into());
            }
            return status;
        }
        let mut operations = array::<Operation>(list, count).to_vec();
        let follow = |op: &mut Operation| {
            Followed::begin(&op.requests(), op.signal).inspect(|f| op.signal = f.signal)
        };
        let followed: Vec<_> = operations.iter_mut().filter_map(follow).collect();
        let status = forward(ID, [operations.as_ptr() as u64, count, waits, wait_on]);
        followed.into_iter().for_each(|followed| followed.end(status));
        status
    }
}
