//! Loaded code objects, and the kernel that an address stands for right now.
//!
//! Libraries load tens of thousands of kernels and launch a few, so symbols are read at the first launch.

use crate::address_map::AddressMap;
use crate::failure::guard;
use crate::hook::{Hooks, forward, hooks, is_success};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::catalog::{CodeObject, CodeObjectId, Kernel, KernelId, Lifetime};
use hsatrace_capture::clock::boot_ns;
use hsatrace_capture::{Buffers, Definition};
use hsatrace_hsa::descriptor::{DESCRIPTOR_WORDS, Registers};
use hsatrace_hsa::loader::{Loader, Symbol};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Stands in the map for a kernel that the settings leave out.
const FILTERED: u64 = u64::MAX;

struct Loaded {
    described: CodeObject,
    /// The loader's copy on the host.
    host_base: Option<u64>,
}

impl Loaded {
    fn range(&self) -> Range<u64> {
        self.described.load_base..self.described.load_base.saturating_add(self.described.load_size)
    }
}

#[derive(Default)]
struct Executable {
    load_bases: Vec<u64>,
    /// By kernel address, once one of them was launched.
    symbols: Option<FxHashMap<u64, Symbol>>,
}

#[derive(Default)]
struct State {
    loader: Option<Loader>,
    executables: FxHashMap<u64, Executable>,
    by_load_base: BTreeMap<u64, Loaded>,
    /// The keys of `kernels`, in order.
    launched: BTreeSet<u64>,
    objects_seen: u32,
    kernels_seen: u32,
}

#[derive(Default)]
pub struct CodeObjects {
    kernels: AddressMap,
    state: Mutex<State>,
}

impl CodeObjects {
    pub fn find_loader(&self) {
        self.state.lock().loader = Loader::find();
    }

    /// `None` if it is filtered out.
    #[inline(always)]
    pub fn kernel_at(&self, address: u64, tracer: &Tracer) -> Option<KernelId> {
        let found = match self.kernels.get(address) {
            0 => self.first_launch(address, tracer),
            found => found,
        };
        (found != FILTERED).then_some(KernelId(found as u32))
    }

    #[cold]
    #[inline(never)]
    fn first_launch(&self, address: u64, tracer: &Tracer) -> u64 {
        let mut state = self.state.lock();
        if let found @ 1.. = self.kernels.get(address) {
            return found;
        }
        let mut kernel = state
            .describe(address, tracer)
            .unwrap_or_else(|| Kernel { symbol: format!("{address:#x}"), ..Kernel::default() });
        let settings = &tracer.settings;
        let found = if settings.filters_kernels()
            && !settings.records_kernel(&hsatrace_output::names::demangle(&kernel.symbol))
        {
            FILTERED
        } else {
            state.kernels_seen += 1;
            (kernel.id, kernel.address) = (KernelId(state.kernels_seen), address);
            tracer.buffers.define(&Definition::Kernel(kernel));
            state.kernels_seen.into()
        };
        state.launched.insert(address);
        self.kernels.set(address, found);
        found
    }

    /// The kernel at `address`, launched or not, and where the host can read its code object.
    pub fn look_up(&self, address: u64, tracer: &Tracer) -> Option<(Kernel, Range<u64>)> {
        let mut state = self.state.lock();
        let kernel = state.describe(address, tracer)?;
        let (&load_base, loaded) = state.by_load_base.range(..=address).next_back()?;
        let start = loaded.host_base.unwrap_or(load_base);
        Some((kernel, start..start + loaded.described.load_size))
    }

    fn forget_kernels(&self, state: &mut State, range: Range<u64>) {
        state.launched.extract_if(range, |_| true).for_each(|address| self.kernels.set(address, 0));
    }

