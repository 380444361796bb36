//! What a thread does between one launch and the next.

use super::roles::{Object, Role};
use crate::sampler::Sampler;
use hsatrace_capture::event::Span;

/// A thread that launches this soon after a wait has done nothing with the results.
const NO_TIME_NS: u64 = 50_000;

/// From a call that holds a thread up to the end of its next launch.
#[derive(Clone, Copy)]
pub struct Pause {
    pub thread: u32,
    /// It was waits alone, with no copy before or after, and the launch followed at once.
    pub is_needless: bool,
}

pub struct Habits {
    pub pauses: Sampler<Pause>,
    pub needless_waits: u64,
    /// The function of the latest of those.
    pub wait: u16,
    /// Allocations that followed a free and a launch, and the time in all calls of such rounds.
    pub reallocations: u64,
    pub reallocation_ns: u64,
    pub allocator: u16,
}

#[derive(Default)]
pub struct Thread {
    latest_launch_ns: Option<u64>,
    has_copied: bool,
    /// Since the last wait. The next one may be for that copy, whatever is launched in between.
    has_copy_in_flight: bool,
    is_held: bool,
    /// From the start of the first wait since the last launch to the end of the last.
    waits: Option<(Span, u16)>,
    /// Since the last allocation.
    has_launched: bool,
    free_ns: Option<u64>,
}

impl Habits {
    pub fn new(sampled: usize) -> Self {
        let (needless_waits, wait, reallocations, reallocation_ns, allocator) = Default::default();
        let pauses = Sampler::new(sampled);
        Self { pauses, needless_waits, wait, reallocations, reallocation_ns, allocator }
    }

    #[inline]
    pub fn add(&mut self, (id, thread): (u32, &mut Thread), role: Role, function: u16, span: Span) {
        match role {
            Role::Launch => {
                self.end_pause(id, thread, span);
                thread.latest_launch_ns = Some(span.end_ns);
                (thread.has_launched, thread.has_copied, thread.is_held) = (true, false, false);
            }
            Role::Wait => {
                let start_ns = thread.waits.map_or(span.start_ns, |(first, _)| first.start_ns);
                thread.waits = Some((Span { start_ns, ..span }, function));
                thread.has_copied |= std::mem::take(&mut thread.has_copy_in_flight);
            }
            Role::Copy => (thread.has_copied, thread.has_copy_in_flight) = (true, true),
            Role::Hold => thread.is_held = true,
            Role::Create(Object::Allocation) => {
                if let (Some(free_ns), true) = (thread.free_ns.take(), thread.has_launched) {
                    self.reallocations += 1;
                    let round_ns = free_ns.saturating_add(span.duration_ns());
                    self.reallocation_ns = self.reallocation_ns.saturating_add(round_ns);
                    self.allocator = function;
                }
                (thread.has_launched, thread.is_held) = (false, true);
            }
            Role::Destroy(Object::Allocation) => {
                let before = thread.free_ns.unwrap_or(0);
                thread.free_ns = Some(before.saturating_add(span.duration_ns()));
                thread.is_held = true;
            }
            _ => {}
        }
    }

    #[inline]
    fn end_pause(&mut self, id: u32, thread: &mut Thread, launch: Span) {
        let (waits, Some(since_ns)) = (thread.waits.take(), thread.latest_launch_ns) else {
            return;
        };
        let has_reason = thread.has_copied || thread.is_held;
        match waits {
            Some((waits, function))
                if !has_reason && launch.start_ns.saturating_sub(waits.end_ns) < NO_TIME_NS =>
            {
                (self.needless_waits, self.wait) = (self.needless_waits + 1, function);
                let pause = Pause { thread: id, is_needless: true };
                self.pauses.add(Span { start_ns: waits.start_ns, ..launch }, pause);
            }
            None if !has_reason => {}
            _ => {
                let pause = Pause { thread: id, is_needless: false };
                self.pauses.add(Span { start_ns: since_ns, ..launch }, pause);
            }
        }
    }
}
