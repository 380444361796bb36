//! Calls into the runtime, through the table entries that a tool found there. They reach the tools
//! that were loaded before it, and never its own hooks.

use crate::api::{FunctionId, ID_LIMIT, id};
use crate::signal::Signal;
use crate::tables::Tables;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub const SUCCESS: u32 = 0;
pub const ERROR: u32 = 0x1000;

const SIGNAL_WITHOUT_INTERRUPT: u64 = 1;

/// A function pointer for each function id; 0 where there is none.
pub struct Entries([AtomicUsize; ID_LIMIT]);

/// The entries as they were before any of ours.
pub static RUNTIME: Entries = Entries::new();

/// An out-parameter or callback context as an argument word.
pub fn pointer<T>(place: &mut T) -> u64 {
    std::ptr::from_mut(place) as u64
}

impl Entries {
    #[expect(clippy::new_without_default, reason = "it exists to fill statics")]
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; ID_LIMIT])
    }

    pub fn save(&self, tables: &Tables) {
        for id in (0..self.0.len() as u16).map(FunctionId) {
            self.set(id, tables.slot(id).map_or(0, |slot| slot.load(Relaxed)));
        }
    }

    pub fn set(&self, id: FunctionId, function: usize) {
        self.0[id.0 as usize].store(function, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self, id: FunctionId) -> usize {
        self.0[id.0 as usize].load(Relaxed)
    }

    pub fn has(&self, id: FunctionId) -> bool {
        self.get(id) != 0
    }

    /// Calls a function whose arguments all travel in integer registers or stack words.
    ///
    /// # Safety
    /// The entry exists, and `args` are valid for it.
    #[inline(always)]
    pub unsafe fn call<const N: usize>(&self, id: FunctionId, args: [u64; N]) -> u64 {
        macro_rules! with {
            ($($index:literal)*) => {{
                type Function = unsafe extern "C-unwind" fn($(with!(@word $index)),*) -> u64;
                // SAFETY: the caller vouches for the entry and its arguments.
                unsafe { std::mem::transmute::<usize, Function>(self.get(id))($(args[$index]),*) }
            }};
            (@word $index:literal) => { u64 };
        }
        match N {
            1 => with!(0),
            2 => with!(0 1),
            3 => with!(0 1 2),
            4 => with!(0 1 2 3),
            5 => with!(0 1 2 3 4),
            6 => with!(0 1 2 3 4 5),
            7 => with!(0 1 2 3 4 5 6),
            8 => with!(0 1 2 3 4 5 6 7),
            10 => with!(0 1 2 3 4 5 6 7 8 9),
            _ => unreachable!(),
        }
    }

    /// Whether a function that returns a status exists and succeeded.
    ///
    /// # Safety
    /// `args` are valid for it.
    #[inline]
    pub unsafe fn succeeds<const N: usize>(&self, id: FunctionId, args: [u64; N]) -> bool {
        // SAFETY: the entry was checked, and the caller vouches for the arguments.
        self.has(id) && unsafe { self.call(id, args) } as u32 == SUCCESS
    }

    /// An attribute from one of the `get_info` functions that take an object, an attribute and a place.
    ///
    /// # Safety
    /// `object` is valid for the function, and the attribute fits in a `T`.
    pub unsafe fn info<T: Default>(
        &self,
        id: FunctionId,
        object: u64,
        attribute: u32,
    ) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the caller vouches for the object and the size.
        unsafe { self.succeeds(id, [object, attribute.into(), pointer(&mut value)]) }
            .then_some(value)
    }

    /// One that raises no interrupt and uses none of the process's 4096 events.
    pub fn create_silent_signal(&self, value: i64) -> Option<Signal> {
        let mut handle = 0u64;
        let args = [value as u64, 0, 0, SIGNAL_WITHOUT_INTERRUPT, pointer(&mut handle)];
        // SAFETY: the arguments match the prototype, and the new signal is the caller's to destroy.
        unsafe {
            self.succeeds(id::HSA_AMD_SIGNAL_CREATE, args).then(|| Signal::from_handle(handle))?
        }
    }

    pub fn destroy_signal(&self, signal: Signal) {
        // SAFETY: a `Signal` is valid.
        unsafe { self.succeeds(id::HSA_SIGNAL_DESTROY, [signal.handle()]) };
    }

    /// Completes one operation as an engine would, and wakes the signal's waiters.
    pub fn decrement(&self, signal: Signal) {
        // SAFETY: a `Signal` is valid, and every table has the entry.
        unsafe { self.call(id::HSA_SIGNAL_SUBTRACT_SCRELEASE, [signal.handle(), 1]) };
    }

    pub fn store(&self, signal: Signal, value: i64) {
        // SAFETY: a `Signal` is valid, and every table has the entry.
        unsafe { self.call(id::HSA_SIGNAL_STORE_SCRELEASE, [signal.handle(), value as u64]) };
    }

    /// A GPU's ticks on the runtime's system clock.
    ///
    /// # Safety
    /// `agent` is a valid handle.
    pub unsafe fn system_time(&self, agent: u64, ticks: u64) -> Option<u64> {
        let mut time = 0u64;
        let convert = id::HSA_AMD_PROFILING_CONVERT_TICK_TO_SYSTEM_DOMAIN;
        // SAFETY: the arguments match the prototype.
        unsafe { self.succeeds(convert, [agent, ticks, pointer(&mut time)]) }.then_some(time)
    }
}

/// A callback for the `iterate` functions whose context is a `Vec<u64>` that receives each handle.
pub extern "C" fn collect(handle: u64, found: &mut Vec<u64>) -> u32 {
    found.push(handle);
    SUCCESS
}

/// The same, for those that pass the owner first.
pub extern "C" fn collect_second(_owner: u64, handle: u64, found: &mut Vec<u64>) -> u32 {
    collect(handle, found)
}
