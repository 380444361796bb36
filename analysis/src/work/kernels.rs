//! Sorts dispatches into the rows of the kernel table.

use crate::distribution::Distribution;
use crate::model::{Class, KernelKey, Resources};
use crate::names::Names;
use crate::totals::{Absorb, Table};
use crate::{Options, occupancy};
use hsatrace_capture::catalog::{Catalog, Kernel, KernelId};
use hsatrace_capture::event::{Dispatch, Task};
use hsatrace_config::Settings;
use hsatrace_output::names;
use rustc_hash::FxHashMap;

/// Past this, further shapes of a kernel share one row.
const MOST_SPLIT_ROWS: usize = 8192;
const MOST_CACHED_LAUNCHES: usize = 1 << 16;
const LATEST: usize = 1024;
/// HIP's own kernels, for a trace without its calls.
const BLIT_PREFIXES: [&str; 2] = ["__amd_rocclr_copy", "__amd_rocclr_fill"];

/// What the rest of the analysis needs to know of a kernel.
#[derive(Clone, Copy)]
pub struct Identity {
    pub name: u32,
    pub class: Class,
}

impl Class {
    /// As far as a kernel's name tells.
    pub(crate) fn of_symbol(symbol: &str, settings: &Settings) -> Self {
        if BLIT_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix)) {
            Self::Copy
        } else if settings.is_communication(&names::demangle(symbol)) {
            Self::Communication
        } else {
            Self::Compute
        }
    }

    /// That of one launch of a kernel of this class.
    #[inline]
    pub(crate) fn in_task(self, task: &Task) -> Self {
        match task {
            Task::Collective(_) if self == Self::Compute => Self::Communication,
            Task::Copy { .. } | Task::Fill { .. } => Self::Copy,
            _ => self,
        }
    }
}

/// All of a dispatch that decides its row and its resources, in words since those hash fastest.
type Launch = (u64, u64, u64, u64);
/// With its row.
type Found = (u32, Identity);

pub struct Kernels<'a> {
    catalog: &'a Catalog,
    settings: &'a Settings,
    options: &'a Options,
    pub names: Names,
    by_symbol: FxHashMap<&'a str, Identity>,
    by_launch: FxHashMap<Launch, Found>,
    /// The latest launch of each kernel, by the low bits of its id. It spares most a hash.
    latest: Box<[Option<(Launch, Found)>; LATEST]>,
    by_key: FxHashMap<KernelKey, usize>,
    rows: Vec<Resources>,
}

impl<'a> Kernels<'a> {
    pub fn new(catalog: &'a Catalog, settings: &'a Settings, options: &'a Options) -> Self {
        let (names, by_symbol, by_launch, by_key, rows) = Default::default();
        let latest = Box::new([None; LATEST]);
        Self { catalog, settings, options, names, by_symbol, by_launch, latest, by_key, rows }
    }

    #[inline]
    pub fn classify(&mut self, dispatch: &Dispatch) -> Found {
        let [x, y, z] = if self.options.by_shape { dispatch.grid } else { [0; 3] };
        let [a, b, c] = dispatch.workgroup.map(u32::from);
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let segments = pair(dispatch.lds_bytes, dispatch.scratch_bytes);
        let by_task = Class::Compute.in_task(&dispatch.context.task) as u32;
        let workgroup = pair(by_task << 16 | c, b << 16 | a);
        let launch = (pair(x, dispatch.kernel.0), pair(y, z), workgroup, segments);
        let place = dispatch.kernel.0 as usize % LATEST;
        match self.latest[place] {
            Some((latest, found)) if latest == launch => found,
            _ => {
                let known = self.by_launch.get(&launch).copied();
                let found = known.unwrap_or_else(|| self.learn(launch, dispatch));
                self.latest[place] = Some((launch, found));
                found
            }
        }
    }

    pub fn identify(&mut self, kernel: KernelId) -> Identity {
        let symbol = self.catalog.kernels.get(&kernel).map_or("<unknown kernel>", |it| &it.symbol);
        *self.by_symbol.entry(symbol).or_insert_with(|| {
            let class = Class::of_symbol(symbol, self.settings);
            let name = self.names.number(&names::display(symbol, self.settings.kernel_names));
            Identity { name, class }
        })
    }

    #[cold]
    fn learn(&mut self, launch: Launch, dispatch: &Dispatch) -> Found {
        let (catalog, unknown) = (self.catalog, Kernel::default());
        let kernel = catalog.kernels.get(&dispatch.kernel).unwrap_or(&unknown);
        let mut identity = self.identify(dispatch.kernel);
        identity.class = identity.class.in_task(&dispatch.context.task);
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
        crate::names::slot(&mut self.rows, row).absorb(Resources {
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
        self.by_launch.insert(launch, (row as u32, identity));
        (row as u32, identity)
    }

    /// `times` are by row.
    pub fn finish(self, mut times: Vec<Distribution>) -> (Table<KernelKey, Resources>, Names) {
        let row = |(key, row): (_, usize)| (key, (std::mem::take(&mut times[row]), self.rows[row]));
        (self.by_key.into_iter().map(row).collect(), self.names)
    }
}
