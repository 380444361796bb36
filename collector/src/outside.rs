//! All that the hand-over of signals shares between threads. The unit tests run it under the loom
//! model checker, which has to see each access.

#[cfg(not(test))]
pub use {
    crate::quick_lock::{QuickGuard, QuickLock},
    hsatrace_capture::Stream,
    hsatrace_hsa::{runtime::RUNTIME, signal::Signal},
    parking_lot::{Condvar, Mutex},
    std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize},
    std::time::Instant,
};

#[cfg(test)]
pub use {
    crate::model::world::{Instant, RUNTIME, Signal, Stream},
    hsatrace_test_loom::{
        AtomicBool, AtomicU8, AtomicUsize, Condvar, Mutex, Mutex as QuickLock,
        MutexGuard as QuickGuard,
    },
};
