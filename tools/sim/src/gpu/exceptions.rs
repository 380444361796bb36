//! The exceptions that a debugger has asked to get in the runtime's place.

use std::collections::BTreeMap;
use std::ffi::c_int;

const POLLS_WHILE_LATE: u32 = 4;

pub struct Subscription {
    mask: u64,
    descriptor: c_int,
    /// By queue; `None` stands for the process.
    raised: BTreeMap<Option<u32>, u64>,
    is_late: bool,
    /// How many more polls find nothing, since the interrupts are still on their way.
    blind_polls: u32,
}

impl Subscription {
    pub fn new(mask: u64, descriptor: c_int, is_late: bool) -> Self {
        Self { mask, descriptor, raised: BTreeMap::new(), is_late, blind_polls: 0 }
    }

    /// Returns whether the debugger takes it.
    pub fn raise(&mut self, queue: Option<u32>, exception: u64) -> bool {
        let is_wanted = self.mask & exception != 0;
        if is_wanted {
            *self.raised.entry(queue).or_default() |= exception;
            self.blind_polls = if self.is_late { POLLS_WHILE_LATE } else { 0 };
            // SAFETY: one byte is read. As in the driver, a full pipe would block.
            unsafe { libc::write(self.descriptor, b".".as_ptr().cast(), 1) };
        }
        is_wanted
    }

    pub fn take(&mut self, clear: u64) -> Option<(Option<u32>, u64)> {
        if self.blind_polls > 0 {
            self.blind_polls -= 1;
            return None;
        }
        let (&queue, raised) = self.raised.iter_mut().find(|(_, raised)| **raised != 0)?;
        Some((queue, std::mem::replace(raised, *raised & !clear)))
    }

    /// By queue, the exceptions that have yet to arrive.
    pub fn on_their_way(self) -> impl Iterator<Item = (u32, u64)> {
        let late = self.raised.into_iter().filter(move |it| self.blind_polls > 0 && it.1 != 0);
        late.filter_map(|(queue, raised)| Some((queue?, raised)))
    }
}
