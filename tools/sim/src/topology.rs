//! The files by which the driver describes the machine: CPU nodes first, then gfx90a GPUs on PCIe.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hsatrace_sim_options::SimOptions;

pub const PRODUCT_NAME: &std::ffi::CStr = c"hsatrace simulated GPU";
pub const VRAM_BYTES: u64 = 64 << 30;
pub const DEVICE_ID: u32 = 0x740f;
pub const KFD: &str = "/dev/kfd";

const SYSFS: &str = "/sys/devices/virtual/kfd";
const SYSFS_ALIAS: &str = "/sys/class/kfd";
const MODULE: &str = "/sys/module/amdgpu";
const FIRST_GPU_ID: u32 = 0x5100;
const FIRST_RENDER_MINOR: u32 = 128;
/// Few, because each queue's save area grows with them.
pub const COMPUTE_UNITS: u64 = 8;

pub enum Node {
    /// Its entries' names, and whether each is a directory.
    Directory(BTreeMap<String, bool>),
    File(String),
    Device,
    /// Hidden, so that a real GPU does not show through.
    Absent,
}

/// The driver's id for the GPU at this position.
pub fn gpu_id(gpu: u32) -> u32 {
    FIRST_GPU_ID + gpu
}

pub fn gpu_position(id: u32, options: &SimOptions) -> Option<u32> {
    id.checked_sub(FIRST_GPU_ID).filter(|gpu| *gpu < options.gpus)
}

pub fn render_path(minor: u32) -> String {
    format!("/dev/dri/renderD{minor}")
}

/// What is at this path, unless the path is none of the driver's business.
pub fn find(path: &[u8]) -> Option<&'static Node> {
    static TREE: LazyLock<Tree> =
        LazyLock::new(|| crate::options().map(Tree::new).unwrap_or_default());
    let inside = |root: &&str| {
        path.strip_prefix(root.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    };
    let root = [SYSFS, SYSFS_ALIAS, MODULE, KFD, "/dev/dri"].into_iter().find(inside)?;
    let mut key = if root == SYSFS_ALIAS { SYSFS } else { root }.to_owned();
    for part in String::from_utf8_lossy(&path[root.len()..]).split('/') {
        if !matches!(part, "" | ".") {
            key.extend(["/", part]);
        }
    }
    Some(TREE.0.get(&key).unwrap_or(&Node::Absent))
}

#[derive(Default)]
struct Tree(BTreeMap<String, Node>);

