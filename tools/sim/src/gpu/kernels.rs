//! What each kernel is called, what it does and how long it takes.

use std::sync::Arc;
use std::time::Duration;

use hsatrace_sim_options::{Failure, KernelRule, KernelTime};
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::builtin::{self, Builtin};
use super::clock::Nanos;
use super::memory::{Allocation, Fault, Memory};
use super::packet::Packet;
use super::symbols;

pub struct Kernel {
    pub name: String,
    pub builtin: Option<Builtin>,
    /// One of ROCr's own, which run only on its internal queues.
    pub internal: bool,
    time: Option<KernelTime>,
}

pub enum Fate {
    Lasts(Nanos),
    NeverEnds,
    /// It ends with its last wave.
    Runs,
    Fails(Failure),
}

impl Kernel {
    /// `ordinal` counts its queue's kernels, so that every run gets the same times.
    pub fn fate(&self, grid: [u32; 3], ordinal: u64) -> Fate {
        match self.time {
            Some(KernelTime::Never) => Fate::NeverEnds,
            Some(KernelTime::Runs) => Fate::Runs,
            Some(KernelTime::Fails(failure)) => Fate::Fails(failure),
            Some(KernelTime::Lasts { mean, spread_percent }) => {
                // Multiples of the golden ratio fall evenly between -1 and 1.
                let deviation =
                    ordinal.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 as f64 / 2f64.powi(63);
                let mean = mean.as_nanos() as u64;
                let spread = mean as f64 * f64::from(spread_percent) / 100.0;
                Fate::Lasts(mean.saturating_add_signed((spread * deviation) as i64))
            }
            Some(KernelTime::Accesses { .. }) | None => {
                Fate::Lasts(2_000 + (work_items(grid) / 50).min(100_000_000))
            }
        }
    }

    /// Makes the accesses that its rule gives it.
    pub fn access(&self, packet: &Packet, memory: &Memory) -> Result<(), Fault> {
        let Some(KernelTime::Accesses { word, bytes }) = self.time else { return Ok(()) };
        let mut address: u64 = memory.read(packet.arguments().wrapping_add(8 * u64::from(word)))?;
        let end = address.saturating_add(work_items(packet.grid()).saturating_mul(bytes.into()));
        while address < end {
            address += memory.span(address)?.1;
        }
        Ok(())
    }
}

fn work_items(grid: [u32; 3]) -> u64 {
    grid.map(u64::from).into_iter().fold(1, u64::saturating_mul)
}

pub struct Kernels {
    rules: Vec<(WildMatch, KernelTime)>,
    by_descriptor: FxHashMap<u64, Arc<Kernel>>,
}

impl Kernels {
    pub fn new(rules: &[KernelRule]) -> Self {
        let rules = rules.iter().map(|rule| (WildMatch::new(&rule.glob), rule.time)).collect();
        Self { rules, by_descriptor: FxHashMap::default() }
    }

    pub fn at(&mut self, descriptor: u64, memory: &Memory) -> Result<Arc<Kernel>, Fault> {
        if let Some(kernel) = self.by_descriptor.get(&descriptor) {
            return Ok(kernel.clone());
        }
        memory.allocation(descriptor)?;
        let name = symbols::kernel_name(memory, descriptor).unwrap_or_default();
        let kernel = match name.is_empty().then(|| builtin::of_rocr(memory, descriptor)).flatten() {
            // No rule applies: `*=never` is not meant to stop code objects from loading.
            builtin @ Some(_) => {
                let time = KernelTime::Lasts { mean: Duration::from_micros(1), spread_percent: 0 };
                Kernel { name, builtin, internal: true, time: Some(time) }
            }
            None => {
                let time =
                    self.rules.iter().find(|(glob, _)| glob.matches(&name)).map(|rule| rule.1);
                Kernel { builtin: builtin::of_hip(&name), name, internal: false, time }
            }
        };
        Ok(self.by_descriptor.entry(descriptor).or_insert(Arc::new(kernel)).clone())
    }

    /// Like the instruction cache, this is flushed by the runtime whenever it loads code.
    pub fn flush(&mut self) {
        self.by_descriptor.clear();
    }

    pub fn forget(&mut self, freed: &Allocation) {
        self.by_descriptor.retain(|descriptor, _| !freed.contains(*descriptor));
    }
}
