//! The queue functions: creation, destruction and the write index.

use super::Proxy;
use super::proxy::HSA_AMD_QUEUE_CREATE;
use super::queue::{Mode, Queue};
use crate::agents::Agent;
use crate::failure::guard;
use crate::faults::wrap_queue_callback;
use crate::hook::{Hooks, forward, hooks, is_success};
use crate::thread;
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::prepare_to_write;
use hsatrace_hsa::api::id::HSA_AMD_QUEUE_INTERCEPT_CREATE;
use hsatrace_hsa::queue::{QueueHandle, TYPE_COOPERATIVE, fence_stores};

pub fn hooks() -> Hooks {
    hooks! {
        create: HSA_QUEUE_CREATE HSA_AMD_QUEUE_INTERCEPT_CREATE;
        create_several: HSA_AMD_QUEUE_CREATE;
        destroy: HSA_QUEUE_DESTROY;
        set_profiling: HSA_AMD_PROFILING_SET_PROFILER_ENABLED;
        load_index: HSA_QUEUE_LOAD_WRITE_INDEX_RELAXED HSA_QUEUE_LOAD_WRITE_INDEX_SCACQUIRE;
        store_index: HSA_QUEUE_STORE_WRITE_INDEX_RELAXED HSA_QUEUE_STORE_WRITE_INDEX_SCRELEASE;
        swap_index: HSA_QUEUE_CAS_WRITE_INDEX_RELAXED HSA_QUEUE_CAS_WRITE_INDEX_SCACQUIRE
            HSA_QUEUE_CAS_WRITE_INDEX_SCRELEASE HSA_QUEUE_CAS_WRITE_INDEX_SCACQ_SCREL;
        add_to_index: HSA_QUEUE_ADD_WRITE_INDEX_RELAXED HSA_QUEUE_ADD_WRITE_INDEX_SCACQUIRE
            HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE HSA_QUEUE_ADD_WRITE_INDEX_SCACQ_SCREL;
    }
}

unsafe extern "C-unwind" fn create<const ID: u16>(
    agent: u64,
    slots: u64,
    kind: u64,
    on_error: u64,
    data: u64,
    scratch: u64,
    lds: u64,
    place: u64,
) -> u64 {
    let mut args = [agent, slots, kind, on_error, data, scratch, lds, place];
    // SAFETY: the program vouches for its arguments, and on success `place` holds a queue.
    unsafe {
        let Some((tracer, agent)) = gpu(agent) else { return forward(ID, args) };
        [args[3], args[4]] = wrap_queue_callback([on_error, data]);
        let intercept = HSA_AMD_QUEUE_INTERCEPT_CREATE.0;
        // The runtime shares one cooperative queue, which the end of a proxy would delete.
        let wants_proxy =
            ID != intercept && kind as u32 != TYPE_COOPERATIVE && tracer.queues.uses_proxies();
        let is_proxy = wants_proxy && is_success(forward(intercept, args));
        let status = if is_proxy { 0 } else { forward(ID, args) };
        if is_success(status) {
            let handle = QueueHandle::new(*(place as *const u64));
            let proxy = is_proxy
                .then_some(Proxy::Ours)
                .or((ID == intercept).then_some(Proxy::AnotherTools));
            guard(|| tracer.queues.created(handle, agent, proxy, tracer));
        }
        status
    }
}

/// `hsa_amd_queue_create`. Each descriptor succeeds or fails alone.
unsafe extern "C-unwind" fn create_several<const ID: u16>(
    agent: u64,
    list: u64,
    count: u64,
) -> u64 {
    const VERSION: u16 = 1;
    const CALLBACK_WORD: usize = 2;
    const QUEUE_WORD: usize = 4;
    // SAFETY: the program vouches for its arguments. For a valid agent the runtime has set or
    // cleared the queue of each descriptor. Another version may have another size, and its queues
    // are adopted later.
    unsafe {
        let args = [agent, list, count];
        let Some((tracer, agent)) = gpu(agent) else { return forward(ID, args) };
        let descriptors = (0..count as u32).map(|index| list + 96 * u64::from(index));
        let descriptors = descriptors.take_while(|&at| list != 0 && *(at as *const u16) == VERSION);
        let callback_in = |at: u64| (at as *mut u64).add(CALLBACK_WORD).cast::<[u64; 2]>();
        let given = Vec::from_iter(descriptors.map(|at| (at, *callback_in(at))));
        given.iter().for_each(|&(at, callback)| *callback_in(at) = wrap_queue_callback(callback));
        let status = forward(ID, args);
        for (descriptor, callback) in given {
            *callback_in(descriptor) = callback;
            let made = named(*(descriptor as *const u64).add(QUEUE_WORD));
            if let Some((_, handle)) = made.filter(|(_, handle)| handle.takes_kernels()) {
                guard(|| tracer.queues.created(handle, agent, None, tracer));
            }
        }
        status
    }
}