    /// # Safety
    /// `executable` was just frozen.
    unsafe fn load(&self, executable: u64, tracer: &Tracer) {
        let Some(loader) = self.state.lock().loader else { return };
        // Before our lock is taken, since the loader can be busy for long and launches must not wait.
        // SAFETY: the caller vouches for the executable.
        let objects = unsafe { loader.code_objects(executable) };
        let mut state = self.state.lock();
        for object in objects {
            state.objects_seen += 1;
            let described = CodeObject {
                id: CodeObjectId(state.objects_seen),
                agent: tracer.agents.find(object.agent).map(|agent| agent.id),
                executable,
                uri: object.uri,
                load_base: object.load_base,
                load_size: object.load_size,
                load_delta: object.load_delta,
                life: Lifetime { from_ns: boot_ns(), until_ns: None },
            };
            tracer.buffers.define(&Definition::CodeObject(described.clone()));
            let loaded = Loaded { described, host_base: object.host_base };
            // A kernel without a symbol may have been launched from this address before.
            self.forget_kernels(&mut state, loaded.range());
            state.executables.entry(executable).or_default().load_bases.push(object.load_base);
            state.by_load_base.insert(object.load_base, loaded);
        }
    }

    fn unload(&self, state: &mut State, executable: u64, buffers: &'static Buffers) {
        for load_base in state.executables.remove(&executable).unwrap_or_default().load_bases {
            if let Some(mut loaded) = state.by_load_base.remove(&load_base) {
                self.forget_kernels(state, loaded.range());
                loaded.described.life.until_ns = Some(boot_ns());
                buffers.define(&Definition::CodeObject(loaded.described));
            }
        }
    }

    pub fn unload_all(&self, buffers: &'static Buffers) {
        let state = &mut *self.state.lock();
        for executable in Vec::from_iter(state.executables.keys().copied()) {
            self.unload(state, executable, buffers);
        }
        self.forget_kernels(state, 0..u64::MAX);
    }
}

impl State {
    fn describe(&mut self, address: u64, tracer: &Tracer) -> Option<Kernel> {
        let (_, loaded) = self.by_load_base.range(..=address).next_back()?;
        let CodeObject { id, agent, executable, load_base, .. } = loaded.described;
        if address.saturating_add(4 * DESCRIPTOR_WORDS as u64) > loaded.range().end {
            return None;
        }
        // SAFETY: an executable leaves this state, whose lock is held, before it is destroyed.
        let list = || unsafe { Symbol::kernels_of(executable) }.collect();
        let symbols = self.executables.get_mut(&executable)?.symbols.get_or_insert_with(list);
        let symbol = symbols.get(&address).and_then(|symbol| symbol.name());
        let descriptor = loaded.host_base.map_or([0; DESCRIPTOR_WORDS], |host_base| {
            // SAFETY: the host copy is as long as the loaded range, and lives as long as the executable.
            unsafe {
                ((host_base + (address - load_base)) as *const [u32; DESCRIPTOR_WORDS])
                    .read_unaligned()
            }
        });
        let isa = agent.and_then(|agent| tracer.agents.get(agent)).map_or("", |agent| &agent.isa);
        let registers =
            loaded.host_base.map(|_| Registers::of(&descriptor, isa)).unwrap_or_default();
        Some(Kernel {
            symbol: symbol.unwrap_or_else(|| format!("{address:#x}")),
            code_object: Some(id),
            static_lds_bytes: descriptor[0],
            static_scratch_bytes: descriptor[1],
            kernarg_bytes: descriptor[2],
            vgprs: registers.vector,
            accum_vgprs: registers.accumulation,
            sgprs: registers.scalar,
            ..Kernel::default()
        })
    }
}

pub fn hooks() -> Hooks {
    hooks! {
        freeze: HSA_EXECUTABLE_FREEZE;
        destroy: HSA_EXECUTABLE_DESTROY;
    }
}

unsafe extern "C-unwind" fn freeze<const ID: u16>(executable: u64, options: u64) -> u64 {
    // SAFETY: the program vouches for its arguments.
    let status = unsafe { forward(ID, [executable, options]) };
    if let Some(tracer) = tracer().filter(|_| is_success(status)) {
        // SAFETY: it was just frozen.
        guard(|| unsafe { tracer.code_objects.load(executable, tracer) });
    }
    status
}

unsafe extern "C-unwind" fn destroy<const ID: u16>(executable: u64) -> u64 {
    // First, since another thread can get the same addresses as soon as they are free.
    if let Some(Tracer { code_objects, buffers, .. }) = tracer() {
        guard(|| code_objects.unload(&mut code_objects.state.lock(), executable, buffers));
    }
    // SAFETY: the program vouches for its arguments.
    unsafe { forward(ID, [executable]) }
}
