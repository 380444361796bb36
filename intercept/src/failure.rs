//! Keeps our failures from becoming the program's.

use crate::gate;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// Prints one line from a thread of its own, whose blocked signals keep a closed pipe from killing the program.
pub fn say(message: String) {
    let _ = hsatrace_collector::spawn("hsatrace-say", move || say_here(&message))
        .map(std::thread::JoinHandle::join);
}

/// For our own threads.
pub fn say_here(message: &str) {
    // One write, so that the lines of a job's processes do not mix.
    let _ = std::io::stderr().write_all(format!("hsatrace: {message}\n").as_bytes());
}

/// The library has its own copy of Rust's runtime, so this does not touch a Rust program's hook.
pub fn report_panics() {
    static FIRST: Once = Once::new();
    panic::set_hook(Box::new(|panic| {
        gate::close_for_good();
        FIRST.call_once(|| {
            let cause = panic.to_string().replace('\n', " ");
            say(format!("recording stopped after an internal error: {cause}"));
        });
    }));
}

/// Stops a panic in our bookkeeping. The runtime's own unwinding must not pass through this.
#[inline(always)]
pub fn guard<R>(work: impl FnOnce() -> R) -> Option<R> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}
