//! Which agent owns an address. Callers name agents to choose an engine, so theirs may be wrong.

use crate::tracer::Tracer;
use hsatrace_capture::catalog::AgentId;
use hsatrace_hsa::api::id;
use hsatrace_hsa::runtime::{RUNTIME, pointer};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const UNKNOWN: u32 = 0;
const ALLOCATED: u32 = 1;
const LOCKED: u32 = 2;
const RESERVED: u32 = 5;

/// `hsa_amd_pointer_info_t`, as far as every version has it.
#[derive(Default)]
#[repr(C)]
struct PointerInfo {
    size: u32,
    kind: u32,
    agent_base: u64,
    host_base: u64,
    bytes: u64,
    user_data: u64,
    owner: u64,
}

/// Counts frees. Any of them makes every thread forget what it knew.
#[derive(Default)]
pub struct Frees(AtomicU64);

impl Frees {
    pub fn note(&self) {
        self.0.fetch_add(1, Release);
    }
}

#[derive(Clone, Copy, Default)]
struct Allocation {
    base: u64,
    bytes: u64,
    owner: AgentId,
    frees: u64,
}

/// A thread's recent answers, since asking takes two of the runtime's process-wide locks.
#[derive(Default)]
pub struct OwnerCache {
    recent: [Cell<Allocation>; 8],
    oldest: Cell<usize>,
}

impl OwnerCache {
    /// `None` for memory that the runtime does not know, such as that from `malloc`.
    pub fn owner(&self, address: u64, tracer: &Tracer) -> Option<AgentId> {
        let frees = tracer.frees.0.load(Acquire);
        let holds = |known: &Allocation| {
            known.frees == frees && address.wrapping_sub(known.base) < known.bytes
        };
        if let Some(known) = self.recent.iter().map(Cell::get).find(holds) {
            return Some(known.owner);
        }
        let mut info =
            PointerInfo { size: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
        // SAFETY: the runtime fills no more than `size`, and only looks the address up.
        unsafe {
            RUNTIME.succeeds(id::HSA_AMD_POINTER_INFO, [address, pointer(&mut info), 0, 0, 0])
        };
        let owner = match (info.kind, tracer.agents.find(info.owner)) {
            (UNKNOWN | RESERVED, _) => return None,
            // Older runtimes name the GPU that pinned the pages.
            (LOCKED, owner) => owner.filter(|owner| !owner.is_gpu()).or(tracer.agents.host())?.id,
            (_, owner) => owner?.id,
        };
        if info.kind == ALLOCATED {
            let oldest = self.oldest.replace((self.oldest.get() + 1) % self.recent.len());
            self.recent[oldest].set(Allocation {
                base: info.agent_base,
                bytes: info.bytes,
                owner,
                frees,
            });
        }
        Some(owner)
    }
}
