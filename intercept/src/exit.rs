//! The ends of a process that run code: `exit`, and `fork` as seen from the child.

use crate::failure::guard;
use crate::tracer::{self, tracer};
use crate::{gate, thread};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Once;

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        owner: *mut c_void,
    ) -> c_int;
}

fn at_exit(handler: extern "C" fn(*mut c_void)) -> bool {
    // SAFETY: the library is never unloaded. With no owner, the handler does not run with its destructors.
    unsafe { __cxa_atexit(handler, null_mut(), null_mut()) == 0 }
}

pub fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        at_exit(before_destructors);
        // SAFETY: the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

extern "C" fn in_child() {
    gate::close_for_good();
    tracer::abandon();
    thread::abandon();
}

/// The runtime is still whole, and a destructor may yet crash.
extern "C" fn before_destructors(_: *mut c_void) {
    if let Some(tracer) = tracer() {
        tracer.collector.note_exit();
        guard(|| tracer.catch_up());
    }
}

/// The destructors of other libraries still launch work. A handler registered from among them runs after them all.
#[used]
#[unsafe(link_section = ".fini_array")]
static AMONG_DESTRUCTORS: extern "C" fn() = {
    extern "C" fn among_destructors() {
        if tracer().is_some() && !at_exit(last_of_all) {
            last_of_all(null_mut());
        }
    }
    among_destructors
};

extern "C" fn last_of_all(_: *mut c_void) {
    if let Some(tracer) = tracer() {
        gate::close_for_good();
        guard(|| tracer.catch_up());
        guard(|| tracer.writer.finish(tracer));
    }
}
