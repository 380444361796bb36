//! API calls and markers, on the tracks of the program's threads.

use super::events::{Events, Text, Track};
use crate::calls::{CallText, OpenCall, OpenRange};
use crate::source::Source;
use crate::spelling;
use crate::stacks::Stacks;
use crate::stream::Sink;
use crate::text::{Memo, Put, Series, put};
use hsatrace_capture::catalog::Catalog;
use hsatrace_capture::event::{Call, Event, Marker, MarkerKind, Span};
use hsatrace_hsa::api::Library;
use serde_json::json;
use std::collections::BTreeSet;
use std::io;
use std::mem::take;

pub struct CallEvents<'a> {
    catalog: &'a Catalog,
    stacks: &'a Stacks<'a>,
    events: Events,
    pid: u32,
    text: CallText,
    track: Memo<u32>,
    numbers: [Series; 2],
    threads: BTreeSet<u32>,
    /// Each with its formatted [`Stack`].
    never_returned: Vec<(OpenCall, Vec<u8>)>,
    never_closed: Vec<OpenRange>,
}

impl<'a> CallEvents<'a> {
    pub fn new(source: &'a Source, events: Events, pid: u32) -> Self {
        Self {
            catalog: source.catalog,
            stacks: &source.stacks,
            events,
            pid,
            text: CallText::new(source.catalog),
            track: Memo::default(),
            numbers: Default::default(),
            threads: BTreeSet::new(),
            never_returned: Vec::new(),
            never_closed: Vec::new(),
        }
    }

    fn marker(&mut self, marker: &Marker, end_ns: u64, category: &str) {
        let &Marker { kind, text, thread, correlation, start_ns, .. } = marker;
        self.threads.insert(thread);
        let track = Track { pid: self.pid, tid: thread };
        let describe = |out: &mut Vec<u8>| {
            put!(out, track, ",\"cat\":\"", category, "\",\"name\":", Text(text));
            put!(out, ",\"args\":{\"kind\":\"", spelling::marker_kind(kind), "\"");
            put!(out, ",\"corr_id\":", correlation, ",\"begin_ns\":", start_ns, "}}");
        };
        match kind {
            MarkerKind::Nested => describe(self.events.open_slice(Span { start_ns, end_ns })),
            // These need not nest, so they get tracks of their own.
            MarkerKind::StartStop => {
                describe(self.events.open_async("b", correlation, start_ns));
                describe(self.events.open_async("e", correlation, end_ns));
            }
            _ => describe(self.events.open_instant(start_ns)),
        }
    }

    /// Calls and ranges that never ended reach to the end of the trace, and say so in their names.
    pub fn finish(&mut self, work_end_ns: u64) -> io::Result<()> {
        let pid = self.pid;
        let starts = self.never_returned.iter().map(|(call, _)| call.start_ns);
        let starts = starts.chain(self.never_closed.iter().map(|range| range.start_ns));
        let end_ns = starts.fold(work_end_ns.max(self.events.latest_ns), u64::max);
        for OpenRange { kind, text, thread, correlation, start_ns } in take(&mut self.never_closed)
        {
            let text = &format!("{text} (never closed)");
            let range =
                Marker { kind, text, thread, correlation, depth: 0, start_ns, end_ns: None };
            self.marker(&range, end_ns, "unfinished");
        }
        for (call, stack) in &self.never_returned {
            let out = self.events.open_slice(Span { start_ns: call.start_ns, end_ns });
            put!(out, Track { pid, tid: call.thread }, ",\"cat\":\"unfinished\"");
            put!(out, ",\"name\":\"", call.function, " (never returned)\"");
            put!(out, ",\"args\":{\"status\":\"", spelling::NEVER_RETURNED, "\"");
            put!(out, ",\"arguments\":", Text(&call.arguments), ",\"corr_id\":", call.correlation);
            put!(out, ",\"begin_ns\":", call.start_ns, stack, "}}");
        }
        for &tid in &self.threads {
            let name = self.catalog.threads.get(&tid).map_or("", |thread| &thread.name);
            let name = if name.is_empty() { "Thread" } else { name };
            self.events.metadata("thread_name", pid, tid, json!({"name": name}));
        }
        self.events.flush()
    }
}

impl Sink for CallEvents<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let call = match event {
            Event::Call(call) => call,
            Event::Marker(marker) => {
                match marker.end_ns {
                    Some(end_ns) => self.marker(marker, end_ns, "marker"),
                    None => self.never_closed.push(marker.into()),
                }
                return self.events.flush_if_full();
            }
            _ => return Ok(()),
        };
        let track = self.track.get(&call.thread, |out| {
            self.threads.insert(call.thread);
            put!(out, Track { pid: self.pid, tid: call.thread });
        });
        let Some(end_ns) = call.end_ns else {
            let mut stack = Vec::new();
            put!(&mut stack, Stack(self.stacks, call));
            self.never_returned.push((self.text.open_call(call), stack));
            return Ok(());
        };
        let text = self.text.render(
            call,
            &mut (),
            |out, call, ()| {
                let category = match call.library {
                    Library::Hsa => "hsa_api",
                    Library::Hip => "hip_api",
                    Library::Rccl => "rccl_api",
                };
                put!(out, ",\"cat\":\"", category, "\",\"name\":\"", call.function, "\"");
            },
            |out, call, (), _| {
                put!(out, ",\"args\":{\"arguments\":", Text(call.arguments));
                if !call.result.is_empty() {
                    put!(out, ",\"result\":\"", call.result, "\"");
                }
            },
        );
        let out = self.events.open_slice(Span { start_ns: call.start_ns, end_ns });
        let [correlation, begin] = &mut self.numbers;
        put!(out, track, text.head, text.tail, ",\"corr_id\":", correlation.next(call.correlation));
        put!(out, ",\"begin_ns\":", begin.next(call.start_ns), Stack(self.stacks, call), "}}");
        self.events.flush_if_full()
    }

    fn rest(&mut self) -> io::Result<()> {
        self.text.forget();
        self.events.rest()
    }
}

/// The `stack` argument, if the call has one.
struct Stack<'a>(&'a Stacks<'a>, &'a Call<'a>);

impl Put for Stack<'_> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        if !self.1.stack.is_empty() {
            let frames: Vec<_> = self.0.of(self.1).map(|frame| frame.to_string()).collect();
            put!(out, ",\"stack\":", json!(frames).to_string());
        }
    }
}
