//! One hardware queue. These are reused and never freed, so that a stale reference to one is harmless.

use super::contexts::Contexts;
use super::origins::Origins;
use super::packets::Memory;
use crate::thread::Thread;
use hsatrace_collector::{Lane, LaneCell, Submitting};
use hsatrace_hsa::queue::QueueHandle;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

/// How a queue's packets reach us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Shadow,
    Proxy,
    /// They do not: a producer bypasses the API.
    HandedBack,
}

#[repr(C, align(64))]
pub struct Queue {
    /// The write index as the program sees it.
    pub(super) reserved: AtomicU64,
    /// The packets before this have been recorded, or counted as unseen. Changed under the lane's lock.
    pub(super) published: AtomicU64,
    /// The highest doorbell value so far, plus one.
    pub(super) rung: AtomicU64,
    /// The hardware has freed the slots of all packets before this.
    pub(super) free_until: AtomicU64,
    /// 0 while it is not in use.
    address: AtomicU64,
    mode: AtomicU8,
    /// The producer writes the doorbell without a call, so the collector publishes its packets.
    pub(super) rings_itself: AtomicBool,
    /// It is an intercept queue that must never find more than one packet waiting.
    pub(super) feeds_singly: AtomicBool,
    /// Held to ring a proxy, whose handler takes the lane's lock. It has `published` as of the last look.
    pub(super) proxy_watch: Mutex<u64>,
    pub(super) lane: &'static Lane,
    pub(super) origins: Origins,
    pub(super) contexts: Contexts,
    pub(super) memory: LaneCell<Memory>,
}

impl Queue {
    pub(super) fn new(lane: &'static Lane) -> Self {
        Self {
            reserved: AtomicU64::new(0),
            published: AtomicU64::new(0),
            rung: AtomicU64::new(0),
            free_until: AtomicU64::new(0),
            address: AtomicU64::new(0),
            mode: AtomicU8::new(Mode::HandedBack as u8),
            rings_itself: AtomicBool::new(false),
            feeds_singly: AtomicBool::new(false),
            proxy_watch: Mutex::new(0),
            lane,
            origins: Origins::default(),
            contexts: Contexts::default(),
            memory: LaneCell::new(lane, Memory::default()),
        }
    }

    /// `close` must be called before the hardware queue is destroyed.
    pub(super) fn open(&self, handle: QueueHandle, mode: Mode, write_index: u64) {
        let mut submitting = self.lane.submit();
        *self.memory.get(&mut submitting) = Memory::default();
        self.origins.clear();
        self.contexts.clear();
        self.reserved.store(write_index, Relaxed);
        self.published.store(write_index, Relaxed);
        self.rung.store(0, Relaxed);
        self.free_until.store(0, Relaxed);
        self.rings_itself.store(false, Relaxed);
        self.set_mode(mode);
        self.address.store(handle.address(), Release);
    }

    pub(super) fn close(&self) {
        let _locks = (self.proxy_watch.lock(), self.lane.submit());
        self.address.store(0, Release);
    }

    /// For our own threads, which the lock protects from the queue's destruction.
    #[inline(always)]
    pub(super) fn handle(&self, _locked: &Submitting) -> Option<QueueHandle> {
        // SAFETY: `close` takes the lock.
        unsafe { self.handle_in_call() }
    }

    /// # Safety
    /// The queue is not destroyed while the result is used, as in a call of the program that names it.
    #[inline(always)]
    pub(super) unsafe fn handle_in_call(&self) -> Option<QueueHandle> {
        let address = self.address.load(Acquire);
        // SAFETY: it was a handle's address, and the caller vouches for its life.
        (address != 0).then(|| unsafe { QueueHandle::new(address) })
    }

    #[inline(always)]
    pub(super) fn mode(&self) -> Mode {
        match self.mode.load(Acquire) {
            0 => Mode::Shadow,
            1 => Mode::Proxy,
            _ => Mode::HandedBack,
        }
    }

    pub(super) fn set_mode(&self, mode: Mode) {
        self.mode.store(mode as u8, Release);
    }

    /// The calling thread has reserved these packets.
    #[inline(always)]
    pub(super) fn note_reservation(&self, first: u64, count: u64, thread: Option<&Thread>) {
        if let Some(thread) = thread {
            if thread.has_context() && count != 0 {
                self.contexts.note(first, thread, self.published.load(Relaxed));
            }
            self.origins.note(first, count, thread.caller(), self.published.load(Relaxed));
        }
    }
}
