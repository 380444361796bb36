//! Puts hooks and wrappers into the runtime's tables.
//!
//! Every hook is generic over its function's id, and takes and returns whole registers. Its caller
//! vouches for the arguments as it would to the runtime: that is the invariant of each `unsafe` hook.

use crate::{calls, code_objects, copies, memory, queues, signals};
use hsatrace_config::Settings;
use hsatrace_hsa::api::{FunctionId, function};
use hsatrace_hsa::runtime::{Entries, RUNTIME, SUCCESS};
use hsatrace_hsa::tables::Tables;
use std::sync::atomic::Ordering::Release;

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

/// `RUNTIME` must already hold the entries of `tables`.
pub fn install(tables: &Tables, settings: &Settings) {
    let set = |id, entry| tables.slot(id).map(|slot| slot.store(entry, Release));
    let mut hooks = vec![queues::hooks(), signals::hooks(), copies::hooks(), code_objects::hooks()];
    hooks.push(memory::hooks(settings.trace.memory));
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
