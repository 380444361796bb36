//! Work that was submitted and is not complete. Thousands wait at a time, so each stays as the words
//! of its record, and becomes an event only at its end.

use crate::catalog::{AgentId, KernelId, QueueId};
use crate::event::*;
use crate::format::context::{TASK_WORDS, split_context};
use crate::record::{HAS_CALL, Head, Kind};
use std::cell::RefCell;
use std::io;
use std::rc::Rc;

/// Of a dispatch or copy, between its submission and its context.
const OWN_WORDS: usize = 4;

/// Lent to each kernel's event in turn, since cloning [`Ranges`] takes a locked instruction.
type SharedRanges = Rc<RefCell<Ranges>>;

pub struct Pending {
    pub sequence: u64,
    pub submit_ns: u64,
    kind: Kind,
    has_ended: bool,
    thread: u32,
    head: Head,
    correlation: u64,
    /// Those after the submission, up to the ranges.
    words: [u64; OWN_WORDS + TASK_WORDS],
    ranges: SharedRanges,
}

/// The work of one lane, by sequence. The entries of a batch copy share one.
#[derive(Default)]
pub struct Waiting {
    /// Work that has ended stays until room is needed, so that little is ever moved.
    work: Vec<Pending>,
    ended: usize,
    /// The place after the work that ended last.
    expected: usize,
    latest_ranges: SharedRanges,
}

pub fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

impl Waiting {
    /// `rest` are the record's words after its submission. Returns whether they are enough.
    #[inline(always)]
    pub fn add(
        &mut self,
        (kind, head): (Kind, Head),
        [submit_ns, correlation, sequence]: [u64; 3],
        thread: u32,
        rest: &[u64],
    ) -> bool {
        let words = match (kind, rest) {
            (Kind::Barrier, &[a, b, c, d, e, f, ..]) => [a, b, c, d, e, f, 0, 0],
            (Kind::Dispatch | Kind::Copy, &[a, b, c, d, ref context @ ..]) => {
                let ([e, f, g, h], ranges) = split_context(context);
                if !self.latest_ranges.borrow().iter().copied().eq(ranges.clone()) {
                    self.latest_ranges = Rc::new(RefCell::new(ranges.collect()));
                }
                [a, b, c, d, e, f, g, h]
            }
            _ => return false,
        };
        if self.work.len() == self.work.capacity() && self.ended > self.work.len() / 2 {
            self.forget_ended();
        }
        // Unlike `push`, this builds it in its place.
        self.work.extend(std::iter::once_with(|| {
            let (has_ended, ranges) = (false, self.latest_ranges.clone());
            Pending {
                sequence,
                submit_ns,
                kind,
                has_ended,
                thread,
                head,
                correlation,
                words,
                ranges,
            }
        }));
        true
    }

    fn forget_ended(&mut self) {
        self.work.retain(|work| !work.has_ended);
        (self.ended, self.expected) = (0, 0);
    }

    pub fn take_back_if(&mut self, is_wanted: impl FnOnce(&Pending) -> bool) -> Option<Pending> {
        self.work.pop_if(|work| is_wanted(work))
    }

    /// There is no such work if its submission was lost or fell out of the window.
    #[inline(always)]
    pub fn end(
        &mut self,
        sequence: u64,
        mut visit: impl FnMut(&Pending) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut place = match self.work.get(self.expected) {
            Some(work) if work.sequence == sequence => self.expected,
            _ => self.work.partition_point(|work| work.sequence < sequence),
        };
        let mut is_repeat = false;
        while let Some(work) = self.work.get_mut(place).filter(|work| work.sequence == sequence) {
            place += 1;
            is_repeat = std::mem::replace(&mut work.has_ended, true);
            if !is_repeat {
                self.ended += 1;
                visit(work)?;
            }
        }
        self.expected = place;
        // Only a forged capture repeats completions, and each must not walk the same work again.
        if self.ended == self.work.len() || (is_repeat && self.ended > self.work.len() / 2) {
            self.forget_ended();
        }
        Ok(())
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Pending> {
        self.work.iter().filter(|work| !work.has_ended)
    }
}

impl Pending {
    fn tag(&self) -> u16 {
        self.head.tag() & !HAS_CALL
    }