type Properties = Vec<(&'static str, u64)>;

impl Tree {
    fn new(options: &SimOptions) -> Self {
        let mut tree = Self::default();
        tree.insert(KFD.into(), Node::Device);
        tree.insert(format!("{MODULE}/initstate"), Node::File("live\n".into()));
        tree.file("generation_id", "1\n".into());
        let platform = ["platform_oem", "platform_id", "platform_rev"].map(|name| (name, 0));
        tree.properties("system_properties", &platform);
        (0..options.cpu_nodes).for_each(|cpu| tree.add_cpu(cpu, options));
        (0..options.gpus).for_each(|gpu| tree.add_gpu(gpu, options));
        tree
    }

    fn add_cpu(&mut self, cpu: u32, options: &SimOptions) {
        // SAFETY: `sysconf` has no preconditions.
        let share = |name| (unsafe { libc::sysconf(name) } / i64::from(options.cpu_nodes)).max(1);
        let cores = share(libc::_SC_NPROCESSORS_ONLN) as u64;
        let properties = vec![
            ("cpu_cores_count", cores),
            ("simd_count", 0),
            ("cpu_core_id_base", 0),
            ("max_engine_clk_ccompute", 3000),
        ];
        let others = (0..options.cpu_nodes).filter(|other| *other != cpu);
        let gpus = (0..options.gpus).filter(|gpu| gpu % options.cpu_nodes == cpu);
        let links = others.map(|other| (other, HYPERTRANSPORT));
        let links = links.chain(gpus.map(|gpu| (options.cpu_nodes + gpu, PCIE))).collect();
        let memory = (SYSTEM_HEAP, share(libc::_SC_PHYS_PAGES) as u64 * 4096);
        self.add_node(cpu, (0, ""), properties, memory, links);
    }

    fn add_gpu(&mut self, gpu: u32, options: &SimOptions) {
        const AQL_DOORBELL: u64 = 2 << 12;
        // Without it ROCr 7.2 abandons its shutdown halfway, and cannot start again.
        const DEBUG_FIRMWARE: u64 = 1 << 29;
        let properties = vec![
            ("cpu_cores_count", 0),
            ("simd_count", COMPUTE_UNITS * 4),
            ("cpu_core_id_base", 0),
            ("simd_id_base", 0x8000_1000 + u64::from(gpu) * 0x1000),
            ("max_waves_per_simd", 8),
            ("lds_size_in_kb", 64),
            ("gds_size_in_kb", 0),
            ("num_gws", 64),
            ("wave_front_size", 64),
            ("array_count", 2),
            ("simd_arrays_per_engine", 1),
            ("cu_per_simd_array", COMPUTE_UNITS / 2),
            ("simd_per_cu", 4),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", 90010),
            ("vendor_id", 0x1002),
            ("device_id", DEVICE_ID.into()),
            ("location_id", u64::from(0x10 + gpu) << 8),
            ("domain", 0),
            ("drm_render_minor", (FIRST_RENDER_MINOR + gpu).into()),
            ("hive_id", 0),
            ("num_sdma_engines", 2),
            ("num_sdma_xgmi_engines", 0),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", 1700),
            ("local_mem_size", 0),
            ("fw_version", 78),
            ("capability", AQL_DOORBELL | DEBUG_FIRMWARE),
            ("debug_prop", 0),
            ("sdma_fw_version", 8),
            ("unique_id", 0x5151_0000_0000_0001 + u64::from(gpu)),
            ("num_xcc", 1),
            ("max_engine_clk_ccompute", 3000),
        ];
        let (memory, links) = ((PUBLIC_VRAM, VRAM_BYTES), vec![(gpu % options.cpu_nodes, PCIE)]);
        let identity = (gpu_id(gpu), "simulated");
        self.add_node(options.cpu_nodes + gpu, identity, properties, memory, links);
        self.insert(render_path(FIRST_RENDER_MINOR + gpu), Node::Device);
    }

    fn add_node(
        &mut self,
        node: u32,
        (id, name): (u32, &str),
        mut properties: Properties,
        (heap, bytes): (u64, u64),
        links: Vec<(u32, u64)>,
    ) {
        let path = |name: &str| format!("nodes/{node}/{name}");
        self.file(&path("gpu_id"), format!("{id}\n"));
        self.file(&path("name"), format!("{name}\n"));
        let link_count = links.len() as u64;
        properties.extend([
            ("mem_banks_count", 1),
            ("caches_count", 2),
            ("io_links_count", link_count),
        ]);
        self.properties(&path("properties"), &properties);
        self.properties(
            &path("mem_banks/0/properties"),
            &[
                ("heap_type", heap),
                ("size_in_bytes", bytes),
                ("flags", 0),
                ("width", 4096),
                ("mem_clk_max", 1600),
            ],
        );
        let first_processor = properties.iter().find(|(name, _)| *name == "simd_id_base");
        let data_cache = if id == 0 { 0b0101 } else { 0b1001 };
        for (level, kibibytes) in [(1, 16), (2, 8192)] {
            self.properties(
                &path(&format!("caches/{}/properties", level - 1)),
                &[
                    ("processor_id_low", first_processor.map_or(0, |(_, id)| *id)),
                    ("level", level),
                    ("size", kibibytes),
                    ("cache_line_size", 64),
                    ("type", data_cache),
                ],
            );
        }
        for (position, (to, kind)) in links.into_iter().enumerate() {
            self.properties(
                &path(&format!("io_links/{position}/properties")),
                &[
                    ("type", kind),
                    ("node_from", node.into()),
                    ("node_to", to.into()),
                    ("weight", 20),
                    ("min_bandwidth", 312),
                    ("max_bandwidth", 32000),
                    ("flags", 1),
                ],
            );
        }
    }

    fn properties(&mut self, name: &str, properties: &[(&str, u64)]) {
        self.file(name, properties.iter().map(|(key, value)| format!("{key} {value}\n")).collect());
    }

    fn file(&mut self, name: &str, text: String) {
        self.insert(format!("{SYSFS}/kfd/topology/{name}"), Node::File(text));
    }

    fn insert(&mut self, path: String, node: Node) {
        let mut child = path.as_str();
        while let Some((parent, name)) = child.rsplit_once('/') {
            let entry = self.0.entry(parent.into()).or_insert(Node::Directory(BTreeMap::new()));
            if let Node::Directory(entries) = entry {
                entries.insert(name.into(), child != path);
            }
            child = parent;
        }
        self.0.insert(path, node);
    }
}

const SYSTEM_HEAP: u64 = 0;
const PUBLIC_VRAM: u64 = 1;
const HYPERTRANSPORT: u64 = 1;
const PCIE: u64 = 2;
