//! The CPUs and GPUs. One keeps its id when the runtime is started again and gives it a new handle.

use crate::topology::{self, Node};
use crate::tracer::Tracer;
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::{self, AgentId, AgentKind};
use hsatrace_capture::record::LaneId;
use hsatrace_collector::{ClockSource, GpuClock, Identity, Lane};
use hsatrace_hsa::api::id;
use hsatrace_hsa::runtime::{RUNTIME, collect, pointer};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The driver has at most 128 GPU nodes.
const MOST_AGENTS: usize = 256;

mod attribute {
    pub const NAME: u32 = 0;
    pub const VENDOR_NAME: u32 = 1;
    pub const WORKGROUP_MAX_DIM: u32 = 7;
    pub const WORKGROUP_MAX_SIZE: u32 = 8;
    pub const GRID_MAX_DIM: u32 = 9;
    pub const GRID_MAX_SIZE: u32 = 10;
    pub const NODE: u32 = 16;
    pub const DEVICE: u32 = 17;
    pub const BDFID: u32 = 0xA006;
    pub const PRODUCT_NAME: u32 = 0xA009;
    pub const DOMAIN: u32 = 0xA00F;
    pub const TIMESTAMP_FREQUENCY: u32 = 0xA016;
    pub const FAMILY_ID: u32 = 0xA107;
    pub const DRIVER_UID: u32 = 0xA112;
}

pub struct Agent {
    pub id: AgentId,
    pub kind: AgentKind,
    pub isa: String,
    /// For GPUs only.
    pub clock: Option<&'static GpuClock>,
    /// The copies that it carries out.
    pub copies: &'static Lane,
    /// 0 while the runtime is down.
    handle: AtomicU64,
    described: Mutex<catalog::Agent>,
}

impl Agent {
    pub fn is_gpu(&self) -> bool {
        self.kind == AgentKind::Gpu
    }

    pub fn described(&self) -> catalog::Agent {
        self.described.lock().clone()
    }

    pub fn handle(&self) -> u64 {
        self.handle.load(Relaxed)
    }
}

pub struct Agents {
    by_id: [OnceCell<Box<Agent>>; MOST_AGENTS],
    /// Regions and pools share their handles.
    pool_owners: Mutex<FxHashMap<u64, AgentId>>,
}

impl Default for Agents {
    fn default() -> Self {
        Self { by_id: [const { OnceCell::new() }; MOST_AGENTS], pool_owners: Mutex::default() }
    }
}

impl Agents {
    pub fn all(&self) -> impl Iterator<Item = &Agent> {
        self.by_id.iter().map_while(|agent| agent.get().map(Box::as_ref))
    }

    pub fn get(&self, id: AgentId) -> Option<&Agent> {
        self.by_id.get(usize::from(id.0))?.get().map(Box::as_ref)
    }

    pub fn find(&self, handle: u64) -> Option<&Agent> {
        self.all().find(|agent| handle != 0 && agent.handle() == handle)
    }

    /// The runtime lists CPUs first.
    pub fn host(&self) -> Option<&Agent> {
        self.all().next()
    }

    pub fn owner_of_pool(&self, pool: u64) -> Option<AgentId> {
        self.pool_owners.lock().get(&pool).copied()
    }

    pub fn discover(&self, tracer: &Tracer) {
        let mut handles = Vec::new();
        // SAFETY: the callback and its context match.
        unsafe {
            RUNTIME.succeeds(
                id::HSA_ITERATE_AGENTS,
                [collect as *const () as u64, pointer(&mut handles)],
            )
        };
        let (mut nodes, driver) = (topology::nodes(), topology::driver_descriptor());
        let mut kinds = Vec::new();
        for handle in handles {
            let mut described = describe(Handle(handle), &mut nodes);
            described.index = kinds.iter().filter(|&&kind| kind == described.kind).count() as u32;
            kinds.push(described.kind);
            let gpu_id = described.properties.get("gpu_id").map(|&id| id as u32);
            let Some(agent) = self.known_or_new(described, tracer) else { break };

            agent.handle.store(handle, Relaxed);
            let mut described = agent.described.lock();
            described.handles.retain(|&earlier| earlier != handle);
            described.handles.push(handle);
            tracer.buffers.define(&Definition::Agent(described.clone()));
            let (id, clock) = (LaneId::of_copies(agent.id), agent.clock);
            agent.copies.open(Identity { id, agent: agent.id, clock, owner: None });
            if let Some(clock) = clock {
                clock.set_source(Some(ClockSource {
                    agent_handle: handle,
                    driver: driver.zip(gpu_id),
                }));
            }
            self.note_pools(agent);
        }
    }

    fn known_or_new(&self, described: catalog::Agent, tracer: &Tracer) -> Option<&Agent> {
        let is_same = |agent: &&Agent| {
            agent.handle() == 0
                && agent.kind == described.kind
                && agent.described.lock().node == described.node
        };
        self.all().find(is_same).or_else(|| {
            let id = AgentId(self.all().count() as u16);
            let new_clock = || &*Box::leak(Box::new(GpuClock::new(id, tracer.buffers)));
            let agent = Agent {
                id,
                kind: described.kind,
                isa: described.name.clone(),
                clock: (described.kind == AgentKind::Gpu).then(new_clock),
                copies: tracer.collector.new_lane(),
                handle: AtomicU64::new(0),
                described: Mutex::new(catalog::Agent { id, ..described }),
            };
            Some(self.by_id.get(usize::from(id.0))?.get_or_init(|| Box::new(agent)))
        })
    }

