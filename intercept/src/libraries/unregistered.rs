//! Distributions build RCCL without rocprofiler-register. It still calls through its table, so we
//! look for that among its variables.

use super::{Loaded, Table, holds};
use crate::rccl;
use crate::stack::each_module;
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

/// The first release with a table has 37 functions.
const SLOTS: RangeInclusive<usize> = 37..=256;

/// False unless exactly one variable is a size followed by that many of RCCL's functions.
pub fn connect_rccl(library: &Loaded) -> bool {
    type GetVersion = unsafe extern "C" fn(&mut c_int) -> c_int;
    // SAFETY: that is the function's signature.
    let Some(get_version) = (unsafe { library.symbol::<GetVersion>(c"ncclGetVersion") }) else {
        return false;
    };
    if rccl::is_connected() {
        return true;
    }
    // SAFETY: it uses no GPU. The first call of any function fills the table.
    unsafe { get_version(&mut 0) };
    let (variables, mut tables) = (library.variables(), Vec::new());
    each_module(|module| {
        let is_rccl = holds(module, get_version as usize as u64);
        for (at, size) in variables.iter().enumerate().filter(|_| is_rccl) {
            let size = size.load(Relaxed);
            let count = (size / 8).wrapping_sub(1);
            if size.is_multiple_of(8)
                && SLOTS.contains(&count)
                && let Some(slots) = variables[at + 1..].get(..count)
                && slots.iter().all(|slot| holds(module, slot.load(Relaxed) as u64))
            {
                tables.push(Table(slots));
            }
        }
        is_rccl
    });
    let [table] = &tables[..] else { return false };
    if rccl::claim(table) {
        rccl::connect(table);
    }
    true
}
