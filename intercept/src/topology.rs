//! What the kernel driver says about its nodes, and the runtime's own way to it.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::RawFd;
use std::path::Path;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

#[derive(Default)]
pub struct Node {
    pub number: u32,
    pub name: String,
    /// With `gpu_id`, which is 0 for a CPU.
    pub properties: BTreeMap<String, u64>,
}

impl Node {
    pub fn property(&self, name: &str) -> u64 {
        self.properties.get(name).copied().unwrap_or(0)
    }

    /// `None` for a GPU that this container may not see.
    fn read(number: u32) -> Option<Self> {
        let text = |file: &str| fs::read_to_string(format!("{NODES}/{number}/{file}")).ok();
        let lines = format!("gpu_id {}\n{}", text("gpu_id")?, text("properties")?);
        let properties = lines.lines().filter_map(|line| {
            let (name, value) = line.split_once(' ')?;
            Some((name.to_owned(), value.trim().parse().ok()?))
        });
        let name = text("name").unwrap_or_default().trim().to_owned();
        Some(Self { number, name, properties: properties.collect() })
    }
}

/// In the driver's order.
pub fn nodes() -> Vec<Node> {
    let mut nodes: Vec<_> = numbered_entries(NODES).filter_map(Node::read).collect();
    nodes.sort_by_key(|node| node.number);
    nodes
}

/// Borrowed rather than opened anew, since opening the driver has effects of its own.
pub fn driver_descriptor() -> Option<RawFd> {
    numbered_entries("/proc/self/fd").map(|number| number as RawFd).find(|number| {
        fs::read_link(format!("/proc/self/fd/{number}"))
            .is_ok_and(|target| target == Path::new("/dev/kfd"))
    })
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
