//! The wrappers that record calls: one for each function, all from its description.

use crate::hook::{Hooks, NEXT};
use crate::thread::{self, Thread};
use crate::tracer::tracer;
use crate::{gate, stack};
use hsatrace_capture::Slot;
use hsatrace_capture::clock::HostTicks;
use hsatrace_capture::record::{HAS_STACK, Kind, call_start};
use hsatrace_collector::host_clock;
use hsatrace_config::Settings;
use hsatrace_hsa::api::{Argument, Function, FunctionId, all_functions, hsa_function};
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The settings that take a call off the fast path.
pub struct Care {
    limit: Option<u64>,
    begun: AtomicU64,
    with_stack: BTreeSet<FunctionId>,
}

impl Care {
    pub fn new(settings: &Settings) -> Self {
        let with_stack = all_functions().filter(|function| settings.wants_backtrace(function));
        let with_stack = with_stack.map(|function| function.id).collect();
        Self { limit: settings.max_api_calls, begun: AtomicU64::new(0), with_stack }
    }
}

/// `None` if the call is not to be recorded; otherwise whether it gets a stack.
#[cold]
#[inline(never)]
pub fn admit_with_care(id: FunctionId) -> Option<bool> {
    let tracer = tracer()?;
    let Care { limit, begun, with_stack } = &tracer.care;
    if let Some(limit) = *limit {
        let before = begun.fetch_add(1, Relaxed);
        if before + 1 == limit.max(1) {
            gate::close(gate::CALLS);
            let note =
                format!("max_api_calls was reached: only the first {limit} calls are recorded");
            crate::guard(|| tracer.note(note));
        }
        if before >= limit {
            return None;
        }
    }
    Some(with_stack.contains(&id))
}

/// Writes the record of a call to any library. `arguments` puts at most `max_words`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn write(
    thread: &Thread,
    (kind, function): (Kind, FunctionId),
    start: [u64; 4],
    max_words: usize,
    stack: &[u64],
    arguments: impl FnOnce(&mut Slot),
) {
    let stack_words = if stack.is_empty() { 0 } else { stack.len() + 1 };
    let Ok(mut records) = thread.records.try_borrow_mut() else { return };
    let Some(mut slot) = records.slot(4 + max_words + stack_words) else { return };
    for word in start {
        slot.put(word);
    }
    arguments(&mut slot);
    let mut tag = function.0;
    if !stack.is_empty() {
        stack.iter().for_each(|&address| slot.put(address));
        slot.put(stack.len() as u64);
        tag |= HAS_STACK;
    }
    slot.publish(kind, tag, thread.id);
}

/// A call in progress. Dropping it, also in an unwind, ends its claim to be the outermost.
struct Call {
    thread: &'static Thread,
    correlation: u64,
    start: HostTicks,
    is_outermost: bool,
}

impl Call {
    #[inline(always)]
    fn begin(thread: &'static Thread) -> Self {
        let (correlation, start) = (thread.next_correlation(), host_clock::now());
        let is_outermost = thread.outermost.get().0 == 0;
        if is_outermost {
            thread.outermost.set((correlation, start));
        }
        Self { thread, correlation, start, is_outermost }
    }

    /// Records the entry if `ended` is `None`, and otherwise the return with its time and result.
    ///
    /// # Safety
    /// `args` are those of this call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn record(
        &self,
        described: &Described,
        args: &[u64],
        ended: Option<(HostTicks, u64)>,
        stack: &[u64],
    ) {
        let function = described.function;
        let (end, result) = ended.unwrap_or((self.start, 0));
        let start = call_start(self.start, end, self.correlation, function.clean_result(result));
        let kind = if ended.is_some() { Kind::Call } else { Kind::Entered };
        write(
            self.thread,
            (kind, function.id),
            start,
            described.max_words,
            stack,
            #[inline(always)]
            |slot| {
                let mut put = |word| slot.put(word);
                // SAFETY: the caller vouches for the arguments.
                unsafe {
                    match ended {
                        Some(_) => function.record_arguments(args, result, &mut put),
                        None => function.record_entry(args, &mut put),
                    }
                }
            },
        );
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_outermost {
            self.thread.outermost.set(Default::default());
        }
    }
}

#[inline(always)]
fn recording_thread() -> Option<&'static Thread> {
    thread::current().filter(|thread| !thread.scope.hides_hsa_calls.get())
}

/// What the compiler folds into a wrapper.
struct Described {
    function: &'static Function,
    max_words: usize,
}

impl Described {
    const fn new(id: u16) -> Self {
        let function = hsa_function(FunctionId(id)).expect("wrappers come from the description");
        Self { function, max_words: function.max_words() }
    }

    /// # Safety
    /// `next` makes the call, with `args`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn record_around(&self, args: &[u64], stack: &[u64], next: impl FnOnce() -> u64) -> u64 {
        let Some(thread) = recording_thread() else { return next() };
        let call = Call::begin(thread);
        if self.function.blocking {
            // SAFETY: the caller vouches for the arguments.
            unsafe { call.record(self, args, None, stack) };
        }
        let result = next();
        // SAFETY: as above.
        unsafe { call.record(self, args, Some((host_clock::now(), result)), stack) };
        result
    }

    /// One copy serves all functions, since speed matters less here.
    ///
    /// # Safety
    /// As for `record_around`.
    #[inline(never)]
    unsafe fn record_with_care(&self, args: &[u64], next: &dyn Fn() -> u64) -> u64 {
        let wants_stack = recording_thread().and_then(|_| admit_with_care(self.function.id));
        let stack = |is_wanted| tracer().filter(|_| is_wanted).map_or(Vec::new(), stack::capture);
        match wants_stack.and_then(|is_wanted| crate::guard(|| stack(is_wanted))) {
            // SAFETY: the caller vouches for the call.
            Some(stack) => unsafe { self.record_around(args, &stack, next) },
            None => next(),
        }
    }
}

macro_rules! wrappers {
    ($(($id:literal, $name:ident, ($($arg:ident: $type:ty),*)),)*) => {
        $(unsafe extern "C-unwind" fn $name($($arg: $type),*) -> u64 {
            const DESCRIBED: Described = Described::new($id);
            type Entry = unsafe extern "C-unwind" fn($($type),*) -> u64;
            #[cold]
            #[inline(never)]
            unsafe extern "C-unwind" fn with_care($($arg: $type),*) -> u64 {
                // SAFETY: as in the wrapper.
                unsafe { DESCRIBED.record_with_care(&[$($arg.word()),*], &|| next($($arg),*)) }
            }
            #[inline(always)]
            #[allow(clippy::too_many_arguments, reason = "the runtime's signature")]
            unsafe fn next($($arg: $type),*) -> u64 {
                // SAFETY: a wrapper is only installed over an entry with its signature.
                unsafe { std::mem::transmute::<usize, Entry>(NEXT.get(FunctionId($id)))($($arg),*) }
            }
            // SAFETY: the program vouches for its arguments.
            unsafe {
                if gate::shows(gate::CALLS, gate::CALLS | gate::CALLS_NEED_CARE) {
                    DESCRIBED.record_around(&[$($arg.word()),*], &[], || next($($arg),*))
                } else if gate::is_open(gate::CALLS) {
                    with_care($($arg),*)
                } else {
                    next($($arg),*)
                }
            }
        })*

        pub fn wrappers() -> Hooks {
            vec![$((FunctionId($id), $name as *const () as usize)),*]
        }
    };
}

hsatrace_hsa::for_each_function!(wrappers);
