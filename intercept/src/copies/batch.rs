//! `hsa_amd_memory_async_batch_copy`, which is newer than any ROCm that the tests can install.

use super::follow::{End, Followed, Request};
use crate::hook::{array, forward};
use hsatrace_capture::event::CopyKind;

const VERSION: u16 = 1;
const BROADCAST: u16 = 1;
const LAST_KIND: u16 = 5;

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
    rest: [u64; 9],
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
        let varies = self.kind != BROADCAST;
        let request = |index| Request {
            kind: CopyKind::Batch,
            source: End { address: field(self.source, varies, index), agent: self.source_agent },
            destination: End {
                address: field(self.destination, true, index),
                agent: field(self.destination_agent, true, index),
            },
            bytes: field(self.bytes, varies, index),
        };
        (0..self.entries.max(1).into()).map(request).collect()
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
        let is_known = |op: &Operation| op.version == VERSION && op.kind <= LAST_KIND;
        let first_version = array::<u16>(list, u64::from(count as u32 != 0)).first();
        if first_version != Some(&VERSION) || !array(list, count).iter().all(is_known) {
            if let Some(tracer) = crate::tracer::tracer() {
                tracer.buffers.count(hsatrace_capture::Tally::Unseen, (count as u32).into());
            }
            return forward(ID, [list, count, waits, wait_on]);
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
