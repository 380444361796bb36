//! The program's GPU queues. They are known by their doorbell, which all handles of one queue share.

mod bypass;
mod contexts;
mod held_up;
mod hooks;
mod inspect;
mod origins;
mod packets;
mod proxy;
mod queue;
mod shadow;
mod write_index;

pub use hooks::hooks;

use crate::address_map::AddressMap;
use crate::agents::Agent;
use crate::failure::{guard, say};
use crate::tracer::Tracer;
use hsatrace_capture::catalog::{self, AgentId, Lifetime, QueueId};
use hsatrace_capture::clock::boot_ns;
use hsatrace_capture::record::LaneId;
use hsatrace_capture::{Definition, Tally};
use hsatrace_collector::Identity;
use hsatrace_config::FrontEnd;
use hsatrace_hsa::queue::QueueHandle;
use parking_lot::Mutex;
use queue::{Mode, Queue};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Makes HIP write doorbells itself, which would then run ahead of a shadowed write index.
const DIRECT_DOORBELL_VARIABLE: &str = "DEBUG_CLR_DIRECT_DOORBELL";

/// Who made a queue an intercept queue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Proxy {
    Ours,
    /// One loaded after us. Its handlers run before ours, so ours sees the packets as the hardware
    /// will, whatever that tool does to their signals.
    AnotherTools,
}

pub struct Entry {
    queue: &'static Queue,
    described: catalog::Queue,
    /// Each creation of the cooperative queue gives the same one.
    uses: u32,
}

#[derive(Default)]
struct Registry {
    by_address: FxHashMap<u64, Entry>,
    /// Being destroyed, during which the runtime still reports on their scratch memory.
    leaving: Vec<catalog::Queue>,
    spare: Vec<&'static Queue>,
    seen: u32,
}

/// Every launch writes it, so it shares its cache line with nothing.
#[derive(Default)]
#[repr(align(128))]
struct DispatchCount(AtomicU64);

#[derive(Default)]
pub struct Queues {
    by_doorbell: AddressMap,
    registry: Mutex<Registry>,
    uses_proxies: AtomicBool,
    dispatches: DispatchCount,
}

impl Queues {
    pub fn choose_front_end(&self, wanted: FrontEnd) {
        let is_unsafe = wanted == FrontEnd::Proxy && proxy::corrupts_the_heap();
        if is_unsafe {
            say("queues = proxy corrupts the heap in this version of ROCr (7.2); using shadow"
                .into());
        }
        self.uses_proxies.store(wanted == FrontEnd::Proxy && !is_unsafe, Relaxed);
    }

    fn uses_proxies(&self) -> bool {
        self.uses_proxies.load(Relaxed)
    }

    #[inline(always)]
    fn next_dispatch(&self) -> u64 {
        self.dispatches.0.fetch_add(1, Relaxed) + 1
    }

