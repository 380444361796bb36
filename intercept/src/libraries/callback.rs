//! HIP and roctx each keep one tracer callback, and give no way to read it. We find the variable by
//! its change, so that a profiler inside the program always has the right of way.

use super::Loaded;
use crate::tracer::Tracer;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

pub type Callback = unsafe extern "C" fn(domain: u32, operation: u32, data: *mut c_void) -> c_int;

struct Offer {
    /// Tells the library from others.
    zeroed_at: u64,
    variable: Option<&'static AtomicUsize>,
    ours: usize,
    records: &'static str,
}

/// More than there will be copies of HIP and roctx in a process. It takes no lock, so a fork is safe.
static OFFERS: [OnceLock<Offer>; 16] = [const { OnceLock::new() }; _];

fn offers() -> impl Iterator<Item = &'static Offer> {
    OFFERS.iter().map_while(OnceLock::get)
}

impl Loaded {
    pub(super) fn is_offered(&self) -> bool {
        offers().any(|offer| offer.zeroed_at == self.zeroed.start)
    }

    /// Registers `ours` unless there is a callback already. False if there is no such function.
    pub fn offer(&self, register: &CStr, ours: Callback, records: &'static str) -> bool {
        // SAFETY: that is the function's signature.
        let Some(register) = (unsafe { self.symbol::<unsafe extern "C" fn(Callback)>(register) })
        else {
            return false;
        };
        if self.is_offered() {
            return true;
        }
        let variables = self.variables();
        let before = Vec::from_iter(variables.iter().map(|word| word.load(Relaxed)));
        // SAFETY: it only stores the pointer.
        unsafe { register(ours) };
        let ours = ours as usize;
        let found = variables.iter().zip(before).find(|(word, _)| word.load(Relaxed) == ours);
        if let Some((variable, theirs @ 1..)) = found {
            let _ = variable.compare_exchange(ours, theirs, AcqRel, Relaxed);
        }
        let variable = found.map(|(variable, _)| variable);
        let offer = Offer { zeroed_at: self.zeroed.start, variable, ours, records };
        let _ = OFFERS.iter().try_fold(offer, |offer, place| place.set(offer).err());
        true
    }
}

/// Says so if another profiler has had a callback, and takes it back once that one has let go.
pub fn check_callbacks(tracer: &Tracer) {
    for &Offer { variable, ours, records, .. } in offers() {
        let Some(variable) = variable else { continue };
        if variable.compare_exchange(0, ours, AcqRel, Relaxed) != Err(ours) {
            tracer.note(format!(
                "another profiler in the program took the callback for {records}; \
                 those made meanwhile are not recorded, and their work is not tied to them"
            ));
        }
    }
}