fn gpu(handle: u64) -> Option<(&'static Tracer, &'static Agent)> {
    let tracer = tracer()?;
    Some((tracer, tracer.agents.find(handle).filter(|agent| agent.is_gpu())?))
}

/// # Safety
/// `address` is null or a queue that lasts for the call.
#[inline(always)]
unsafe fn named(address: u64) -> Option<(&'static Tracer, QueueHandle)> {
    // SAFETY: the caller vouches for the queue.
    tracer().filter(|_| address != 0).map(|tracer| (tracer, unsafe { QueueHandle::new(address) }))
}

unsafe extern "C-unwind" fn destroy<const ID: u16>(address: u64) -> u64 {
    // By address, since the runtime answers a queue that is already destroyed with an error.
    let retiring = tracer()
        .and_then(|tracer| Some((tracer, guard(|| tracer.queues.withdraw(address, tracer))??)));
    // SAFETY: the program vouches for its arguments.
    let status = unsafe { forward(ID, [address]) };
    if let Some((tracer, entry)) = retiring {
        guard(|| tracer.queues.retire(entry, tracer));
    }
    status
}

/// Without the flag the hardware writes no stamps.
unsafe extern "C-unwind" fn set_profiling<const ID: u16>(address: u64, enable: u64) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let is_traced = named(address)
            .is_some_and(|(tracer, handle)| tracer.queues.by_doorbell(handle.doorbell()).is_some());
        forward(ID, [address, if is_traced { 1 } else { enable }])
    }
}

/// # Safety
/// As for `named`.
#[inline(always)]
unsafe fn find(address: u64) -> Option<(&'static Queue, &'static Tracer)> {
    // SAFETY: the caller vouches for the queue.
    let (tracer, handle) = unsafe { named(address) }?;
    let known = tracer.queues.by_doorbell(handle.doorbell());
    Some((known.or_else(|| tracer.queues.adopt(handle, tracer))?, tracer))
}

unsafe extern "C-unwind" fn load_index<const ID: u16>(address: u64) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        find(address)
            .and_then(|(queue, tracer)| queue.load_index(tracer))
            .unwrap_or_else(|| forward(ID, [address]))
    }
}

unsafe extern "C-unwind" fn store_index<const ID: u16>(address: u64, value: u64) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let shadowed =
            find(address).and_then(|(queue, tracer)| queue.replace_index(None, value, tracer));
        shadowed.unwrap_or_else(|| forward(ID, [address, value]))
    }
}

unsafe extern "C-unwind" fn swap_index<const ID: u16>(
    address: u64,
    expected: u64,
    value: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let Some((queue, tracer)) = find(address) else {
            return forward(ID, [address, expected, value]);
        };
        queue.replace_index(Some(expected), value, tracer).unwrap_or_else(|| {
            let found = forward(ID, [address, expected, value]);
            if found == expected && queue.mode() == Mode::Proxy {
                queue.note_reservation(found, value.saturating_sub(found), thread::current());
            }
            found
        })
    }
}

unsafe extern "C-unwind" fn add_to_index<const ID: u16>(address: u64, count: u64) -> u64 {
    // HIP has just written kernel arguments with streaming stores. On EPYC, a locked instruction that
    // hits the cache takes three times as long to wait for those as a fence does. Coming first, the
    // fence also lets them drain during our lookups.
    fence_stores();
    // The GPU has read the write index in this line. Our read and later write then cost one transfer.
    prepare_to_write(address as *const u8);
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let Some((queue, tracer)) = find(address) else { return forward(ID, [address, count]) };
        queue.add_to_index(count, tracer).unwrap_or_else(|| {
            let first = forward(ID, [address, count]);
            if queue.mode() == Mode::Proxy {
                queue.note_reservation(first, count, thread::current());
            }
            first
        })
    }
}
