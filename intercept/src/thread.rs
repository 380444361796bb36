//! What each of the program's threads keeps for itself.
//!
//! Hooks still run after Rust's thread-local destructors, so the state hangs on a plain pointer and
//! is freed by a pthread key, which the main thread never runs.

use crate::context::Scope;
use crate::copies::OwnerCache;
use crate::failure::guard;
use crate::faults::AwaitedSignal;
use crate::hip::StreamCache;
use crate::markers::Ranges;
use crate::rccl::Group;
use crate::thread_word;
use crate::tracer::tracer;
use hsatrace_capture::clock::{HostTicks, boot_ns};
use hsatrace_capture::record::Submitter;
use hsatrace_capture::{Buffers, Class, Definition, Stream, catalog};
use once_cell::sync::Lazy;
use parking_lot::Mutex;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Threads take correlation ids in blocks, so that they share no cache line for each call.
const CORRELATION_BLOCK: u64 = 1024;
static CORRELATION_BLOCKS: AtomicU64 = AtomicU64::new(0);

static KEY: Lazy<Option<libc::pthread_key_t>> = Lazy::new(|| {
    let mut key = 0;
    // SAFETY: `key` is writable.
    (unsafe { libc::pthread_key_create(&mut key, Some(end)) } == 0).then_some(key)
});

/// For threads that made markers before tracing began, until they come back.
static PREPARED: Mutex<BTreeMap<u32, Box<Thread>>> = Mutex::new(BTreeMap::new());

pub struct Thread {
    pub id: u32,
    /// The last id used. A multiple of the block size means that the block is used up.
    correlation: Cell<u64>,
    /// The correlation id and start of the outermost traced call; 0 outside any.
    pub outermost: Cell<(u64, HostTicks)>,
    /// Holds a lane's lock around a call into another tool, which may call back into us.
    pub is_submitting: Cell<bool>,
    /// The value that it last stored to a doorbell.
    pub doorbell: Cell<u64>,
    /// Borrowed already only in a signal handler that interrupted a record.
    pub records: RefCell<Stream>,
    pub scratch_began: [Cell<HostTicks>; 3],
    pub owners: OwnerCache,
    pub scope: Scope,
    pub ranges: Ranges,
    pub streams: StreamCache,
    pub group: Group,
    pub awaited: AwaitedSignal,
    began_ns: u64,
    buffers: &'static Buffers,
}

/// Valid until the hook that asked for it returns. `None` in a forked child.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    // SAFETY: only this thread's key destructor frees the state, and `Thread` is not `Sync`.
    unsafe { (thread_word::get().get() as *const Thread).as_ref() }.or_else(begin)
}

#[cold]
#[inline(never)]
fn begin() -> Option<&'static Thread> {
    let buffers = tracer()?.buffers;
    guard(|| {
        let id = own_id();
        let prepared = PREPARED.lock().remove(&id);
        let thread = Box::leak(prepared.unwrap_or_else(|| Thread::new(id, buffers)));
        thread_word::get().set(std::ptr::from_mut(thread) as usize);
        if id == std::process::id() {
            crate::exit::watch_main_thread();
        }
        if let Some(key) = *KEY {
            // SAFETY: the key exists. The value only has to be other than null.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
        &*thread
    })
}

pub fn own_id() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Acts for a thread that has no state yet.
pub fn on_behalf_of(id: u32, buffers: &'static Buffers, work: impl FnOnce(&Thread)) {
    work(PREPARED.lock().entry(id).or_insert_with(|| Thread::new(id, buffers)));
}

fn name_of(id: u32) -> String {
    if id != own_id() {
        let name = std::fs::read_to_string(format!("/proc/self/task/{id}/comm"));
        return name.unwrap_or_default().trim_end().into();
    }
    let mut name = [0u8; 17];
    // SAFETY: the kernel writes at most 16 bytes of name.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}

extern "C" fn end(_: *mut c_void) {
    let thread = thread_word::get().take() as *mut Thread;
    if !thread.is_null() {
        // SAFETY: `begin` leaked it, and no hook is running on this thread.
        let thread = unsafe { Box::from_raw(thread) };
        guard(move || {
            let Thread { id, began_ns, buffers, .. } = *thread;
            buffers.define(&Definition::ThreadEnded { id, began_ns, at_ns: boot_ns() });
            drop(thread);
        });
    }
}

/// For a forked child, which does not have the parent's buffers.
pub fn abandon() {
    thread_word::get().set(0);
}

impl Thread {
    fn new(id: u32, buffers: &'static Buffers) -> Box<Self> {
        buffers.define(&Definition::Thread(catalog::Thread { id, name: name_of(id) }));
        Box::new(Self {
            id,
            correlation: Cell::new(0),
            outermost: Cell::default(),
            is_submitting: Cell::new(false),
            records: RefCell::new(Stream::new(buffers, Class::Calls)),
            scratch_began: Default::default(),
            owners: OwnerCache::default(),
            doorbell: Cell::default(),
            scope: Scope::default(),
            ranges: Ranges::default(),
            streams: StreamCache::default(),
            group: Group::default(),
            awaited: AwaitedSignal::of_thread(id),
            began_ns: boot_ns(),
            buffers,
        })
    }

    #[inline(always)]
    pub fn next_correlation(&self) -> u64 {
        let mut last = self.correlation.get();
        if last.is_multiple_of(CORRELATION_BLOCK) {
            last = CORRELATION_BLOCKS.fetch_add(CORRELATION_BLOCK, Relaxed);
        }
        self.correlation.set(last + 1);
        last + 1
    }

    /// The thread and its outermost call. Without a call, the correlation id and the time are still 0.
    #[inline(always)]
    pub fn caller(&self) -> Submitter {
        let (correlation, at) = self.outermost.get();
        Submitter { thread: self.id, has_call: correlation != 0, correlation, at }
    }

    /// For something that this thread began `at` that time.
    pub fn submitter(&self, at: HostTicks) -> Submitter {
        let caller = self.caller();
        let correlation =
            if caller.has_call { caller.correlation } else { self.next_correlation() };
        Submitter { correlation, at, ..caller }
    }

    pub fn push<const N: usize>(&self, record: [u64; N]) {
        if let Ok(mut records) = self.records.try_borrow_mut() {
            records.push(record);
        }
    }
}
