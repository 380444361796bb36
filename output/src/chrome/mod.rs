//! `_trace.json`: Chrome's trace event format, which Perfetto opens.

mod calls;
mod events;
mod lanes;
mod tracks;
mod work;

use crate::file::Draft;
use crate::source::Source;
use crate::stream::{Exporter, Sink};
use crate::summary;
use crate::text::put;
use events::{Events, Text};
use hsatrace_capture::catalog::Process;
use hsatrace_capture::event::Counts;
use parking_lot::Mutex;
use serde_json::json;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const TIMELINE_SUFFIX: &str = "_trace.json";

const SECOND_NS: u64 = 1_000_000_000;

pub struct Chrome<'a> {
    source: &'a Source<'a>,
    draft: Arc<Mutex<Draft>>,
    base_ns: u64,
    work: work::WorkEvents<'a>,
    calls: calls::CallEvents<'a>,
}

impl<'a> Chrome<'a> {
    pub fn new(source: &'a Source) -> io::Result<Self> {
        let process = &source.catalog.process;
        let mut head = Vec::new();
        put!(&mut head, "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\"");
        put!(&mut head, ",\"pid\":", process.pid, ",\"tid\":", process.pid);
        put!(&mut head, ",\"args\":{\"name\":", Text(&process_name(process)), "}}");
        let mut draft = source.prefix.draft(TIMELINE_SUFFIX);
        draft.drain(&mut head)?;

        // The spare second leaves room for a device whose clock is behind.
        let base_ns = (process.start_ns / SECOND_NS).saturating_sub(1) * SECOND_NS;
        let draft = Arc::new(Mutex::new(draft));
        let work = work::WorkEvents::new(source, Events::new(draft.clone(), base_ns));
        let calls = calls::CallEvents::new(source, Events::new(draft.clone(), base_ns));
        Ok(Self { source, draft, base_ns, work, calls })
    }
}

impl Exporter for Chrome<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        let Source { capture, catalog, .. } = self.source;
        let process = &catalog.process;
        self.work.finish();
        let work::Canvas { events, tracks, .. } = &mut self.work.canvas;
        self.calls.finish(events.latest_ns)?;
        tracks.describe(catalog, events);

        let (summary, remarks) = (summary::counts_line(counts), summary::remarks(capture, counts));
        events.metadata("process_labels", process.pid, process.pid, json!({"labels": summary}));
        if counts.lost + counts.unseen > 0 || !capture.problems().is_empty() {
            // Viewers hide `otherData`, and this must not be missed.
            let out = events.open_instant(process.start_ns);
            put!(
                out,
                events::Track { pid: process.pid, tid: process.pid },
                ",\"cat\":\"hsatrace\""
            );
            put!(out, ",\"name\":", Text(&format!("Incomplete trace: {summary}")));
            put!(out, ",\"args\":", json!({"notes": remarks.join("; ")}).to_string(), "}");
        }
        let other_data = json!({
            "tracer": format!("hsatrace {}", process.tracer_version),
            "run": process.run,
            "host": process.host,
            "pid": process.pid,
            "rank": process.rank,
            "command": process.command,
            "clock": "CLOCK_BOOTTIME",
            "base_ns": self.base_ns,
            "counts": counts,
            "notes": remarks,
        });
        put!(&mut events.text, "\n],\n\"otherData\":", other_data.to_string(), "}\n");
        events.flush()?;
        Ok(self.draft.lock().publish()?.into_iter().collect())
    }
}

fn process_name(process: &Process) -> String {
    let program = process.command.first().and_then(|program| Path::new(program).file_name());
    let program = program.map_or("Host".into(), |name| name.to_string_lossy());
    match process.rank {
        Some(rank) => format!("{program} (rank {rank})"),
        None => program.into_owned(),
    }
}
