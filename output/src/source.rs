//! What every exporter needs to know of a capture, besides its events.

use crate::{names, place::Prefix, stacks::Stacks, text::Memo};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::{Catalog, Kernel, KernelId};
use hsatrace_capture::event::Dispatch;
use hsatrace_config::KernelNames;
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub struct Source<'a> {
    pub capture: &'a Capture,
    pub catalog: &'a Catalog,
    pub prefix: Prefix,
    pub stacks: Stacks<'a>,
    kernel_names: FxHashMap<KernelId, Arc<str>>,
    unknown_kernel: Kernel,
}

impl<'a> Source<'a> {
    pub fn new(
        capture: &'a Capture,
        prefix: Prefix,
        stacks: Stacks<'a>,
        style: KernelNames,
    ) -> Self {
        let catalog = capture.catalog();
        // A symbol has an id for each GPU and for each time that it is loaded.
        let mut by_symbol = FxHashMap::<&str, Arc<str>>::default();
        let kernel_names = catalog.kernels.values().map(|kernel| {
            let name = by_symbol.entry(&kernel.symbol);
            (
                kernel.id,
                name.or_insert_with(|| names::display(&kernel.symbol, style).into()).clone(),
            )
        });
        let kernel_names = names::with_deep_stack(|| kernel_names.collect());
        Self { capture, catalog, prefix, stacks, kernel_names, unknown_kernel: Kernel::default() }
    }

    /// A name is missing only if the block that held it was lost.
    pub fn kernel_name(&self, kernel: KernelId) -> &str {
        self.kernel_names.get(&kernel).map_or("<unknown kernel>", |name| name)
    }

    pub fn kernel(&self, kernel: KernelId) -> &Kernel {
        self.catalog.kernels.get(&kernel).unwrap_or(&self.unknown_kernel)
    }
}

/// rocprofv3's `LDS_Block_Size`, which leaves dynamic LDS out.
pub fn lds_block_bytes(kernel: &Kernel) -> u64 {
    u64::from(kernel.static_lds_bytes).next_multiple_of(512)
}

/// A format's text for a kernel: its name, and the sizes of its latest launch.
pub type KernelText<Sizes> = (Vec<u8>, Memo<Sizes>);

/// The sizes of a launch, which most launches of a kernel share.
#[derive(PartialEq)]
pub struct Shape([u32; 3], [u16; 3], u32, u32);

impl From<&Dispatch> for Shape {
    fn from(dispatch: &Dispatch) -> Self {
        Self(dispatch.grid, dispatch.workgroup, dispatch.lds_bytes, dispatch.scratch_bytes)
    }
}