    #[inline(always)]
    pub fn by_doorbell(&self, doorbell: u64) -> Option<&'static Queue> {
        // SAFETY: the map holds only the addresses of leaked queues.
        unsafe { (self.by_doorbell.get(doorbell) as *const Queue).as_ref() }
    }

    /// Also for the hardware queue under a proxy, which has its proxy's id.
    pub fn identify(&self, handle: QueueHandle) -> Option<(QueueId, AgentId)> {
        let registry = self.registry.lock();
        let by_id = || {
            let living = registry.by_address.values().map(|entry| &entry.described);
            living.chain(&registry.leaving).find(|queue| queue.runtime_id == handle.id())
        };
        let by_address = registry.by_address.get(&handle.address());
        let queue = by_address.map(|entry| &entry.described).or_else(by_id)?;
        Some((queue.id, queue.agent))
    }

    fn created(&self, handle: QueueHandle, agent: &Agent, proxy: Option<Proxy>, tracer: &Tracer) {
        if proxy.is_none() && handle.hardware_queue().is_none() {
            let note = "another tool handles packets after us, so kernel times may be missing or \
                        wrong; if it is in HSA_TOOLS_LIB, name libtrace.so before it";
            tracer.note(note);
        }
        let mut registry = self.registry.lock();
        match registry.by_address.get_mut(&handle.address()) {
            Some(shared) => shared.uses += 1,
            None => _ = self.add(&mut registry, handle, agent, proxy, tracer),
        }
    }

    /// Takes on a queue that was made in a way that we do not know, if it is a GPU's AQL queue.
    #[cold]
    #[inline(never)]
    fn adopt(&self, handle: QueueHandle, tracer: &Tracer) -> Option<&'static Queue> {
        let handle = handle.hardware_queue().filter(|handle| handle.takes_kernels())?;
        let agent = tracer.agents.find(handle.agent()?).filter(|agent| agent.is_gpu())?;
        guard(|| {
            let mut registry = self.registry.lock();
            self.by_doorbell(handle.doorbell()).unwrap_or_else(|| {
                tracer.buffers.count(Tally::Unseen, handle.write_index());
                self.add(&mut registry, handle, agent, None, tracer)
            })
        })
    }

    fn add(
        &self,
        registry: &mut Registry,
        handle: QueueHandle,
        agent: &Agent,
        proxy: Option<Proxy>,
        tracer: &Tracer,
    ) -> &'static Queue {
        let new = || &*Box::leak(Box::new(Queue::new(tracer.collector.new_lane())));
        let queue = registry.spare.pop().unwrap_or_else(new);
        registry.seen += 1;
        let described = catalog::Queue {
            id: QueueId(registry.seen),
            agent: agent.id,
            handle: handle.address(),
            runtime_id: handle.id(),
            doorbell: handle.doorbell(),
            slots: handle.slots(),
            kind: handle.kind(),
            life: Lifetime { from_ns: boot_ns(), until_ns: None },
        };
        tracer.buffers.define(&Definition::Queue(described.clone()));
        let id = LaneId::of_queue(described.id);
        queue.lane.open(Identity { id, agent: agent.id, clock: agent.clock, owner: Some(queue) });
        handle.enable_profiling();
        let feeds_singly = proxy == Some(Proxy::Ours) && proxy::mishandles_batches();
        queue.feeds_singly.store(feeds_singly, Relaxed);
        let mode = if proxy.is_some() && !feeds_singly && proxy::connect(handle, queue) {
            Mode::Proxy
        } else if std::env::var_os(DIRECT_DOORBELL_VARIABLE)
            .is_some_and(|value| value != "0" && value != "false")
        {
            let note = format!("{DIRECT_DOORBELL_VARIABLE} is set, so all packets count as unseen");
            tracer.note(note);
            Mode::HandedBack
        } else {
            Mode::Shadow
        };
        queue.open(handle, mode, handle.write_index());
        self.by_doorbell.set(described.doorbell, std::ptr::from_ref(queue) as u64);
        registry.by_address.insert(handle.address(), Entry { queue, described, uses: 1 });
        queue
    }

    /// Call before a queue is destroyed, since its addresses can be reused at once. `None` if it lives on.
    fn withdraw(&self, address: u64, tracer: &Tracer) -> Option<Entry> {
        let mut registry = self.registry.lock();
        let entry = registry.by_address.get_mut(&address)?;
        entry.uses -= 1;
        (entry.uses == 0).then_some(())?;
        let entry = registry.by_address.remove(&address)?;
        registry.leaving.push(entry.described.clone());
        drop(registry);
        self.disconnect(&entry, tracer);
        Some(entry)
    }

    fn disconnect(&self, entry: &Entry, tracer: &Tracer) {
        self.by_doorbell.set(entry.described.doorbell, 0);
        entry.queue.audit(tracer);
        entry.queue.close();
    }

    /// Call once the hardware can complete no more of its work.
    fn retire(&self, mut entry: Entry, tracer: &Tracer) {
        entry.queue.lane.close();
        entry.described.life.until_ns = Some(boot_ns());
        tracer.buffers.define(&Definition::Queue(entry.described.clone()));
        let mut registry = self.registry.lock();
        registry.leaving.retain(|queue| queue.id != entry.described.id);
        registry.spare.push(entry.queue);
    }

    pub fn is_empty(&self) -> bool {
        self.registry.lock().by_address.is_empty()
    }

    pub fn retire_all(&self, tracer: &Tracer) {
        let entries = std::mem::take(&mut self.registry.lock().by_address);
        for entry in entries.into_values() {
            self.disconnect(&entry, tracer);
            self.retire(entry, tracer);
        }
    }

    pub fn audit(&self, tracer: &Tracer) {
        let queues: Vec<_> =
            self.registry.lock().by_address.values().map(|entry| entry.queue).collect();
        queues.into_iter().for_each(|queue| queue.audit(tracer));
    }
}
