//! Call stacks as return addresses, and the modules that a reader needs to resolve them.

use crate::tracer::Tracer;
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::Module;
use hsatrace_capture::clock::boot_ns;
use parking_lot::Mutex;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

const MOST_FRAMES: usize = 64;

#[derive(Default)]
pub struct Modules(Mutex<Known>);

#[derive(Default)]
struct Known {
    unloads: u64,
    /// Those that the capture has, each with the count of unloads when it was last seen in place.
    modules: Vec<(Module, u64)>,
}

impl Known {
    /// Defines the module that holds `address`, unless the capture has it.
    fn module_of(&mut self, address: u64, tracer: &Tracer) -> Option<Range<u64>> {
        let range = |module: &Module| module.start..module.end;
        let found = self.modules.iter_mut().find(|(module, _)| range(module).contains(&address));
        if let Some((module, _)) = found.as_ref().filter(|(_, unloads)| *unloads == self.unloads) {
            return Some(range(module));
        }
        let new = describe_module(address)?;
        let place = range(&new);
        match found {
            Some((old, unloads))
                if (&old.path, old.bias, old.modified_ns)
                    == (&new.path, new.bias, new.modified_ns) =>
            {
                *unloads = self.unloads
            }
            _ => {
                self.modules.retain(|(old, _)| old.end <= new.start || new.end <= old.start);
                tracer.buffers.define(&Definition::Module(new.clone()));
                self.modules.push((new, self.unloads));
            }
        }
        Some(place)
    }
}

/// Innermost first, from the frame that called us.
pub fn capture(tracer: &Tracer) -> Vec<u64> {
    let mut frames = vec![0u64; MOST_FRAMES];
    // SAFETY: the buffer holds that many pointers.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), MOST_FRAMES as c_int) };
    frames.truncate(count.max(0) as usize);

    let mut unloads = 0;
    each_module(|module| {
        unloads = module.dlpi_subs;
        true
    });
    let mut known = tracer.modules.0.lock();
    known.unloads = known.unloads.max(unloads);
    let mut module_of = |address| known.module_of(address, tracer);
    let ours = module_of(capture as *const () as u64).unwrap_or_default();
    frames.retain(|address| !ours.contains(address));
    frames.iter().for_each(|&address| _ = module_of(address));
    frames
}

/// Stops when `visit` returns true.
pub fn each_module<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&libc::dl_phdr_info) -> bool>(
        module: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid module, and the closure from below.
        unsafe { (*visit.cast::<F>())(&*module).into() }
    }
    // SAFETY: the closure outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

pub fn is_loaded(library: &str) -> bool {
    let mut is_found = false;
    each_module(|module| {
        // SAFETY: the loader's name stays valid during the visit.
        is_found = unsafe { CStr::from_ptr(module.dlpi_name) }.to_string_lossy().contains(library);
        is_found
    });
    is_found
}

/// Those that are loaded, of a module that `each_module` is visiting.
pub fn segments(module: &libc::dl_phdr_info) -> impl Iterator<Item = &libc::Elf64_Phdr> {
    // SAFETY: the loader's headers stay valid during the visit.
    let headers = unsafe { std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
    headers.iter().filter(|header| header.p_type == libc::PT_LOAD)
}

fn describe_module(address: u64) -> Option<Module> {
    let mut found = None;
    each_module(|module| {
        // SAFETY: the loader's name stays valid during the visit.
        let name = unsafe { CStr::from_ptr(module.dlpi_name) };
        let loaded = || segments(module);
        let bias = module.dlpi_addr;
        let start = bias + loaded().map(|header| header.p_vaddr).min().unwrap_or(0);
        let end = bias + loaded().map(|header| header.p_vaddr + header.p_memsz).max().unwrap_or(0);
        let path = name.to_string_lossy().into_owned();
        found = (start..end).contains(&address).then(|| Module {
            path,
            bias,
            start,
            end,
            ..Module::default()
        });
        found.is_some()
    });
    let mut module = found?;
    // The loader has no name for the program, and a relative one for some libraries.
    if !module.path.starts_with('/') {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let first_page = format!("{:08x}-", module.start & !0xfff);
        let line = maps.lines().find(|line| line.starts_with(&first_page));
        module.path =
            line.and_then(|line| Some(line[line.find('/')?..].to_owned())).unwrap_or(module.path);
    }
    let modified =
        |file: std::fs::Metadata| file.mtime() as u64 * 1_000_000_000 + file.mtime_nsec() as u64;
    module.modified_ns = std::fs::metadata(&module.path).map_or(0, modified);
    module.seen_ns = boot_ns();
    Some(module)
}
