//! HIP's calls, through its tracer callback. HIP makes it from inside each function, so it does not
//! matter how the program found that function or in which scope HIP was loaded.

mod completions;
mod objects;
mod phases;

pub use completions::hooks;
pub use objects::{StreamCache, next_graph_position};

use crate::libraries::Loaded;
use crate::tracer::{Tracer, tracer};
use hsatrace_config::Settings;
use hsatrace_hsa::api::Domain;
use hsatrace_hsa::api::hip::{CALLS, Call, LARGEST_CALL, LAST_OPERATION, Preparation};
use objects::{Graphs, Streams};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const API_DOMAIN: u32 = 3;
/// For the domain of commands, 0 would make HIP put a signal on every kernel.
const NOT_WANTED: c_int = 1;

struct Plan {
    call: &'static Call,
    preparation: Preparation,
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
            let preparation = call.preparation(phases::of(call.operation(), is_wanted));
            plans[call.operation() as usize] =
                Some(Plan { call, preparation, is_followed: is_followed.into() });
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
        tracer.aside(format!(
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
    unsafe { plan.preparation.apply(frame.cast()) };
    0
}
