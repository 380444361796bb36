//! Sorts dispatches into the rows of the kernel table.

use crate::distribution::Distribution;
use crate::model::{Class, KernelKey, Resources};
use crate::names::Names;
use crate::totals::{Absorb, Table};
use crate::{Options, occupancy};
use hsatrace_capture::catalog::{Catalog, Kernel, KernelId};
use hsatrace_capture::event::{Dispatch, Span};
use hsatrace_config::Settings;
use hsatrace_output::names;
use rustc_hash::FxHashMap;

/// Past this, further shapes of a kernel share one row.
const MOST_SPLIT_ROWS: usize = 8192;
const MOST_CACHED_LAUNCHES: usize = 1 << 16;
/// HIP's own kernels, for a trace without its calls.
const BLIT_PREFIXES: [&str; 2] = ["__amd_rocclr_copy", "__amd_rocclr_fill"];

/// What the rest of the analysis needs to know of a kernel.
#[derive(Clone, Copy)]
pub struct Identity {
    pub name: u32,
    pub class: Class,
}

/// All of a dispatch that decides its row and its resources.
type Launch = (KernelId, [u32; 3], [u16; 3], [u32; 2]);

pub struct Kernels<'a> {
    catalog: &'a Catalog,
    settings: &'a Settings,
    options: &'a Options,
    pub names: Names,
    by_symbol: FxHashMap<&'a str, Identity>,
    by_launch: FxHashMap<Launch, (usize, Identity)>,
    by_key: FxHashMap<KernelKey, usize>,
    rows: Vec<(Distribution, Resources)>,
}

impl<'a> Kernels<'a> {
    pub fn new(catalog: &'a Catalog, settings: &'a Settings, options: &'a Options) -> Self {
        let (names, by_symbol, by_launch, by_key, rows) = Default::default();
        Self { catalog, settings, options, names, by_symbol, by_launch, by_key, rows }
    }

    #[inline]
    pub fn add(&mut self, dispatch: &Dispatch, span: Span) -> Identity {
        let grid = if self.options.by_shape { dispatch.grid } else { [0; 3] };
        let segments = [dispatch.lds_bytes, dispatch.scratch_bytes];
        let launch = (dispatch.kernel, grid, dispatch.workgroup, segments);
        let known = self.by_launch.get(&launch).copied();
        let (row, identity) = known.unwrap_or_else(|| self.learn(launch, dispatch));
        self.rows[row].0.add_span(span);
        identity
    }

    pub fn identify(&mut self, kernel: KernelId) -> Identity {
        let symbol = self.catalog.kernels.get(&kernel).map_or("<unknown kernel>", |it| &it.symbol);
        *self.by_symbol.entry(symbol).or_insert_with(|| {
            let class = if BLIT_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix)) {
                Class::Copy
            } else if self.settings.is_communication(&names::demangle(symbol)) {
                Class::Communication
            } else {
                Class::Compute
            };
            let name = self.names.number(&names::display(symbol, self.settings.kernel_names));
            Identity { name, class }
        })
    }

    #[cold]
    fn learn(&mut self, launch: Launch, dispatch: &Dispatch) -> (usize, Identity) {
        let (catalog, unknown) = (self.catalog, Kernel::default());
        let kernel = catalog.kernels.get(&dispatch.kernel).unwrap_or(&unknown);
        let identity = self.identify(dispatch.kernel);
        let object = kernel.code_object.filter(|_| self.options.by_code_object);
        let mut key = KernelKey {
            name: self.names.text(identity.name).clone(),
            class: identity.class,
            grid: self.options.by_shape.then_some(dispatch.grid),
            workgroup: self.options.by_shape.then_some(dispatch.workgroup),
            code_object: object.and_then(|id| Some(catalog.code_objects.get(&id)?.uri.clone())),
        };
        if self.rows.len() >= MOST_SPLIT_ROWS && !self.by_key.contains_key(&key) {
            (key.grid, key.workgroup) = (None, None);
        }
        let row = *self.by_key.entry(key).or_insert(self.rows.len());
        let agent = catalog.agents.get(&dispatch.agent);
        crate::names::slot(&mut self.rows, row).1.absorb(Resources {
            vgprs: kernel.vgprs,
            accum_vgprs: kernel.accum_vgprs,
            sgprs: kernel.sgprs,
            lds_bytes: dispatch.lds_bytes,
            scratch_bytes: dispatch.scratch_bytes,
            occupancy: agent.and_then(|agent| occupancy::of(agent, kernel, dispatch)),
        });
        if self.by_launch.len() == MOST_CACHED_LAUNCHES {
            self.by_launch.clear();
        }
        self.by_launch.insert(launch, (row, identity));
        (row, identity)
    }

    pub fn finish(mut self) -> (Table<KernelKey, Resources>, Names) {
        let rows = self.by_key.into_iter();
        (rows.map(|(key, row)| (key, std::mem::take(&mut self.rows[row]))).collect(), self.names)
    }
}
