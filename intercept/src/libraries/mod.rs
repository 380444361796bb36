//! Finds HIP, roctx and RCCL among the program's libraries, in whatever scope, and never loads one.
//!
//! No lock of ours is held while the loader is called, since the loader calls us with its own held.

mod callback;
mod register;
mod unregistered;

pub use callback::check_callbacks;
pub use register::Table;

use crate::failure::guard;
use crate::hook::{Hooks, forward, hooks};
use crate::stack::{each_module, segments};
use crate::tracer::{Tracer, tracer};
use crate::{hip, markers, sightings};
use libloading::os::unix::Library;
use std::ffi::{CStr, OsStr};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

const HIP: &str = "libamdhip64";
const ROCTX: &str = "libroctx64";
const SDK_ROCTX: &str = "librocprofiler-sdk-roctx";
const RCCL: &str = "librccl.";

/// A library that stays loaded from now on.
pub struct Loaded {
    library: ManuallyDrop<Library>,
    path: PathBuf,
    /// The addresses of the variables that start as zero.
    zeroed: Range<u64>,
}

impl Loaded {
    /// Those whose file name starts so, and that `is_chosen` accepts. A wheel may add to the name.
    fn all(start: &str, is_chosen: impl Fn(&libc::dl_phdr_info) -> bool) -> Vec<Self> {
        let mut found = Vec::new();
        each_module(|module| {
            // SAFETY: the loader's name stays valid during the visit.
            let path = unsafe { CStr::from_ptr(module.dlpi_name) }.to_bytes();
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            if name.starts_with(start.as_bytes()) && is_chosen(module) {
                let last = segments(module).filter(|it| it.p_flags & libc::PF_W != 0).last();
                let zeroed = last.map_or(0..0, |it| {
                    let start = module.dlpi_addr + it.p_vaddr;
                    start + it.p_filesz..start + it.p_memsz
                });
                found.push((PathBuf::from(OsStr::from_bytes(path)), zeroed));
            }
            false
        });
        let open = |(path, zeroed): (PathBuf, _)| {
            // SAFETY: the library is already loaded.
            let library =
                unsafe { Library::open(Some(&path), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            Some(Self { library: ManuallyDrop::new(library.ok()?), path, zeroed })
        };
        found.into_iter().filter_map(open).collect()
    }

    /// # Safety
    /// `T` is the type of a pointer to the symbol.
    pub unsafe fn symbol<T: Copy>(&self, name: &CStr) -> Option<T> {
        // SAFETY: the caller vouches for the type, and the library is never closed.
        unsafe { self.library.get::<T>(name.to_bytes_with_nul()).ok().map(|symbol| *symbol) }
    }

    /// Those that start as zero, word by word.
    fn variables(&self) -> &'static [AtomicUsize] {
        let start = self.zeroed.start.next_multiple_of(8);
        let count = self.zeroed.end.saturating_sub(start) as usize / 8;
        // SAFETY: the library is never unloaded.
        unsafe { std::slice::from_raw_parts(start as *const AtomicUsize, count) }
    }

    /// That of the file itself, which has the version in full.
    pub fn file_name(&self) -> String {
        let path = self.path.canonicalize();
        let name = Path::file_name(path.as_ref().unwrap_or(&self.path));
        name.unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn major_version(&self) -> Option<u32> {
        self.file_name().split_once(".so.")?.1.split('.').next()?.parse().ok()
    }
}

fn holds(module: &libc::dl_phdr_info, address: u64) -> bool {
    let address = address.wrapping_sub(module.dlpi_addr);
    segments(module).any(|it| (it.p_vaddr..it.p_vaddr + it.p_memsz).contains(&address))
}

/// Connects to what was loaded since the last look, and checks that we still have our callbacks.
pub fn look_around(tracer: &Tracer) {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    let mut loads = 0;
    each_module(|module| {
        loads = module.dlpi_adds;
        true
    });
    if LOADS_SEEN.swap(loads, Relaxed) != loads {
        let traced = tracer.settings.trace;
        let unconnected =
            |start| Loaded::all(start, |_| true).into_iter().filter(|it| !it.is_offered());
        if traced.hip {
            unconnected(HIP).for_each(|library| hip::connect(&library, tracer));
        }
        unconnected(ROCTX).for_each(|library| markers::connect(&library));
        for library in Loaded::all(SDK_ROCTX, |_| traced.marker && !register::is_preloaded()) {
            let name = library.file_name();
            tracer.aside(format!("the markers of {name} are not traced: that takes hsatrace run"));
        }
        for library in Loaded::all(RCCL, |_| traced.rccl) {
            // SAFETY: the symbol is not used.
            let registers = unsafe { library.symbol::<usize>(c"rocprofiler_register_import_rccl") };
            let cause = match registers {
                Some(_) if !register::is_preloaded() => "that takes hsatrace run",
                None if !unregistered::connect_rccl(&library) => "it has no table of functions",
                _ => continue,
            };
            tracer.aside(format!("the calls of {} are not traced: {cause}", library.file_name()));
        }
    }
    check_callbacks(tracer);
}

pub fn hooks() -> Hooks {
    hooks! { start_again: HSA_INIT; }
}

/// HIP calls this as it starts, if something else has started the runtime before it.
unsafe extern "C-unwind" fn start_again<const ID: u16>() -> u64 {
    guard(|| tracer().map(look_around));
    // SAFETY: the function takes no argument, and ignores this one.
    unsafe { forward(ID, [0]) }
}

/// A program can open ranges long before it uses a GPU.
#[ctor::ctor(unsafe)]
fn when_loaded() {
    guard(sightings::look_for_runtime);
    guard(|| Loaded::all(ROCTX, |_| true).iter().for_each(markers::connect));
}

/// Every library's `_init` calls this if it is defined, as it is for gprof. So when we are preloaded
/// we learn of a `dlopen` before it returns, without standing in for it.
#[unsafe(export_name = "__gmon_start__")]
#[unsafe(naked)]
extern "C" fn library_starts() {
    extern "C" fn called_from(address: u64) {
        guard(sightings::look_for_runtime);
        guard(|| Loaded::all(ROCTX, |it| holds(it, address)).iter().for_each(markers::connect));
    }
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym called_from)
}
