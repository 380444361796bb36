//! HIP's calls, through its tracer callback. HIP makes it from inside each function, so it does not
//! matter how the program found that function or in which scope HIP was loaded.

mod completions;
mod objects;

pub use completions::hooks;
pub use objects::{StreamCache, next_graph_position};

use crate::context::{Purpose, Visit};
use crate::failure::guard;
use crate::hook::array;
use crate::libraries::Loaded;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::catalog::StreamId;
use hsatrace_capture::event::Task;
use hsatrace_config::Settings;
use hsatrace_hsa::api::Domain;
use hsatrace_hsa::api::hip::{CALLS, Call, Frame, LARGEST_CALL, LAST_OPERATION, Place, Role};
use objects::{Graphs, Streams};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const API_DOMAIN: u32 = 3;
/// For the domain of commands, 0 would make HIP put a signal on every kernel.
const NOT_WANTED: c_int = 1;

struct Plan {
    call: &'static Call,
    is_wanted: bool,
    /// Cleared too if a loaded HIP gives this number to another function.
    is_followed: AtomicBool,
}

pub struct Hip {
    /// By HIP's number for the function.
    plans: Box<[Option<Plan>]>,
    hides_hsa_calls: bool,
    pub streams: Streams,
    graphs: Graphs,
    pub completions: completions::Completions,
}

impl Hip {
    pub fn new(settings: &Settings) -> Self {
        let mut plans = Box::from_iter((0..=LAST_OPERATION).map(|_| None));
        for call in &CALLS {
            let is_wanted = settings.records_function(&call.function);
            // The others may submit work, which is tied to them even if they are not recorded.
            let is_followed = is_wanted || call.function.domain != Domain::HipCompiler;
            plans[call.operation() as usize] =
                Some(Plan { call, is_wanted, is_followed: is_followed.into() });
        }
        let hides_hsa_calls = settings.hides_hsa_calls_in_hip();
        Self {
            plans,
            hides_hsa_calls,
            streams: Streams::default(),
            graphs: Graphs::default(),
            completions: Default::default(),
        }
    }

    #[inline(always)]
    fn plan(&self, operation: u32) -> Option<&Plan> {
        self.plans.get(operation as usize)?.as_ref()
    }

    /// Whether the library's frames are laid out as ours: a wrong guess would smash its stack.
    /// It must have the largest call that we know, and none that we do not.
    fn recognises(&self, library: &Loaded) -> bool {
        type NameOf = unsafe extern "C" fn(u32) -> *const c_char;
        // SAFETY: that is the function's signature in every release.
        let Some(name_of) = (unsafe { library.symbol::<NameOf>(c"hipApiName") }) else {
            return false;
        };
        let name = |operation| {
            // SAFETY: it starts nothing, and returns a constant string for any number.
            let name = unsafe { CStr::from_ptr(name_of(operation)) };
            name.to_str().ok().filter(|&name| name != "unknown")
        };
        let names = || self.plans.iter().flatten().map(|plan| (plan, name(plan.call.operation())));
        let has_largest = names().any(|(_, name)| name == Some(LARGEST_CALL));
        let is_newer = (1..64).any(|beyond| name(LAST_OPERATION + beyond).is_some());
        if !has_largest || is_newer || !matches!(library.major_version(), None | Some(6 | 7)) {
            return false;
        }
        for (plan, name) in names() {
            if name.is_some_and(|name| name != plan.call.function.name) {
                plan.is_followed.store(false, Relaxed);
            }
        }
        true
    }
}

pub fn connect(library: &Loaded, tracer: &Tracer) {
    let is_connected = tracer.hip.recognises(library)
        && library.offer(c"hipRegisterTracerCallback", callback, "HIP calls");
    if !is_connected {
        let name = library.file_name();
        tracer.note(format!(
            "HIP calls and streams are not traced: that takes HIP 6.0 to 7.2, and {name} is another version"
        ));
    } else if std::env::var_os("AMD_DIRECT_DISPATCH").is_some_and(|value| value == "0") {
        tracer.note("AMD_DIRECT_DISPATCH=0 makes HIP's own threads submit the work, so it is not tied to calls or ranges");
    }
}

