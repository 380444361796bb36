//! API calls and markers, on the tracks of the program's threads.

use super::lanes::LaneTracks;
use super::sequence::{Category, Key, Name, Sequence, Track};
use super::wire::{Number, Text, message, track};
use crate::calls::CallText;
use crate::source::Source;
use crate::spelling;
use crate::stream::Sink;
use crate::text::put;
use hsatrace_capture::event::{Call, Event, Marker, MarkerKind, Span};
use hsatrace_hsa::api::Library;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io;

/// How many inner slices an outer one is checked against, for a start that they share.
const REMEMBERED_STARTS: usize = 32;

/// Slices that nest, and come in order of their ends.
struct Nest {
    track: Track,
    latest_starts: VecDeque<u64>,
    /// For those that a viewer would mistake for an inner one.
    spare: LaneTracks,
}

impl Nest {
    #[inline]
    fn place(&mut self, sequence: &mut Sequence, span: Span) -> Track {
        let is_outer = self.latest_starts.back().is_some_and(|&start| span.start_ns <= start);
        if is_outer && self.latest_starts.contains(&span.start_ns) {
            return self.spare.place(sequence, span);
        }
        if self.latest_starts.len() == REMEMBERED_STARTS {
            self.latest_starts.pop_front();
        }
        self.latest_starts.push_back(span.start_ns);
        self.track
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row {
    Calls(u32),
    Markers(u32),
    /// Ranges from a start to a stop, which belong to no thread.
    Ranges,
}

pub struct CallTracks<'a> {
    source: &'a Source<'a>,
    sequence: Sequence<'a>,
    process: Track,
    text: CallText,
    rows: FxHashMap<Row, Nest>,
    /// The row, the start and the fields of whatever never ended.
    open: Vec<(Row, u64, Vec<u8>)>,
}

impl<'a> CallTracks<'a> {
    pub fn new(source: &'a Source, sequence: Sequence<'a>, process: Track) -> Self {
        let text = CallText::new(source.catalog);
        Self { source, sequence, process, text, rows: FxHashMap::default(), open: Vec::new() }
    }

    #[inline]
    fn place(&mut self, row: Row, span: Span) -> Track {
        let Self { source, sequence, process, .. } = self;
        let nest =
            self.rows.entry(row).or_insert_with(|| new_nest(source, sequence, *process, row));
        match row {
            Row::Ranges => nest.spare.place(sequence, span),
            _ => nest.place(sequence, span),
        }
    }

    #[inline]
    fn call(&mut self, call: &Call) {
        let (row, stacks) = (Row::Calls(call.thread), &self.source.stacks);
        let stack = (!call.stack.is_empty())
            .then(|| Vec::from_iter(stacks.of(call).map(|frame| frame.to_string())).join("\n"));
        let stack = stack.as_deref().map(|stack| Key::Stack.text(stack));
        let correlation = Key::Correlation.number(call.correlation);
        let Some(end_ns) = call.end_ns else {
            let (open, mut fields) = (self.text.open_call(call), Vec::new());
            put!(&mut fields, Name::Plain(&format!("{} (never returned)", open.function)));
            put!(&mut fields, Key::Status.text(spelling::NEVER_RETURNED), correlation, stack);
            put!(&mut fields, Key::Arguments.text(&open.arguments));
            return self.open.push((row, call.start_ns, fields));
        };
        let span = Span { start_ns: call.start_ns, end_ns };
        let track = self.place(row, span);
        let text = self.text.render(
            call,
            &mut self.sequence,
            |out, description, sequence| {
                let category = match description.library {
                    Library::Hsa => Category::Hsa,
                    Library::Hip => Category::Hip,
                    Library::Rccl => Category::Rccl,
                };
                put!(out, category, sequence.name(&description.function));
            },
            |out, call, sequence, is_repeated| {
                // A viewer would keep a second copy of each text that was interned in vain.
                match is_repeated {
                    true => put!(out, sequence.interned(Key::Arguments, call.arguments)),
                    false => put!(out, Key::Arguments.text(call.arguments)),
                }
                put!(out, (!call.result.is_empty()).then(|| Key::Result.text(call.result)));
            },
        );
        let flow = self.sequence.flow(call.correlation);
        self.sequence.slice(track, span, |out| {
            put!(out, text.head, text.tail, correlation, flow, stack);
        });
    }

    fn marker(&mut self, marker: &Marker) {
        let &Marker { kind, text, thread, start_ns, .. } = marker;
        let row = if kind == MarkerKind::StartStop { Row::Ranges } else { Row::Markers(thread) };
        let correlation = Key::Correlation.number(marker.correlation);
        let Some(end_ns) = marker.end_ns else {
            let mut fields = Vec::new();
            put!(&mut fields, Name::Plain(&format!("{text} (never closed)")), correlation);
            return self.open.push((row, start_ns, fields));
        };
        let span = Span { start_ns, end_ns };
        let (track, name) = (self.place(row, span), self.sequence.name(text));
        let describe = |out: &mut Vec<u8>| put!(out, Category::Marker, name, correlation);
        if kind.is_range() {
            self.sequence.slice(track, span, describe);
        } else {
            self.sequence.instant(track, start_ns, describe);
        }
    }

    /// What never ended reaches to the end of the trace, and says so in its name.
    pub fn finish(&mut self, work_end_ns: u64) -> io::Result<()> {
        let starts = self.open.iter().map(|&(_, start_ns, _)| start_ns);
        let end_ns = starts.fold(work_end_ns.max(self.sequence.latest_ns), u64::max);
        for (row, start_ns, fields) in std::mem::take(&mut self.open).into_iter().rev() {
            let span = Span { start_ns, end_ns };
            let track = self.place(row, span);
            self.sequence.slice(track, span, |out| put!(out, Category::Unfinished, fields));
        }
        self.sequence.flush()
    }
}

#[cold]
fn new_nest(source: &Source, sequence: &mut Sequence, process: Track, row: Row) -> Nest {
    let own_name = |tid| {
        let name = source.catalog.threads.get(&tid).map_or("", |thread| &thread.name);
        if name.is_empty() { "Thread" } else { name }
    };
    let (name, rank) = match row {
        Row::Ranges => ("Ranges".into(), 1),
        Row::Markers(tid) => (format!("{} {tid} markers", own_name(tid)), tid.saturating_mul(2)),
        Row::Calls(tid) => (format!("{} {tid}", own_name(tid)), tid.saturating_mul(2) | 1),
    };
    let mut spare = LaneTracks::new(process, name.clone(), rank);
    let track = match row {
        Row::Ranges => spare.first(sequence),
        Row::Calls(tid) if !source.seat.has_neighbours => sequence.track(|out| {
            message(out, track::THREAD, |out| {
                put!(out, Number(track::PID, source.catalog.process.pid.into()));
                put!(out, Number(track::TID, tid.into()), Text(track::THREAD_NAME, own_name(tid)));
            });
        }),
        _ => sequence.child(process, &name, rank),
    };
    Nest { track, latest_starts: VecDeque::new(), spare }
}

impl Sink for CallTracks<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Call(call) => self.call(call),
            Event::Marker(marker) => self.marker(marker),
            _ => {}
        }
        self.sequence.flush_if_full()
    }

    fn rest(&mut self) -> io::Result<()> {
        self.text.forget();
        self.sequence.rest()
    }
}