    /// For a barrier that nothing will complete.
    pub fn lacks_signal(&self) -> bool {
        self.kind == Kind::Barrier && self.words[0] == 0
    }

    /// The ticks that a copy took, if it is timed on the host.
    pub fn ticks_on_host(&self) -> Option<u64> {
        let kind = CopyKind::from_code(self.tag() & 15).filter(|_| self.kind == Kind::Copy);
        kind?.is_timed_on_host().then_some(self.words[3])
    }

    /// Hands the event to `visit`, unless its record makes no sense.
    #[inline(always)]
    pub fn with_event<R>(
        &self,
        (agent, queue): (AgentId, QueueId),
        outcome: Outcome,
        visit: impl FnOnce(Event) -> R,
    ) -> Option<R> {
        let &Self { sequence: packet, submit_ns, thread, head, correlation, .. } = self;
        let origin =
            Origin { thread, correlation, has_call: head.tag() & HAS_CALL != 0, submit_ns };
        let tag = self.tag();
        Some(match (self.kind, self.words) {
            (Kind::Dispatch, [id, grid_xy, grid_z_and_workgroup, segments, task @ ..]) => {
                let ([x, y], [z, workgroup], [lds_bytes, scratch_bytes]) =
                    (halves(grid_xy), halves(grid_z_and_workgroup), halves(segments));
                let context = Context::from_parts(task, self.ranges.take());
                let dispatch = Dispatch {
                    id,
                    kernel: KernelId(head.id()),
                    agent,
                    queue,
                    packet,
                    grid: [x, y, z],
                    workgroup: [workgroup as u16, (workgroup >> 16) as u16, tag],
                    lds_bytes,
                    scratch_bytes,
                    origin,
                    context,
                    outcome,
                };
                let result = visit(Event::Dispatch(&dispatch));
                self.ranges.replace(dispatch.context.ranges);
                result
            }
            (Kind::Copy, [bytes, source, destination, _, task @ ..]) => {
                visit(Event::Copy(&MemoryCopy {
                    kind: CopyKind::from_code(tag & 15)?,
                    direction: Direction::from_code(tag >> 4)?,
                    agent,
                    source_agent: AgentId(head.id() as u16),
                    destination_agent: AgentId((head.id() >> 16) as u16),
                    source,
                    destination,
                    bytes,
                    origin,
                    context: Context::from_parts(task, self.ranges.borrow().clone()),
                    outcome,
                }))
            }
            (_, [completion_signal, waits_on @ .., _, _]) => visit(Event::Barrier(&Barrier {
                kind: BarrierKind::from_code(tag)?,
                agent,
                queue,
                packet,
                waits_on,
                completion_signal,
                origin,
                outcome,
            })),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(waiting: &mut Waiting, sequence: u64) {
        let head = Head::new(Kind::Dispatch, 9, 0, 1);
        assert!(waiting.add((Kind::Dispatch, head), [0, 0, sequence], 1, &[0; OWN_WORDS]));
    }

    /// Returns how much work that ended.
    fn end(waiting: &mut Waiting, sequence: u64) -> usize {
        let mut ended = 0;
        let count = |_: &Pending| {
            ended += 1;
            Ok(())
        };
        waiting.end(sequence, count).unwrap();
        ended
    }

    #[test]
    fn work_that_never_ends_keeps_no_other_work_in_memory() {
        let mut waiting = Waiting::default();
        add(&mut waiting, 0);
        for sequence in (1..100_000).step_by(2) {
            [sequence, sequence + 1].into_iter().for_each(|it| add(&mut waiting, it));
            assert_eq!([sequence + 1, sequence].map(|it| end(&mut waiting, it)), [1, 1]);
        }
        assert!(waiting.work.capacity() <= 16);
        assert_eq!(Vec::from_iter(waiting.unfinished().map(|work| work.sequence)), [0]);
    }

    #[test]
    fn a_repeated_completion_ends_nothing_and_leaves_nothing_to_walk_again() {
        let mut waiting = Waiting::default();
        [0].into_iter().chain([1; 100]).for_each(|it| add(&mut waiting, it));
        assert_eq!([1, 1].map(|it| end(&mut waiting, it)), [100, 0]);
        assert_eq!(waiting.work.len(), 1);
    }
}