unsafe extern "C" fn callback(domain: u32, operation: u32, frame: *mut c_void) -> c_int {
    let plan = tracer().filter(|_| domain == API_DOMAIN).and_then(|it| it.hip.plan(operation));
    let Some(plan) = plan.filter(|plan| plan.is_followed.load(Relaxed)) else { return NOT_WANTED };
    // SAFETY: the callback is only given to a HIP that has this frame.
    unsafe { plan.call.prepare(frame.cast(), on_entry, on_exit) };
    0
}

#[inline(always)]
fn with_plan(operation: u32, work: impl FnOnce(&Plan, (&Thread, &Tracer))) {
    if let Some((thread, tracer)) = thread::current().zip(tracer())
        && let Some(plan) = tracer.hip.plan(operation)
    {
        guard(
            #[inline(always)]
            || work(plan, (thread, tracer)),
        );
    }
}

unsafe extern "C" fn on_entry(operation: u32, frame: &mut Frame) {
    with_plan(
        operation,
        #[inline(always)]
        |&Plan { call, is_wanted, .. }, us @ (thread, tracer)| {
            // SAFETY: HIP has filled in the arguments, and is about to read what they point to.
            let purpose = unsafe { purpose(call, frame, thread, &tracer.hip) };
            let visit = Visit::begin(thread, purpose, is_wanted, tracer.hip.hides_hsa_calls);
            frame.spare = visit.into();
            if call.function.blocking && visit.is_recorded() {
                record(call, frame, None, us);
            }
            match (call.role, purpose.stream) {
                (Role::DestroyStream, Some(stream @ StreamId(1..))) => {
                    tracer.hip.completions.wait_for_stream(stream)
                }
                (Role::DestroyGraph(_), _) => tracer.hip.completions.wait_for_those_due(),
                _ => {}
            }
        },
    );
}

unsafe extern "C" fn on_exit(operation: u32, frame: &mut Frame) {
    with_plan(
        operation,
        #[inline(always)]
        |&Plan { call, .. }, us @ (thread, tracer)| {
            let visit = Visit::from(frame.spare);
            if visit.is_recorded() {
                record(call, frame, Some(0), us);
            }
            visit.end(thread);
            // SAFETY: the call has written its outputs, and HIP is done with the frame.
            unsafe {
                if let (Role::CreateStream, Some(place)) = (call.role, call.stream) {
                    tracer.hip.streams.id(frame.read(place), thread);
                }
                call.release(frame);
            }
        },
    );
}

#[inline(always)]
fn record(call: &Call, frame: &Frame, result: Option<u64>, us: (&Thread, &Tracer)) {
    Visit::from(frame.spare).record(
        us,
        call.function.id,
        result,
        call.max_words(),
        #[inline(always)]
        |slot| {
            // SAFETY: the frame is of this call.
            unsafe { call.record(frame, result.is_some(), &mut |word| slot.put(word)) }
        },
    );
}

/// # Safety
/// `frame` is of `call`, which is about to begin.
#[inline(always)]
unsafe fn purpose(call: &Call, frame: &Frame, thread: &Thread, hip: &Hip) -> Purpose {
    // SAFETY: the caller vouches for the frame.
    let read = |place: Place| unsafe { frame.read(place) };
    let product = |places: &[Place]| places.iter().map(|&it| read(it)).reduce(u64::saturating_mul);
    let handle = call.stream.filter(|_| !matches!(call.role, Role::CreateStream)).map(read);
    let mut stream = handle.map(|handle| hip.streams.id(handle, thread));
    let task = match call.role {
        Role::Other | Role::CreateStream => Task::Other,
        Role::Copy(factors) => Task::Copy { bytes: product(factors).unwrap_or(0) },
        Role::Copies { sizes, count } => {
            // SAFETY: the call reads that many sizes.
            let sizes = unsafe { array::<u64>(read(sizes), read(count)) };
            Task::Copy { bytes: sizes.iter().copied().fold(0, u64::saturating_add) }
        }
        Role::Fill(factors, size) => {
            Task::Fill { bytes: product(factors).unwrap_or(0).saturating_mul(size.into()) }
        }
        Role::LaunchGraph(graph) => Task::Graph(hip.graphs.launch(read(graph))),
        Role::DestroyGraph(graph) => {
            hip.graphs.forget(read(graph));
            Task::Other
        }
        Role::DestroyStream => {
            hip.streams.forget(handle.unwrap_or(0));
            Task::Other
        }
    };
    if matches!(task, Task::Copy { .. } | Task::Fill { .. }) {
        stream.get_or_insert(StreamId(0));
    }
    Purpose { function: call.function.id, stream, task }
}
