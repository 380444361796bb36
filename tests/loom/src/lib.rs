//! Locks and atomics that the loom model checker can see, in the shapes of parking_lot's and std's.

pub use loom::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};
pub use loom::{sync, thread};

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;
use std::time::Duration;

/// `cargo xtask slow loom` raises it through `LOOM_MAX_PREEMPTIONS`.
const QUICK_PREEMPTIONS: usize = 2;
const STACK_WORDS: usize = 32 << 10;

// Loom's threads take turns on one real thread, so they all see this list.
thread_local! {
    static CLEAN_UP: RefCell<Vec<Box<dyn FnOnce()>>> = RefCell::default();
}

/// Runs `scenario` under every schedule with a bounded number of preemptions, and with every value
/// that the memory model lets a load return. The scenario must join its threads.
pub fn check(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(QUICK_PREEMPTIONS);
    builder.max_branches = 10_000;
    let scenario = std::sync::Arc::new(scenario);
    builder.check(move || {
        let scenario = scenario.clone();
        spawn(move || scenario()).join().unwrap();
        CLEAN_UP.take().into_iter().rev().for_each(|free| free());
    });
}

/// Loom's own stacks are too small for unoptimised code.
pub fn spawn(run: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().stack_size(STACK_WORDS).spawn(run).unwrap()
}

/// Stands in for `Box::leak`, which millions of schedules cannot afford.
///
/// # Safety
/// The result is not used once the schedule has ended.
pub unsafe fn for_this_schedule<T: ?Sized + 'static>(value: Box<T>) -> &'static T {
    let value = Box::leak(value);
    // SAFETY: it comes from a box, and the caller vouches for the rest.
    unsafe { free_after_schedule(value) }
}

/// # Safety
/// `value` comes from `Box::leak`, and is not used once the schedule has ended.
pub unsafe fn free_after_schedule<T: ?Sized>(value: &'static T) -> &'static T {
    // SAFETY: the caller vouches for it.
    let free = move || drop(unsafe { Box::from_raw(std::ptr::from_ref(value).cast_mut()) });
    CLEAN_UP.with_borrow_mut(|list| list.push(Box::new(free)));
    value
}

#[derive(Default)]
pub struct Mutex<T>(sync::Mutex<T>);

/// Empty only while a condition variable waits.
pub struct MutexGuard<'a, T>(Option<sync::MutexGuard<'a, T>>, &'a Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(self.0.lock().ok(), self)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().unwrap()
    }
}

#[derive(Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<T>) {
        guard.0 = self.0.wait(guard.0.take().unwrap()).ok();
    }

    /// Loom has no timeouts, so this one passes at once. Yielding each time would hide the schedules
    /// in which another thread stands still for several of them, and never yielding would starve it.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<T>, _: Duration) -> bool {
        loom::thread_local!(static TIMEOUTS: Cell<u32> = Cell::new(0));
        guard.0 = None;
        if TIMEOUTS.with(|count| count.replace(count.get() + 1)) % 6 == 5 {
            thread::yield_now();
        }
        *guard = guard.1.lock();
        true
    }
}

/// The part of crossbeam-channel that the buffers use.
pub mod channel {
    use super::Mutex;
    use std::collections::VecDeque;
    use std::sync::Arc;

    pub struct Sender<T>(Arc<Mutex<VecDeque<T>>>);
    pub struct Receiver<T>(Arc<Mutex<VecDeque<T>>>);

    pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
        let queue = Arc::new(Mutex::new(VecDeque::new()));
        (Sender(queue.clone()), Receiver(queue))
    }

    impl<T> Sender<T> {
        pub fn send(&self, value: T) -> Result<(), T> {
            self.0.lock().push_back(value);
            Ok(())
        }
    }

    impl<T> Receiver<T> {
        pub fn try_iter(&self) -> impl Iterator<Item = T> {
            std::iter::from_fn(|| self.0.lock().pop_front())
        }
    }
}

/// Loom takes `SeqCst` for `AcqRel` except in a fence, so these add the fence that x86 has in such a store.
macro_rules! sequentially_consistent {
    ($($name:ident($value:ty))+) => {$(
        #[derive(Default)]
        pub struct $name(sync::atomic::$name);

        impl $name {
            pub fn new(value: $value) -> Self {
                Self(sync::atomic::$name::new(value))
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.0.load(order)
            }

            pub fn store(&self, value: $value, order: Ordering) {
                self.0.store(value, order);
                if order == Ordering::SeqCst {
                    sync::atomic::fence(order);
                }
            }
        }
    )+};
}

sequentially_consistent!(AtomicBool(bool) AtomicU8(u8));
