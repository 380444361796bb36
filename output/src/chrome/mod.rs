//! `_trace.json`: Chrome's trace event format, which Perfetto opens.

mod calls;
mod events;
mod lanes;
mod tracks;
mod work;

pub use lanes::Lanes;
pub use tracks::Row;

use crate::lineup::{Lineup, Seat};
use crate::source::Source;
use crate::stream::{Exporter, Sink};
use crate::summary;
use crate::text::put;
use crate::timeline::{Part, process_name};
use events::{Events, Text};
use hsatrace_capture::catalog::Process;
use hsatrace_capture::event::Counts;
use serde_json::{Value, json};
use std::io;
use std::path::PathBuf;

pub const SUFFIX: &str = "_trace.json";

const SECOND_NS: u64 = 1_000_000_000;
/// Above every id that Linux gives out.
const MADE_UP_PIDS: u32 = 5_000_000;
const PIDS_PER_PROCESS: u32 = 1000;

/// The pid under which a process appears, and that of its first agent. Real pids repeat across
/// hosts, and viewers order by pid, so the processes of a job get new ones.
fn pids(process: &Process, seat: Seat) -> [u32; 2] {
    let first = MADE_UP_PIDS + PIDS_PER_PROCESS * seat.index;
    if seat.has_neighbours { [first, first + 1] } else { [process.pid, first] }
}

/// The spare second leaves room for a device whose clock is behind.
fn base_ns(part: &Part) -> u64 {
    (part.start_ns / SECOND_NS).saturating_sub(1) * SECOND_NS
}

/// What a file starts with.
pub fn head(lineup: &Lineup) -> Vec<u8> {
    let mut out = Vec::new();
    let aligned = lineup.alignment().map_or("", |_| ", aligned by wall clock");
    for (at, member) in lineup.members.iter().enumerate() {
        let [pid, _] = pids(&member.process, member.seat);
        let name = process_name(&member.process, member.seat.has_neighbours) + aligned;
        put!(&mut out, if at == 0 { "{\"traceEvents\":[\n" } else { ",\n" });
        put!(&mut out, "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":", pid, ",\"tid\":", pid);
        put!(&mut out, ",\"args\":{\"name\":", Text(&name), "}}");
    }
    out
}

/// What a file ends with.
pub fn tail(part: &Part, alignment: Option<&str>) -> Vec<u8> {
    let mut all = std::mem::take(&mut *part.descriptions.lock());
    all.sort_by_key(|&(index, _)| index);
    let mut other_data =
        match <[Value; 1]>::try_from(Vec::from_iter(all.into_iter().map(|it| it.1))) {
            Ok([alone]) => alone,
            Err(all) => json!({"processes": all, "alignment": alignment}),
        };
    other_data["base_ns"] = base_ns(part).into();
    format!("\n],\n\"otherData\":{other_data}}}\n").into_bytes()
}

pub struct Chrome<'a> {
    source: &'a Source<'a>,
    part: &'a Part,
    work: work::WorkEvents<'a>,
    calls: calls::CallEvents<'a>,
}

impl<'a> Chrome<'a> {
    pub fn new(source: &'a Source, part: &'a Part) -> Self {
        let pids = pids(&source.catalog.process, source.seat);
        let events = || Events::new(part.draft.clone(), base_ns(part), source.seat.shift_ns);
        let work = work::WorkEvents::new(source, events(), pids, part);
        Self { source, part, work, calls: calls::CallEvents::new(source, events(), pids[0]) }
    }
}

impl Exporter for Chrome<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        let Source { capture, catalog, seat, .. } = *self.source;
        let process = &catalog.process;
        let [pid, _] = pids(process, seat);
        self.work.finish();
        let work::Canvas { events, tracks, .. } = &mut self.work.canvas;
        self.calls.finish(events.latest_ns)?;
        tracks.describe(catalog, events);

        let (summary, remarks) = (summary::counts_line(counts), summary::remarks(capture, counts));
        events.metadata("process_labels", pid, pid, json!({"labels": summary}));
        if summary::is_incomplete(capture, counts) {
            // Viewers hide `otherData`, and this must not be missed.
            let out = events.open_instant(process.start_ns);
            put!(out, events::Track { pid, tid: pid }, ",\"cat\":\"hsatrace\"");
            put!(out, ",\"name\":", Text(&format!("Incomplete trace: {summary}")));
            put!(out, ",\"args\":", json!({"notes": remarks.join("; ")}).to_string(), "}");
        }
        let mut description = summary::description(capture, counts);
        if seat.has_neighbours {
            description["shift_ns"] = seat.shift_ns.into();
        }
        self.part.descriptions.lock().push((seat.index, description));
        events.flush().map(|()| Vec::new())
    }
}
