//! roctx markers: their records, and their say in what else is recorded.

pub mod early;
mod names;
mod ranges;
mod routes;

pub use ranges::Ranges;
pub use routes::{connect, connect_tables};

use crate::failure::guard;
use crate::gate;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::clock::HostTicks;
use hsatrace_capture::event::MarkerKind;
use hsatrace_capture::record::{MAX_MARKER_BYTES, MarkerRecord, MarkerText};
use hsatrace_capture::{Buffers, Class, Definition, Stream, catalog};
use hsatrace_collector::host_clock;
use parking_lot::Mutex;
use ranges::{Opening, Started};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Mark,
    Push,
    Pop,
    Start(u64),
    Stop(u64),
    Pause,
    Resume,
    NameThread,
}

pub struct Markers {
    names: names::Names,
    /// By the library's id. Their records share a stream, which keeps each stop after its start.
    started: Mutex<(FxHashMap<u64, Arc<Started>>, Stream)>,
    /// How many ranges that match `range_include` are open.
    selected: Mutex<u64>,
}

impl Markers {
    pub fn new(buffers: &'static Buffers) -> Self {
        let started = Mutex::new((FxHashMap::default(), Stream::new(buffers, Class::Calls)));
        Self { names: names::Names::default(), started, selected: Mutex::new(0) }
    }

    #[cold]
    fn count_selected(&self, change: i64) {
        let mut open = self.selected.lock();
        *open = open.saturating_add_signed(change);
        gate::set_outside_ranges(*open == 0);
    }
}

#[inline(always)]
fn handle(operation: Operation, text: &[u8]) {
    guard(
        #[inline(always)]
        || {
            if tracer().is_none() && early::keep(operation, text) {
                return;
            }
            if let Some((tracer, thread)) = tracer().zip(thread::current()) {
                apply(operation, text, host_clock::now(), thread, tracer);
            }
        },
    );
}

#[inline(always)]
fn apply(operation: Operation, text: &[u8], at: HostTicks, thread: &Thread, tracer: &Tracer) {
    let Ok(mut records) = thread.records.try_borrow_mut() else { return };
    let marking = Marking { at, thread, tracer };
    thread.ranges.change(
        tracer.settings.trace.marker,
        #[inline(always)]
        |open| match operation {
            Operation::Push => {
                open.push(marking.open(MarkerKind::Nested, text, open.depth(), &mut records), text);
            }
            Operation::Pop => {
                let close = |opening, text: &[u8]| {
                    marking.close(MarkerKind::Nested, opening, text, &mut records)
                };
                if !open.pop(close) {
                    marking.unmatched("roctxRangePop", 0, &mut records);
                }
            }
            _ => marking.apply_rarer(operation, text, open, &mut records),
        },
    );
}

/// One call to roctx.
struct Marking<'a> {
    at: HostTicks,
    thread: &'a Thread,
    tracer: &'a Tracer,
}

impl Marking<'_> {
    #[inline(never)]
    fn apply_rarer(
        &self,
        operation: Operation,
        text: &[u8],
        open: &mut ranges::Open,
        records: &mut Stream,
    ) {
        let (tracer, depth) = (self.tracer, open.depth());
        match operation {
            Operation::Push | Operation::Pop => {}
            Operation::Mark => self.moment(MarkerKind::Mark, text, depth, records),
            Operation::Start(id) => {
                let (started, shared) = &mut *tracer.markers.started.lock();
                let opening = self.open(MarkerKind::StartStop, text, depth, shared);
                let range = Arc::new(Started { opening, text: text.into() });
                open.start(&range);
                started.insert(id, range);
            }
            Operation::Stop(id) => {
                let (started, shared) = &mut *tracer.markers.started.lock();
                match started.remove(&id) {
                    Some(range) => {
                        self.close(MarkerKind::StartStop, range.opening, &range.text, shared)
                    }
                    None => self.unmatched("roctxRangeStop", depth, records),
                }
            }
            Operation::Pause => {
                self.moment(MarkerKind::Control, b"roctxProfilerPause", depth, records);
                tracer.schedule.set_paused(true);
            }
            Operation::Resume => {
                tracer.schedule.set_paused(false);
                self.moment(MarkerKind::Control, b"roctxProfilerResume", depth, records);
            }
            Operation::NameThread => {
                let name = String::from_utf8_lossy(text).into();
                tracer
                    .buffers
                    .define(&Definition::Thread(catalog::Thread { id: self.thread.id, name }));
            }
        }
    }

    #[inline(always)]
    fn begin(&self, depth: u32, is_selected: bool) -> Opening {
        let (thread, id) = (self.thread.id, self.thread.next_correlation());
        let is_recorded = gate::is_open(gate::MARKERS);
        Opening { thread, id, depth, start: self.at, is_recorded, is_selected }
    }

    #[inline(always)]
    fn open(&self, kind: MarkerKind, text: &[u8], depth: u32, records: &mut Stream) -> Opening {
        let is_selected = self.tracer.settings.selects_range(text);
        if is_selected {
            self.tracer.markers.count_selected(1);
        }
        let opening = self.begin(depth, is_selected);
        if opening.is_recorded {
            self.write(kind, opening, text, None, records);
        }
        opening
    }

    /// A range is recorded whole if recording is under way at either end.
    #[inline(always)]
    fn close(&self, kind: MarkerKind, opening: Opening, text: &[u8], records: &mut Stream) {
        if opening.is_recorded || gate::is_open(gate::MARKERS) {
            self.write(kind, opening, text, Some(self.at), records);
        }
        if opening.is_selected {
            self.tracer.markers.count_selected(-1);
        }
    }

    fn moment(&self, kind: MarkerKind, text: &[u8], depth: u32, records: &mut Stream) {
        self.close(kind, self.begin(depth, false), text, records);
    }

    #[cold]
    fn unmatched(&self, function: &str, depth: u32, records: &mut Stream) {
        if gate::is_open(gate::MARKERS) {
            self.tracer
                .aside(format!("the ranges are unbalanced: a call to {function} had none to end"));
            self.moment(MarkerKind::Unmatched, function.as_bytes(), depth, records);
        }
    }

    #[inline(always)]
    fn write(
        &self,
        kind: MarkerKind,
        opening: Opening,
        text: &[u8],
        end: Option<HostTicks>,
        records: &mut Stream,
    ) {
        let Opening { thread, id: correlation, depth, start, .. } = opening;
        let name = (text.len() > MAX_MARKER_BYTES).then(|| names::store(text, self.tracer));
        let text = name.flatten().map_or(MarkerText::Bytes(text), MarkerText::Name);
        MarkerRecord { kind, text, thread, correlation, depth, start, end }.write(records);
    }
}
