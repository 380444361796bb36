//! The HIP or RCCL call that a thread is in, and the context that this gives its work.

use crate::calls::{self, admit_with_care};
use crate::thread::Thread;
use crate::tracer::Tracer;
use crate::{gate, stack};
use hsatrace_capture::Slot;
use hsatrace_capture::catalog::StreamId;
use hsatrace_capture::clock::HostTicks;
use hsatrace_capture::event::Task;
use hsatrace_capture::record::{Kind, MAX_CONTEXT_WORDS, call_start, context_start};
use hsatrace_collector::host_clock;
use hsatrace_hsa::api::FunctionId;
use std::cell::Cell;

#[derive(Default)]
pub struct Scope {
    /// The outermost call, whether or not it is recorded.
    call: Cell<Option<Purpose>>,
    /// A recorded HIP call stands for the HSA calls within it.
    pub hides_hsa_calls: Cell<bool>,
}

impl Scope {
    /// `None` outside any call; otherwise its stream, if it names one.
    pub fn stream(&self) -> Option<Option<StreamId>> {
        self.call.get().map(|call| call.stream)
    }
}

#[derive(Clone, Copy)]
pub struct Purpose {
    pub function: FunctionId,
    pub stream: Option<StreamId>,
    pub task: Task,
}

/// What follows a dispatch or copy in its record.
#[derive(Clone, Default)]
pub struct ContextWords {
    length: usize,
    words: [u64; MAX_CONTEXT_WORDS],
}

impl ContextWords {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.length = 0;
    }

    #[inline(always)]
    pub fn put(&mut self, word: u64) {
        if let Some(place) = self.words.get_mut(self.length) {
            *place = word;
            self.length += 1;
        }
    }

    #[inline(always)]
    pub fn words(&mut self) -> &mut [u64] {
        &mut self.words[..self.length]
    }
}

impl Thread {
    #[inline(always)]
    pub fn has_context(&self) -> bool {
        self.scope.call.get().is_some() || self.ranges.has_any()
    }

    /// Gives `put` the words of the context for work submitted now. There may be none.
    #[inline(always)]
    pub fn put_context(&self, mut put: impl FnMut(u64)) {
        let has_ranges = self.ranges.has_any();
        match self.scope.call.get() {
            Some(call) => context_start(Some(call.function.0), call.stream, &call.task, &mut put),
            None if has_ranges => context_start(None, None, &Task::Other, &mut put),
            None => return,
        }
        if has_ranges {
            self.ranges.put_words(&mut put);
        }
    }

    /// For a copy, which has no position in a graph.
    pub fn context(&self) -> ContextWords {
        let mut words = ContextWords::default();
        self.put_context(|word| words.put(word));
        if let Some(position) = hsatrace_capture::record::graph_position(words.words()) {
            *position = 0;
        }
        words
    }
}

/// A HIP or RCCL call in progress. It fits the two words that HIP keeps for us.
#[derive(Clone, Copy)]
pub struct Visit {
    start: HostTicks,
    /// The correlation id, 0 if the call is not recorded, above the flags.
    state: u64,
}

const SET_PURPOSE: u64 = 1;
const SET_OUTERMOST: u64 = 1 << 1;
const HID_HSA_CALLS: u64 = 1 << 2;
const WANTS_STACK: u64 = 1 << 3;
const FLAG_BITS: u32 = 4;

impl Visit {
    /// `is_wanted` is the filters' answer.
    #[inline(always)]
    pub fn begin(thread: &Thread, purpose: Purpose, is_wanted: bool, hides_hsa: bool) -> Self {
        let (scope, mut visit) = (&thread.scope, Self { start: HostTicks(0), state: 0 });
        if scope.call.get().is_none() {
            scope.call.set(Some(purpose));
            visit.state |= SET_PURPOSE;
        }
        if !is_wanted {
            return visit;
        }
        if !gate::shows(gate::CALLS, gate::CALLS | gate::CALLS_NEED_CARE) {
            match gate::is_open(gate::CALLS).then(|| admit_with_care(purpose.function)).flatten() {
                Some(true) => visit.state |= WANTS_STACK,
                Some(false) => {}
                None => return visit,
            }
        }
        let correlation = thread.next_correlation();
        (visit.start, visit.state) = (host_clock::now(), visit.state | correlation << FLAG_BITS);
        if thread.outermost.get().0 == 0 {
            thread.outermost.set((correlation, visit.start));
            visit.state |= SET_OUTERMOST;
        }
        if hides_hsa && !scope.hides_hsa_calls.replace(true) {
            visit.state |= HID_HSA_CALLS;
        }
        visit
    }

    #[inline(always)]
    pub fn is_recorded(self) -> bool {
        self.state >> FLAG_BITS != 0
    }

    /// Records the entry if there is no `result` yet, and otherwise the return.
    #[inline(always)]
    pub fn record(
        self,
        (thread, tracer): (&Thread, &Tracer),
        function: FunctionId,
        result: Option<u64>,
        max_words: usize,
        arguments: impl FnOnce(&mut Slot),
    ) {
        let (kind, end) = match result {
            Some(_) => (Kind::Call, host_clock::now()),
            None => (Kind::Entered, self.start),
        };
        let fixed = call_start(self.start, end, self.state >> FLAG_BITS, result.unwrap_or(0));
        let stack = if self.state & WANTS_STACK == 0 { Vec::new() } else { stack::capture(tracer) };
        calls::write(thread, (kind, function), fixed, max_words, &stack, arguments);
    }

    #[inline(always)]
    pub fn end(self, thread: &Thread) {
        if self.state & SET_PURPOSE != 0 {
            thread.scope.call.set(None);
        }
        if self.state & SET_OUTERMOST != 0 {
            thread.outermost.set(Default::default());
        }
        if self.state & HID_HSA_CALLS != 0 {
            thread.scope.hides_hsa_calls.set(false);
        }
    }
}

impl From<Visit> for [u64; 2] {
    fn from(visit: Visit) -> Self {
        [visit.start.0, visit.state]
    }
}

impl From<[u64; 2]> for Visit {
    fn from([start, state]: [u64; 2]) -> Self {
        Self { start: HostTicks(start), state }
    }
}
