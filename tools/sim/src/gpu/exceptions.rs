//! The exceptions that a debugger has asked to get in the runtime's place.

use std::collections::BTreeMap;
use std::ffi::c_int;

pub struct Subscription {
    mask: u64,
    descriptor: c_int,
    /// By queue; `None` stands for the process.
    raised: BTreeMap<Option<u32>, u64>,
}

impl Subscription {
    pub fn new(mask: u64, descriptor: c_int) -> Self {
        Self { mask, descriptor, raised: BTreeMap::new() }
    }

    /// Returns whether the debugger takes it.
    pub fn raise(&mut self, queue: Option<u32>, exception: u64) -> bool {
        let is_wanted = self.mask & exception != 0;
        if is_wanted {
            *self.raised.entry(queue).or_default() |= exception;
            // SAFETY: one byte is read. As in the driver, a full pipe would block.
            unsafe { libc::write(self.descriptor, b".".as_ptr().cast(), 1) };
        }
        is_wanted
    }

    pub fn take(&mut self, clear: u64) -> Option<(Option<u32>, u64)> {
        let (&queue, raised) = self.raised.iter_mut().find(|(_, raised)| **raised != 0)?;
        Some((queue, std::mem::replace(raised, *raised & !clear)))
    }
}
