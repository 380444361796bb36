//! What every exporter needs to know of a capture, besides its events.

use crate::lineup::Seat;
use crate::select::Filter;
use crate::{names, place::Prefix, spelling, stacks::Stacks, text::Memo};
use hsatrace_capture::catalog::{AgentId, AgentKind, Catalog, Kernel, KernelId, NameId};
use hsatrace_capture::event::{Dispatch, Event};
use hsatrace_capture::{Capture, Select};
use hsatrace_config::{AgentIndex, KernelNames, Settings};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

const UNKNOWN_KERNEL: &str = "<unknown kernel>";

pub struct Source<'a> {
    pub capture: &'a Capture,
    pub catalog: &'a Catalog,
    pub filter: &'a Filter,
    pub settings: &'a Settings,
    pub prefix: Prefix,
    pub stacks: Stacks<'a>,
    pub seat: Seat,
    /// The name to show, and the kernel's id in the catalog.
    kernels: FxHashMap<KernelId, (Arc<str>, KernelId)>,
    /// Under `kernel_rename`, a kernel gets a further id for each range that it was launched in.
    renamed: FxHashMap<(KernelId, NameId), KernelId>,
    agent_names: FxHashMap<AgentId, String>,
    unknown_kernel: Kernel,
}

impl<'a> Source<'a> {
    pub(crate) fn new(
        capture: &'a Capture,
        filter: &'a Filter,
        settings: &'a Settings,
        prefix: Prefix,
        stacks: Stacks<'a>,
        style: KernelNames,
    ) -> io::Result<Self> {
        let catalog = capture.catalog();
        // A symbol has an id for each GPU and for each time that it is loaded.
        let mut by_symbol = FxHashMap::<&str, Arc<str>>::default();
        let kernels = catalog.kernels.values().map(|kernel| {
            let name = by_symbol.entry(&kernel.symbol);
            let name = name.or_insert_with(|| names::display(&kernel.symbol, style).into());
            (kernel.id, (name.clone(), kernel.id))
        });
        let agent_names = catalog.agents.values().map(|agent| {
            let name = match settings.agent_index {
                AgentIndex::Absolute => format!("Agent {}", agent.node),
                AgentIndex::Relative => format!("Agent {}", agent.id.0),
                AgentIndex::TypeRelative => spelling::device(agent),
            };
            (agent.id, name)
        });
        let mut source = Self {
            capture,
            catalog,
            filter,
            settings,
            prefix,
            stacks,
            seat: Seat::default(),
            kernels: names::with_deep_stack(|| kernels.collect()),
            renamed: FxHashMap::default(),
            agent_names: agent_names.collect(),
            unknown_kernel: Kernel::default(),
        };
        if settings.kernel_rename && !catalog.names.is_empty() {
            source.find_renamed()?;
        }
        Ok(source)
    }

    fn find_renamed(&mut self) -> io::Result<()> {
        let mut next = self.catalog.kernels.keys().last().map_or(0, |id| id.0);
        let visit = |event: Event| {
            if let Event::Dispatch(dispatch) = event
                && let Some(range) = dispatch.context.ranges.last()
            {
                self.renamed.entry((dispatch.kernel, range.name)).or_insert_with(|| {
                    next = next.wrapping_add(1);
                    let name = self.catalog.name(range.name).into();
                    self.kernels.insert(KernelId(next), (name, dispatch.kernel));
                    KernelId(next)
                });
            }
            Ok(())
        };
        self.capture.read(Select { kernels: true, ..Select::default() }, visit).map(drop)
    }

    #[inline]
    pub(crate) fn renamed(&self, dispatch: &Dispatch) -> Option<KernelId> {
        self.renamed.get(&(dispatch.kernel, dispatch.context.ranges.last()?.name)).copied()
    }

    /// A name is missing only if the block that held it was lost.
    pub fn kernel_name(&self, kernel: KernelId) -> &str {
        self.kernels.get(&kernel).map_or(UNKNOWN_KERNEL, |(name, _)| name)
    }

    pub fn kernel(&self, kernel: KernelId) -> &Kernel {
        let known = self.kernels.get(&kernel).and_then(|(_, id)| self.catalog.kernels.get(id));
        known.unwrap_or(&self.unknown_kernel)
    }

    /// In rising order. A renamed kernel's is not the one in its description.
    pub(crate) fn kernel_ids(&self) -> Vec<KernelId> {
        let mut ids = Vec::from_iter(self.kernels.keys().copied());
        ids.sort_unstable();
        ids
    }

    /// As `agent_index` has it. It needs no escaping.
    pub fn agent_name(&self, agent: AgentId) -> Cow<'_, str> {
        let known = self.agent_names.get(&agent);
        known.map_or_else(|| format!("Agent {}", agent.0).into(), Cow::from)
    }

    /// HIP's device number.
    pub fn gpu_index(&self, agent: AgentId) -> Option<u32> {
        let agent = self.catalog.agents.get(&agent)?;
        (agent.kind == AgentKind::Gpu).then_some(agent.index)
    }
}

/// rocprofv3's `LDS_Block_Size`, which leaves dynamic LDS out.
pub fn lds_block_bytes(kernel: &Kernel) -> u64 {
    u64::from(kernel.static_lds_bytes).next_multiple_of(512)
}

/// A format's text for a kernel: its name, and the sizes of its latest launches.
pub type KernelText<Sizes> = (Vec<u8>, Memo<Sizes>);

/// The sizes of a launch, which most launches of a kernel share.
#[derive(Clone, PartialEq)]
pub struct Shape([u32; 3], [u16; 3], u32, u32);

impl From<&Dispatch> for Shape {
    fn from(dispatch: &Dispatch) -> Self {
        Self(dispatch.grid, dispatch.workgroup, dispatch.lds_bytes, dispatch.scratch_bytes)
    }
}
