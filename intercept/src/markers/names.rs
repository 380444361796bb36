//! Stores the text of a range once, when the first kernel or copy needs it.

use crate::tracer::Tracer;
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::NameId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Some programs put a serial number in every range, and memory must stay bounded.
const MOST_BYTES: usize = 16 << 20;
const BYTES_PER_ENTRY: usize = 64;
const _: () = assert!(MOST_BYTES / BYTES_PER_ENTRY < NameId::LIMIT as usize);
const MOST_CACHED: usize = 1024;

type Ids = FxHashMap<Box<[u8]>, NameId>;

/// With the bytes that they take.
#[derive(Default)]
pub struct Names(Mutex<(Ids, usize)>);

/// `None` once there is no more room.
#[cold]
pub fn store(text: &[u8], tracer: &Tracer) -> Option<NameId> {
    let (ids, bytes) = &mut *tracer.markers.names.0.lock();
    if let Some(&id) = ids.get(text) {
        return Some(id);
    }
    if *bytes + text.len() + BYTES_PER_ENTRY > MOST_BYTES {
        tracer.aside("the ranges have over 16 MiB of different texts, so later work names its ranges by id alone, and later texts are cut after 4 KiB");
        return None;
    }
    *bytes += text.len() + BYTES_PER_ENTRY;
    let id = NameId(ids.len() as u32 + 1);
    tracer.buffers.define(&Definition::Name(id, String::from_utf8_lossy(text).into()));
    ids.insert(text.into(), id);
    Some(id)
}

/// Keeps a thread's launches off the lock.
#[derive(Default)]
pub struct NameCache(Ids);

impl NameCache {
    pub fn id(&mut self, text: &[u8], tracer: &Tracer) -> NameId {
        if let Some(&id) = self.0.get(text) {
            return id;
        }
        let Some(id) = store(text, tracer) else { return NameId::default() };
        if self.0.len() == MOST_CACHED {
            self.0.clear();
        }
        self.0.insert(text.into(), id);
        id
    }
}