    fn note_pools(&self, agent: &Agent) {
        let mut pools = Vec::new();
        for iterate in [id::HSA_AMD_AGENT_ITERATE_MEMORY_POOLS, id::HSA_AGENT_ITERATE_REGIONS] {
            // SAFETY: the callback and its context match.
            unsafe {
                RUNTIME.succeeds(
                    iterate,
                    [agent.handle(), collect as *const () as u64, pointer(&mut pools)],
                )
            };
        }
        // A GPU also lists the system's regions, which a CPU has claimed by then.
        let mut owners = self.pool_owners.lock();
        pools.into_iter().for_each(|pool| _ = owners.entry(pool).or_insert(agent.id));
    }

    pub fn sample_clocks(&self) {
        self.all().filter_map(|agent| agent.clock).for_each(GpuClock::sample_if_used);
    }

    pub fn forget(&self) {
        for agent in self.all() {
            agent.clock.inspect(|clock| clock.set_source(None));
            agent.handle.store(0, Relaxed);
        }
        self.pool_owners.lock().clear();
    }
}

/// Valid while the runtime is up.
#[derive(Clone, Copy)]
struct Handle(u64);

impl Handle {
    /// No attribute that we ask for is longer than 64 bytes.
    fn bytes(self, attribute: u32) -> Option<[u8; 72]> {
        // SAFETY: the handle is valid, and the words are more than enough.
        let words: [u64; 9] = unsafe { RUNTIME.info(id::HSA_AGENT_GET_INFO, self.0, attribute) }?;
        Some(std::array::from_fn(|index| words[index / 8].to_le_bytes()[index % 8]))
    }

    fn number(self, attribute: u32) -> Option<u64> {
        self.element(attribute, 8, 0)
    }

    fn element(self, attribute: u32, size: usize, index: usize) -> Option<u64> {
        let bytes = self.bytes(attribute)?;
        Some(
            bytes[index * size..][..size]
                .iter()
                .rev()
                .fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
        )
    }

    fn text(self, attribute: u32) -> String {
        let bytes = self.bytes(attribute).unwrap_or([0; 72]);
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().trim().to_owned()
    }
}

/// Takes the agent's node out of `nodes`.
fn describe(agent: Handle, nodes: &mut Vec<Node>) -> catalog::Agent {
    use attribute::*;
    let kind = match agent.number(DEVICE) {
        Some(0) => AgentKind::Cpu,
        Some(1) => AgentKind::Gpu,
        _ => AgentKind::Other,
    };
    let runtime_node = agent.number(NODE).unwrap_or(0) as u32;
    let (domain, location) = (agent.number(DOMAIN).unwrap_or(0), agent.number(BDFID).unwrap_or(0));
    let driver_id = agent.number(DRIVER_UID).filter(|&id| id != 0);
    // The runtime's node numbers skip the GPUs that a container hides.
    let place = nodes.iter().position(|node| match (kind, driver_id) {
        (AgentKind::Gpu, Some(id)) => node.property("gpu_id") == id,
        (AgentKind::Gpu, None) => {
            node.property("gpu_id") != 0
                && [node.property("domain"), node.property("location_id")] == [domain, location]
        }
        (AgentKind::Cpu, _) => node.property("gpu_id") == 0,
        (AgentKind::Other, _) => false,
    });
    let mut node =
        place.map_or(Node { number: runtime_node, ..Node::default() }, |place| nodes.remove(place));
    let mut add =
        |name: String, value: Option<u64>| node.properties.extend(value.map(|value| (name, value)));
    if kind == AgentKind::Gpu {
        add("gpu_id".into(), driver_id);
        add("family_id".into(), agent.number(FAMILY_ID));
        add("workgroup_max_size".into(), agent.number(WORKGROUP_MAX_SIZE));
        add("grid_max_size".into(), agent.number(GRID_MAX_SIZE));
        for (index, axis) in ["x", "y", "z"].into_iter().enumerate() {
            add(format!("workgroup_max_dim_{axis}"), agent.element(WORKGROUP_MAX_DIM, 2, index));
            add(format!("grid_max_dim_{axis}"), agent.element(GRID_MAX_DIM, 4, index));
        }
    }
    let (bus, device, function) = (location >> 8 & 0xff, location >> 3 & 31, location & 7);
    catalog::Agent {
        kind,
        node: node.number,
        name: agent.text(NAME),
        vendor: agent.text(VENDOR_NAME),
        product: agent.text(PRODUCT_NAME),
        model: node.name,
        pci_address: (kind == AgentKind::Gpu)
            .then(|| format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")),
        ticks_per_second: agent.number(TIMESTAMP_FREQUENCY).unwrap_or(0),
        properties: node.properties,
        ..catalog::Agent::default()
    }
}
