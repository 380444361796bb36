//! libtrace.so. The HSA runtime loads it when `HSA_TOOLS_LIB` names it, and `hsatrace run`
//! also preloads it.
//!
//! A table slot leads through up to two layers of ours: a *wrapper* that records the call, and a
//! *hook* that tracing needs whatever the filters say. Both go on forwarding when nothing is recorded.

mod address_map;
mod agents;
mod beside;
mod calls;
mod code_objects;
mod commands;
mod context;
mod copies;
mod exit;
mod failure;
mod faults;
mod gate;
mod hip;
mod hook;
mod libraries;
mod markers;
mod memory;
mod opening;
mod queues;
mod rccl;
mod scratch;
mod sightings;
mod signals;
mod stack;
mod thread;
mod thread_word;
mod topology;
mod tracer;
mod writer;

use failure::{guard, say};
use hsatrace_hsa::tables::Tables;
use std::ffi::c_void;
use tracer::{Tracer, tracer};

/// Always true: on false the runtime would add a message of its own to ours.
///
/// # Safety
/// `root` is the runtime's root table.
#[unsafe(export_name = "OnLoad")]
pub unsafe extern "C" fn on_load(root: *mut c_void) -> bool {
    failure::report_panics();
    guard(sightings::note_call);
    // SAFETY: the caller vouches for the table, and no slot is used after this call.
    guard(|| match unsafe { Tables::new(root) } {
        Ok(tables) if hook::has_another_copy(&tables) => {}
        Ok(tables) => {
            if let Some(tracer) = tracer().or_else(Tracer::start) {
                tracer.attach(&tables);
            }
        }
        Err(unknown) => say(format!("{unknown}; nothing is traced")),
    });
    true
}

/// The capture stays open, since the program may start the runtime again.
#[unsafe(export_name = "OnUnload")]
pub extern "C" fn on_unload() {
    guard(|| tracer().map(Tracer::detach));
}
