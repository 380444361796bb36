//! Markers from before the process first used a GPU. They wait in memory, since most processes never do.

use super::{Operation, apply};
use crate::thread;
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::clock::{HostTicks, boot_ns};
use hsatrace_collector::host_clock;
use parking_lot::Mutex;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// Past this, only what still has an effect is kept, such as ranges that are open.
const BYTES_FOR_ALL: usize = 1 << 20;
/// Past this, nothing is: the program never closes its ranges.
const MOST_BYTES: usize = 2 * BYTES_FOR_ALL;

struct Kept {
    operation: Operation,
    text: Box<[u8]>,
    thread: u32,
    at: HostTicks,
}

#[derive(Default)]
struct Log {
    first_ns: Option<u64>,
    kept: Vec<Kept>,
    bytes: usize,
    /// How many were kept before the room for all ran out.
    complete: usize,
    has_dropped: bool,
}

/// Leaked. A forked child starts a new one, since the parent's may be locked.
static LOG: AtomicPtr<Mutex<Log>> = AtomicPtr::new(null_mut());

fn log() -> &'static Mutex<Log> {
    static AT_FORK: Once = Once::new();
    extern "C" fn in_child() {
        LOG.store(null_mut(), Release);
    }
    if LOG.load(Acquire).is_null() {
        // SAFETY: the library is never unloaded.
        AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        let _ = LOG.compare_exchange(null_mut(), Box::into_raw(Box::default()), AcqRel, Acquire);
    }
    // SAFETY: it points to a leaked log, and is reset only where no other thread exists.
    unsafe { &*LOG.load(Acquire) }
}

impl Kept {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }

    fn is_undone_by(&self, later: &Self) -> bool {
        match (self.operation, later.operation) {
            (Operation::Push, Operation::Pop) => self.thread == later.thread,
            (Operation::Start(id), Operation::Stop(stopped)) => id == stopped,
            (Operation::Pause | Operation::Resume, Operation::Pause | Operation::Resume) => true,
            _ => false,
        }
    }
}

/// False if tracing has begun meanwhile.
#[cold]
pub fn keep(operation: Operation, text: &[u8]) -> bool {
    let log = &mut *log().lock();
    if tracer().is_some() {
        return false;
    }
    log.first_ns.get_or_insert_with(|| {
        host_clock::choose();
        boot_ns()
    });
    let new =
        Kept { operation, text: text.into(), thread: thread::own_id(), at: host_clock::now() };
    let has_room = log.complete == log.kept.len() && log.bytes < BYTES_FOR_ALL;
    if has_room {
        log.complete += 1;
    } else if let Some(at) = log.kept[log.complete..].iter().rposition(|it| it.is_undone_by(&new)) {
        log.bytes -= log.kept.remove(log.complete + at).bytes();
        log.has_dropped = true;
        if matches!(operation, Operation::Pop | Operation::Stop(_)) {
            return true;
        }
    } else if operation == Operation::Mark || log.bytes > MOST_BYTES {
        log.has_dropped = true;
        return true;
    }
    log.bytes += new.bytes();
    log.kept.push(new);
    true
}

/// When the first one came, on `CLOCK_BOOTTIME`.
pub fn first_ns() -> Option<u64> {
    log().lock().first_ns
}

/// Records what was kept. `publish` makes the tracer known, before any later marker can pass.
pub fn replay(tracer: &'static Tracer, publish: impl FnOnce()) {
    let mut log = log().lock();
    let Log { kept, has_dropped, .. } = std::mem::take(&mut *log);
    for Kept { operation, text, thread, at } in kept {
        thread::on_behalf_of(thread, tracer.buffers, |thread| {
            apply(operation, &text, at, thread, tracer)
        });
    }
    if has_dropped {
        tracer.aside("of the markers before the first use of a GPU, only the first MiB and the open ranges are recorded");
    }
    publish();
}
