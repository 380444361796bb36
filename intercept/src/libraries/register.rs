//! The SDK's roctx and RCCL have no callback. Each hands its table of functions to
//! rocprofiler-register, which gives it to one tool only. When we are preloaded, we see the tables
//! on their way there, and that tool keeps them too.

use super::{Loaded, holds};
use crate::failure::guard;
use crate::stack::each_module;
use crate::{markers, rccl};
use libloading::os::unix::Library;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

const REGISTER: &CStr = c"rocprofiler_register_library_api_table";
const NO_TOOLS: c_int = 1;

type Register =
    unsafe extern "C-unwind" fn(*const c_char, usize, u32, *const *const u64, u64, usize) -> c_int;

/// The entries of a table, which grows only at its end.
pub struct Table<'a>(pub(super) &'a [AtomicUsize]);

impl Table<'_> {
    /// # Safety
    /// `table` opens with its size in bytes, and function pointers follow.
    unsafe fn new(table: *const u64) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let slots = (*table as usize / 8).saturating_sub(1);
            Self(std::slice::from_raw_parts(table.add(1).cast(), slots))
        }
    }

    /// 0 if the table is too old to have it.
    pub fn get(&self, slot: usize) -> usize {
        self.0.get(slot).map_or(0, |entry| entry.load(Relaxed))
    }

    pub fn wrap(&self, slot: usize, wrapper: usize, next: &AtomicUsize) {
        if self.get(slot) != 0 {
            next.store(self.get(slot), Relaxed);
            self.0[slot].store(wrapper, Release);
        }
    }
}

/// # Safety
/// As for the function that it stands in for.
#[unsafe(export_name = "rocprofiler_register_library_api_table")]
unsafe extern "C-unwind" fn register(
    library: *const c_char,
    import: usize,
    version: u32,
    tables: *const *const u64,
    count: u64,
    id: usize,
) -> c_int {
    // The wrappers can lead to one copy of each library.
    static HAS_ROCTX: AtomicBool = AtomicBool::new(false);
    // SAFETY: the caller vouches for the name, and these two libraries' tables have that shape.
    unsafe {
        let name = if library.is_null() { c"" } else { CStr::from_ptr(library) };
        let is_roctx = name == c"roctx" && count >= 3 && !HAS_ROCTX.swap(true, Relaxed);
        let table = |index| Table::new(*tables.add(index));
        let is_rccl = name == c"rccl" && count >= 1 && rccl::claim(&table(0));
        let real = || {
            Loaded::all("librocprofiler-register", |_| true).first()?.symbol::<Register>(REGISTER)
        };
        let next = std::mem::transmute::<*mut c_void, Option<Register>>(libc::dlsym(
            libc::RTLD_NEXT,
            REGISTER.as_ptr(),
        ));
        let next = next.or_else(|| guard(real)?);
        let status =
            next.map_or(NO_TOOLS, |next| next(library, import, version, tables, count, id));
        if is_roctx {
            markers::connect_tables([0, 1, 2].map(table));
        } else if is_rccl {
            rccl::connect(&table(0));
        }
        status
    }
}

/// Whether a library that registers a table finds us first.
pub fn is_preloaded() -> bool {
    // SAFETY: the symbol is not used.
    let first = unsafe { Library::this().get::<usize>(REGISTER.to_bytes_with_nul()).map(|it| *it) };
    let (first, mut is_ours) = (first.unwrap_or(0) as u64, false);
    each_module(|module| {
        is_ours = holds(module, first) && holds(module, is_preloaded as *const () as u64);
        is_ours
    });
    is_ours
}
