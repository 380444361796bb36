//! Allocations and frees.

use crate::failure::guard;
use crate::hook::{Hooks, forward, hooks, is_success};
use crate::tracer::{Tracer, tracer};
use crate::{gate, thread};
use hsatrace_capture::event::MemoryOperation;
use hsatrace_capture::record::MemoryChange;
use hsatrace_collector::host_clock;
use hsatrace_hsa::api::id::HSA_AMD_VMEM_HANDLE_RELEASE;

/// Frees are always hooked, since copies remember who owns an address.
pub fn hooks(is_traced: bool) -> Hooks {
    let mut hooks = hooks! { free: HSA_MEMORY_FREE HSA_AMD_MEMORY_POOL_FREE; };
    if is_traced {
        hooks.extend(hooks! {
            allocate_in_region: HSA_MEMORY_ALLOCATE;
            allocate_in_pool: HSA_AMD_MEMORY_POOL_ALLOCATE;
            allocate_virtual: HSA_AMD_VMEM_HANDLE_CREATE;
            free: HSA_AMD_VMEM_HANDLE_RELEASE;
            map: HSA_AMD_VMEM_MAP;
            unmap: HSA_AMD_VMEM_UNMAP;
        });
    }
    hooks
}

/// Makes the call, and records the change if it succeeded. A failure shows in the call's own record.
fn record(call: impl FnOnce() -> u64, change: impl FnOnce(&Tracer) -> MemoryChange) -> u64 {
    let (Some(tracer), true) = (tracer(), gate::is_open(gate::MEMORY)) else { return call() };
    let (start, status, end) = (host_clock::now(), call(), host_clock::now());
    if let Some(thread) = thread::current().filter(|_| is_success(status)) {
        guard(|| thread.push(change(tracer).record(thread.submitter(start), end)));
    }
    status
}

/// # Safety
/// `args` are valid for the function. They begin with a pool and a size, and end with the result's place.
unsafe fn allocate<const N: usize>(
    id: u16,
    args: [u64; N],
    operation: MemoryOperation,
    flags: u64,
) -> u64 {
    let change = |tracer: &Tracer| MemoryChange {
        operation,
        agent: tracer.agents.owner_of_pool(args[0]),
        queue: None,
        // SAFETY: the call succeeded, so it wrote there.
        address: unsafe { *(args[N - 1] as *const u64) },
        bytes: args[1],
        flags: flags as u32,
    };
    // SAFETY: the caller vouches for the arguments.
    let status = record(|| unsafe { forward(id, args) }, change);
    if let Some(tracer) = tracer().filter(|_| is_success(status)) {
        guard(|| {
            let MemoryChange { address, bytes, agent, .. } = change(tracer);
            // Virtual memory has an address only once it is mapped.
            if operation == MemoryOperation::Allocate {
                tracer.faults.ledger.add(address, bytes, agent);
            }
        });
    }
    status
}

fn free_in_ledger(address: u64, call: impl FnOnce() -> u64) -> u64 {
    let ledger = tracer().map(|tracer| &tracer.faults.ledger);
    let ledger = ledger.filter(|ledger| guard(|| ledger.free(address)) == Some(true));
    let status = call();
    if let Some(ledger) = ledger.filter(|_| !is_success(status)) {
        guard(|| ledger.restore(address));
    }
    status
}

unsafe extern "C-unwind" fn map<const ID: u16>(
    address: u64,
    bytes: u64,
    offset: u64,
    handle: u64,
    flags: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments.
    let status = unsafe { forward(ID, [address, bytes, offset, handle, flags]) };
    if let Some(tracer) = tracer().filter(|_| is_success(status)) {
        guard(|| tracer.faults.ledger.add(address, bytes, None));
    }
    status
}

unsafe extern "C-unwind" fn unmap<const ID: u16>(address: u64, bytes: u64) -> u64 {
    // SAFETY: the program vouches for its arguments.
    free_in_ledger(address, || unsafe { forward(ID, [address, bytes]) })
}

unsafe extern "C-unwind" fn allocate_in_region<const ID: u16>(
    region: u64,
    bytes: u64,
    place: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe { allocate(ID, [region, bytes, place], MemoryOperation::Allocate, 0) }
}

unsafe extern "C-unwind" fn allocate_in_pool<const ID: u16>(
    pool: u64,
    bytes: u64,
    flags: u64,
    place: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe { allocate(ID, [pool, bytes, flags, place], MemoryOperation::Allocate, flags) }
}

unsafe extern "C-unwind" fn allocate_virtual<const ID: u16>(
    pool: u64,
    bytes: u64,
    kind: u64,
    flags: u64,
    place: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        allocate(ID, [pool, bytes, kind, flags, place], MemoryOperation::VirtualAllocate, flags)
    }
}

unsafe extern "C-unwind" fn free<const ID: u16>(address: u64) -> u64 {
    let is_virtual = ID == HSA_AMD_VMEM_HANDLE_RELEASE.0;
    let operation = if is_virtual { MemoryOperation::VirtualFree } else { MemoryOperation::Free };
    tracer().inspect(|tracer| tracer.frees.note());
    let change = |_: &Tracer| MemoryChange {
        operation,
        agent: None,
        queue: None,
        address,
        bytes: 0,
        flags: 0,
    };
    // SAFETY: the program vouches for its arguments.
    free_in_ledger(address, || record(|| unsafe { forward(ID, [address]) }, change))
}
