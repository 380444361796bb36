//! Numbers for streams and graphs, whose addresses HIP reuses.

use crate::thread::Thread;
use hsatrace_capture::catalog::{GraphId, StreamId};
use hsatrace_capture::event::GraphNode;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

const NULL: u64 = 0;
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const CACHE_BITS: u32 = 5;

#[derive(Default)]
pub struct Streams {
    ids: Mutex<FxHashMap<u64, StreamId>>,
    last: AtomicU32,
    destroyed: AtomicU64,
}

#[derive(Default)]
pub struct StreamCache {
    /// A handle, how many streams had been destroyed when it was looked up, and its id.
    known: [Cell<(u64, u64, StreamId)>; 1 << CACHE_BITS],
    per_thread: std::cell::OnceCell<StreamId>,
}

impl Streams {
    /// A stream gets its id when it is first seen.
    #[inline(always)]
    pub fn id(&self, handle: u64, thread: &Thread) -> StreamId {
        match handle {
            NULL | LEGACY => return StreamId(0),
            PER_THREAD => return *thread.streams.per_thread.get_or_init(|| self.next()),
            _ => {}
        }
        let hash = handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
        let (entry, destroyed) =
            (&thread.streams.known[hash as usize], self.destroyed.load(Relaxed));
        if (entry.get().0, entry.get().1) != (handle, destroyed) {
            entry.set((handle, destroyed, self.look_up(handle)));
        }
        entry.get().2
    }

    #[cold]
    fn look_up(&self, handle: u64) -> StreamId {
        *self.ids.lock().entry(handle).or_insert_with(|| self.next())
    }

    fn next(&self) -> StreamId {
        StreamId(self.last.fetch_add(1, Relaxed).wrapping_add(1))
    }

    #[cold]
    pub fn forget(&self, handle: u64) {
        self.ids.lock().remove(&handle);
        self.destroyed.fetch_add(1, Relaxed);
    }
}

/// How many kernels each of the latest launches has had. Any thread may publish a launch's packets.
static POSITIONS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; _];

/// Turns the position of a [`Graphs::launch`], which only names a counter, into a kernel's own.
#[inline(always)]
pub fn next_graph_position(counter: u64) -> u64 {
    POSITIONS[counter as usize % POSITIONS.len()].fetch_add(1, Relaxed).into()
}

#[derive(Default)]
pub struct Graphs(Mutex<Launches>);

#[derive(Default)]
struct Launches {
    latest: FxHashMap<u64, GraphNode>,
    graphs: u32,
    all: usize,
}

impl Graphs {
    #[inline(never)]
    pub fn launch(&self, handle: u64) -> GraphNode {
        let Launches { latest, graphs, all } = &mut *self.0.lock();
        let node = latest.entry(handle).or_insert_with(|| {
            *graphs = graphs.wrapping_add(1);
            GraphNode { graph: GraphId(*graphs), ..GraphNode::default() }
        });
        *all = (*all + 1) % POSITIONS.len();
        POSITIONS[*all].store(0, Relaxed);
        (node.launch, node.position) = (node.launch.wrapping_add(1), *all as u32);
        *node
    }

    #[cold]
    pub fn forget(&self, handle: u64) {
        self.0.lock().latest.remove(&handle);
    }
}
