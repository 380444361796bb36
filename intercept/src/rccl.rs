//! RCCL's operations, through its table of functions.

use crate::context::{Purpose, Visit};
use crate::failure::guard;
use crate::hook::array;
use crate::libraries::Table;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::catalog::StreamId;
use hsatrace_capture::event::{Collective, Task};
use hsatrace_hsa::api::Function;
use hsatrace_hsa::api::rccl::{
    self, COUNT_RANKS_SLOT, GROUP_END_SLOT, GROUP_START_SLOT, USER_RANK_SLOT,
};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

const SLOTS: usize = 64;
/// The most parameters of any operation, ours included.
const MOST_PARAMS: usize = 11;

/// Where each wrapper goes on to. For the functions that we ask ourselves, it is RCCL's own entry.
static NEXT: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; _];

/// The operations since `ncclGroupStart`, whose kernel the outermost `ncclGroupEnd` launches.
#[derive(Default)]
pub struct Group {
    depth: Cell<u32>,
    pending: Cell<Option<(Collective, StreamId)>>,
}

static IS_CLAIMED: AtomicBool = AtomicBool::new(false);

pub fn is_connected() -> bool {
    IS_CLAIMED.load(Relaxed)
}

/// Call before other tools see the table, so that our questions are not among their calls.
/// False if the wrappers already lead to another.
pub fn claim(table: &Table) -> bool {
    if IS_CLAIMED.swap(true, Relaxed) {
        return false;
    }
    for slot in [COUNT_RANKS_SLOT, USER_RANK_SLOT] {
        NEXT[slot].store(table.get(slot), Relaxed);
    }
    true
}

macro_rules! wrap {
    ($table:ident: $($($slot:literal)+ => ($($arg:ident)*);)+) => {$({
        unsafe extern "C-unwind" fn wrapper<const SLOT: usize>($($arg: u64),*) -> u64 {
            type Entry = unsafe extern "C-unwind" fn($(wrap!(@word $arg)),*) -> u64;
            // SAFETY: the entry has this many integer parameters, and the program vouches for them.
            unsafe {
                let next = std::mem::transmute::<usize, Entry>(NEXT[SLOT].load(Relaxed));
                around(SLOT, &[$($arg),*], &|| next($($arg),*))
            }
        }
        $($table.wrap($slot, wrapper::<$slot> as *const () as usize, &NEXT[$slot]);)+
    })+};
    (@word $arg:ident) => { u64 };
}

pub fn connect(table: &Table) {
    wrap! { table:
        13 14 => ();
        0 2 9 10 41 => (a b c d e f);
        1 4 5 7 8 => (a b c d e f g);
        6 37 => (a b c d e f g h);
        3 42 => (a b c d e f g h i);
    }
}

/// Ends the visit in an unwind too.
struct Leaving<'a>(Visit, &'a Thread);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.end(self.1);
    }
}

/// # Safety
/// `next` calls the function in `slot` with `args`.
unsafe fn around(slot: usize, args: &[u64], next: &dyn Fn() -> u64) -> u64 {
    let tracer = tracer().filter(|tracer| tracer.settings.trace.rccl);
    let (Some(us @ (thread, tracer)), Some(function)) =
        (tracer.and_then(|tracer| Some((thread::current()?, tracer))), rccl::in_slot(slot))
    else {
        return next();
    };
    let mut words = [0; MOST_PARAMS];
    words[..args.len()].copy_from_slice(args);
    let record = |visit: Visit, words: &[u64], result: Option<u64>| {
        if visit.is_recorded() {
            let result = result.map(|result| function.clean_result(result));
            visit.record(us, function.id, result, words.len(), |slot| {
                // SAFETY: no pointer of RCCL's is followed.
                unsafe { function.record_entry(words, &mut |word| slot.put(word)) }
            });
        }
    };
    let begun = guard(|| {
        // SAFETY: the caller vouches for the arguments.
        let launched = unsafe { take_part(slot, function, &mut words, us) };
        let task = launched.map_or(Task::Other, |(collective, _)| Task::Collective(collective));
        let purpose = Purpose { function: function.id, stream: launched.map(|it| it.1), task };
        let visit =
            Visit::begin(thread, purpose, tracer.settings.records_function(function), false);
        record(visit, &words, None);
        Leaving(visit, thread)
    });
    let result = next();
    guard(|| begun.map(|leaving| record(leaving.0, &words, Some(result))));
    result
}

/// Adds the bytes and the rank to `words`, and returns what this call is to launch.
///
/// # Safety
/// `words` begin with the arguments of a call to `function`.
unsafe fn take_part(
    slot: usize,
    function: &Function,
    words: &mut [u64],
    (thread, tracer): (&Thread, &Tracer),
) -> Option<(Collective, StreamId)> {
    let Group { depth, pending } = &thread.group;
    if slot == GROUP_START_SLOT {
        depth.update(|depth| depth + 1);
        return None;
    } else if slot == GROUP_END_SLOT {
        depth.update(|depth| depth.saturating_sub(1));
    } else {
        let named = |name| Some(words[function.params.iter().position(|it| it.name == name)?]);
        let (communicator, stream) = (named("comm")?, named("stream")?);
        // SAFETY: RCCL is about to use the communicator, and to read a count for each rank.
        let (rank, count) = unsafe {
            let counts = |counts| {
                array::<u64>(counts, ask(COUNT_RANKS_SLOT, communicator).unwrap_or(0).into())
            };
            let sum = |at| counts(at).iter().copied().fold(0, u64::saturating_add);
            (
                ask(USER_RANK_SLOT, communicator),
                named("count").or_else(|| named("sendcounts").map(sum))?,
            )
        };
        let (rank, bytes) = (
            rank.unwrap_or(u32::MAX),
            count.saturating_mul(rccl::element_bytes(named("datatype")?)),
        );
        words[function.params.len() - 2..][..2].copy_from_slice(&[bytes, rank.into()]);

        let first =
            Collective { function: function.id.0, operations: 0, communicator, rank, bytes: 0 };
        let (mut all, stream) =
            pending.get().unwrap_or_else(|| (first, tracer.hip.streams.id(stream, thread)));
        (all.operations, all.bytes) =
            (all.operations.saturating_add(1), all.bytes.saturating_add(bytes));
        pending.set(Some((all, stream)));
    }
    if depth.get() == 0 { pending.take() } else { None }
}

/// # Safety
/// `communicator` is null or one of RCCL's.
unsafe fn ask(slot: usize, communicator: u64) -> Option<u32> {
    type Question = Option<unsafe extern "C-unwind" fn(u64, &mut u32) -> c_int>;
    let mut answer = 0;
    // SAFETY: the slot holds null or a function of this type.
    unsafe {
        let question = std::mem::transmute::<usize, Question>(NEXT[slot].load(Relaxed))?;
        (communicator != 0 && question(communicator, &mut answer) == 0).then_some(answer)
    }
}
