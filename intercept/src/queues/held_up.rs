//! Doorbell calls whose packets had to wait behind an unfilled slot.

use hsatrace_capture::record::Submitter;
use std::collections::BTreeMap;

/// By thread and doorbell value: the first packet that the call submitted, and the call.
#[derive(Default)]
pub struct HeldUp(BTreeMap<(u32, u64), (u64, Submitter)>);

impl HeldUp {
    /// The call submitted nothing up to a slot that `is_left_unfilled`: a later call is to do that.
    #[cold]
    pub fn note(
        &mut self,
        value: u64,
        ringer: Submitter,
        published: u64,
        is_left_unfilled: impl Fn(u64) -> bool,
    ) {
        // An entry stays behind if its packet was filtered out.
        if self.0.len().is_power_of_two() {
            self.0.retain(|&(_, value), _| value >= published);
        }
        if ringer.has_call {
            let previous = self.0.range((ringer.thread, 0)..(ringer.thread, value)).next_back();
            let floor = previous.map_or(published, |(key, _)| published.max(key.1 + 1));
            let unfilled = (floor..value).rev().find(|&index| is_left_unfilled(index));
            let first = unfilled.map_or(floor, |index| index + 1);
            self.0.entry((ringer.thread, value)).or_insert((first, ringer));
        }
    }

    /// The call that submitted a thread's packet.
    #[inline(always)]
    pub fn take(&mut self, thread: u32, index: u64) -> Option<Submitter> {
        if self.0.is_empty() {
            return None;
        }
        let (&key, &(first, ringer)) = self.0.range((thread, index)..=(thread, u64::MAX)).next()?;
        if key.1 == index {
            self.0.remove(&key);
        }
        (first <= index).then_some(ringer)
    }
}
