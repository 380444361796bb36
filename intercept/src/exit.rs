//! The ends of a process that run code: `hsa_shut_down`, `exit`, and `fork` as seen from the child.

use crate::failure::{guard, say};
use crate::hook::{Hooks, forward, hooks};
use crate::tracer::{self, tracer};
use crate::{gate, thread};
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Once;
use std::time::Duration;

const LOCK_PATIENCE: Duration = Duration::from_secs(2);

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

pub fn hooks() -> Hooks {
    hooks! { shut_down: HSA_SHUT_DOWN; }
}

/// By `OnUnload`, ROCr 7.2 refuses to destroy signals. Nothing says which call is the last.
unsafe extern "C-unwind" fn shut_down<const ID: u16>() -> u64 {
    // A ring can still hold pooled signals that its producer hands us again.
    if let Some(tracer) = tracer().filter(|tracer| tracer.queues.is_empty()) {
        guard(|| tracer.collector.shed_signals());
    }
    // SAFETY: the function takes no argument, and ignores this one.
    unsafe { forward(ID, [0]) }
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

/// Call on the main thread, which gets most signals. Its thread-locals end only in `exit`, and
/// before any exit handler of the program.
pub fn watch_main_thread() {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            guard(leave_if_interrupted);
        }
    }
    thread_local!(static WATCH: Watch = const { Watch });
    let _ = WATCH.try_with(|_| ());
}

/// A signal handler that calls `exit` may have interrupted this thread while it held one of our
/// locks. Then the hooks must only forward, and the capture is left as a kill would leave it.
fn leave_if_interrupted() {
    let Some(tracer) = tracer().filter(|_| may_be_in_a_signal_handler()) else { return };
    let (caught_up, outcome) = crossbeam_channel::bounded::<()>(0);
    let _ = hsatrace_collector::spawn("hsatrace-exit", move || {
        guard(|| tracer.catch_up());
        drop(caught_up);
    });
    if outcome.recv_timeout(LOCK_PATIENCE).is_err_and(|cause| cause.is_timeout()) {
        gate::close_for_good();
        tracer::abandon();
        tracer.collector.note_exit();
        if let Some(capture) = tracer.writer.capture().filter(|_| !tracer.has_launcher) {
            let command = hsatrace_output::summary::export_command(capture);
            say(format!(
                "a signal handler exited in the middle of an HSA call; to export, run: {command}"
            ));
        }
    }
}

/// A handler runs with its own signal blocked.
fn may_be_in_a_signal_handler() -> bool {
    // SAFETY: an all-zero set is valid, and without a new mask the call only reads the old one.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        (1..=libc::SIGRTMAX()).any(|signal| libc::sigismember(&blocked, signal) == 1)
    }
}

/// A process whose `main` ended in `pthread_exit` exits with its last thread, which ours must not prevent.
pub fn exit_if_only_our_threads_are_left() {
    static EXITING: Once = Once::new();
    let is_programs = |task: &Path| {
        let stat = std::fs::read(task.join("stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        let is_zombie = stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('Z'));
        !is_zombie && (task == Path::new("/proc/self") || !stat.contains(" (hsatrace-"))
    };
    if !is_programs(Path::new("/proc/self"))
        && let Ok(mut tasks) = std::fs::read_dir("/proc/self/task")
        && !tasks.any(|task| task.map_or(true, |task| is_programs(&task.path())))
    {
        // Not on the caller, for which the exit handlers wait.
        EXITING
            .call_once(|| _ = hsatrace_collector::spawn("hsatrace-exit", || std::process::exit(0)));
    }
}

/// The runtime is still whole, and a destructor may yet crash.
extern "C" fn before_destructors(_: *mut c_void) {
    guard(leave_if_interrupted);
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
