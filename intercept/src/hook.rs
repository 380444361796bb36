//! Puts hooks and wrappers into the runtime's tables.
//!
//! Every hook is generic over its function's id, and takes and returns whole registers. Its caller
//! vouches for the arguments as it would to the runtime: that is the invariant of each `unsafe` hook.

use crate::{calls, code_objects, copies, exit, hip, libraries, memory, queues, signals};
use hsatrace_config::Settings;
use hsatrace_hsa::api::{FunctionId, function, id};
use hsatrace_hsa::runtime::{Entries, RUNTIME, SUCCESS};
use hsatrace_hsa::tables::Tables;
use std::ffi::CStr;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Where each wrapper goes on to: a hook, or the entry that we found.
pub static NEXT: Entries = Entries::new();

pub type Hooks = Vec<(FunctionId, usize)>;

/// Lists hooks, each with the functions that it serves.
macro_rules! hooks {
    ($($hook:ident: $($id:ident)+;)+) => {{
        #[allow(unused_imports, reason = "a list may name only ids of its own")]
        use hsatrace_hsa::api::id::*;
        vec![$($(($id, $hook::<{ $id.0 }> as *const () as usize),)+)+]
    }};
}
pub(crate) use hooks;

/// Calls the entry that a hook replaced.
///
/// # Safety
/// `args` are valid for it.
#[inline(always)]
pub unsafe fn forward<const N: usize>(id: u16, args: [u64; N]) -> u64 {
    // SAFETY: a hook is only installed over an entry that exists.
    unsafe { RUNTIME.call(FunctionId(id), args) }
}

#[inline(always)]
pub fn is_success(status: u64) -> bool {
    status as u32 == SUCCESS
}

/// An array that the program passed, with its length in the low half of a register.
///
/// # Safety
/// `address` is null or leads to that many values, which stay for as long as the result is used.
pub unsafe fn array<'a, T>(address: u64, length: u64) -> &'a [T] {
    match address {
        0 => &[],
        // SAFETY: the caller vouches for the values.
        _ => unsafe { std::slice::from_raw_parts(address as *const T, length as u32 as usize) },
    }
}

/// Whether this library was loaded before from another folder. Two would take each other's signals.
pub fn has_another_copy(tables: &Tables) -> bool {
    let file_name = |code: usize| {
        // SAFETY: `dladdr` accepts any address, and the name lasts while its library is loaded.
        unsafe {
            let mut found = std::mem::zeroed::<libc::Dl_info>();
            (libc::dladdr(code as _, &mut found) != 0)
                .then(|| CStr::from_ptr(found.dli_fname).to_bytes().rsplit(|&b| b == b'/').next())?
        }
    };
    // Other tools seldom wrap this one.
    let slot = tables.slot(id::HSA_QUEUE_CAS_WRITE_INDEX_RELAXED);
    slot.is_some_and(|slot| {
        file_name(slot.load(Relaxed)) == file_name(install as *const () as usize)
    })
}

/// `RUNTIME` must already hold the entries of `tables`.
pub fn install(tables: &Tables, settings: &Settings) {
    let set = |id, entry| tables.slot(id).map(|slot| slot.store(entry, Release));
    let mut hooks = vec![queues::hooks(), signals::hooks(), copies::hooks(), code_objects::hooks()];
    hooks.extend([memory::hooks(settings.trace.memory), exit::hooks(), libraries::hooks()]);
    hooks.extend(settings.trace.hip.then(hip::hooks));
    for (id, hook) in hooks.concat() {
        set(id, hook);
    }
    NEXT.save(tables);
    for (id, wrapper) in calls::wrappers() {
        if settings.trace.hsa && function(id).is_some_and(|f| settings.records_function(f)) {
            set(id, wrapper);
        }
    }
}
