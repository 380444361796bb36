//! Reports on faults and hangs, and snapshots on request.
//!
//! The process is in trouble by now, so each step runs on a thread of its own and is left behind
//! when its time is up. The report then goes on without it.

mod arguments;
mod handlers;
mod ledger;
mod observe;
pub mod stepping;
mod waits;
mod watchdog;
mod waves;

pub use handlers::{listen, wrap_queue_callback};
use ledger::Ledger;
pub use waits::AwaitedSignal;
use watchdog::Watchdog;

use crate::beside::create_beside;
use crate::failure::{guard, say_here};
use crate::thread;
use crate::tracer::Tracer;
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::Process;
use hsatrace_capture::event::MarkerKind;
use hsatrace_capture::record::{MarkerRecord, MarkerText};
use hsatrace_collector::host_clock;
use hsatrace_incident::evidence::Incident;
use hsatrace_incident::{Report, Waves, explain, file_ending};
use hsatrace_output::summary::printable;
use parking_lot::Mutex;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

const SHORT_STEP: Duration = Duration::from_secs(3);
const LONG_STEP: Duration = Duration::from_secs(10);
/// Longer than all the steps of a report together.
const LONGEST_REPORT: Duration = Duration::from_secs(60);
/// One fault can arrive as a system event and as an error of each queue.
const ECHO: Duration = Duration::from_secs(2);
/// For a program that survives its faults and keeps making more.
const MOST_FAULTS: usize = 16;

pub struct Faults {
    pub ledger: Ledger,
    pub watchdog: Watchdog,
    process: Process,
    /// Each with the end of its report. Held for the length of any report.
    faulted: Mutex<Vec<(Incident, Instant)>>,
}

impl Faults {
    pub fn new(process: Process) -> Self {
        Self {
            ledger: Ledger::default(),
            watchdog: Watchdog::default(),
            process,
            faulted: Mutex::default(),
        }
    }
}

type Target = (File, PathBuf);

fn within<T: Send + 'static>(
    limit: Duration,
    step: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (done, outcome) = crossbeam_channel::bounded(1);
    hsatrace_collector::spawn("hsatrace-report", move || _ = guard(|| done.send(step()))).ok()?;
    outcome.recv_timeout(limit).ok()
}

/// Returns once the report is out, also if another thread is making it: the caller may then abort.
fn report_fault(tracer: &'static Tracer, incident: Incident) {
    let Some(mut faulted) = tracer.faults.faulted.try_lock_for(LONGEST_REPORT) else { return };
    let is_echo = |(earlier, at): &(Incident, Instant)| {
        earlier.agent() == incident.agent() && at.elapsed() < ECHO
    };
    if faulted.len() < MOST_FAULTS && !faulted.iter().any(is_echo) {
        report(tracer, incident, None);
        faulted.push((incident, Instant::now()));
    }
}

fn report_in_background(
    tracer: &'static Tracer,
    incident: Incident,
    target: Option<Target>,
) -> io::Result<()> {
    let run = move || {
        let turn = tracer.faults.faulted.try_lock_for(LONGEST_REPORT);
        if !turn
            .iter()
            .flat_map(|faulted| faulted.iter())
            .any(|(fault, _)| fault.explains(&incident))
        {
            report(tracer, incident, target);
        }
    };
    hsatrace_collector::spawn("hsatrace-report", || _ = guard(run)).map(drop)
}

/// Returns the name of a file beside the capture. It is empty until the report is done.
pub fn begin_snapshot(tracer: &'static Tracer, capture: &Path) -> io::Result<PathBuf> {
    let (file, path) = create_beside(capture, 0o600, |number| format!("snapshot{number}.json"))?;
    report_in_background(tracer, Incident::Snapshot, Some((file, path.clone())))?;
    Ok(path)
}

fn report(tracer: &'static Tracer, incident: Incident, target: Option<Target>) {
    let live = within(SHORT_STEP, move || observe::now(tracer, &incident));
    let mut notes = Vec::new();
    if live.is_none() {
        notes.push("rings and arguments are missing: they could not be read in time".into());
    }
    if !tracer.settings.trace.memory && matches!(incident, Incident::MemoryFault { .. }) {
        notes.push("allocations are missing: the trace setting leaves out memory".into());
    }
    let target = target.map(Ok).or_else(|| within(SHORT_STEP, move || create(tracer, incident)));
    let has_disk = target.is_some();
    let target = target.unwrap_or_else(|| Err(io::Error::other("the disk is stalled")));
    let path = target.as_ref().ok().map(|(_, path)| path.clone());
    let waves = waves_of(tracer, incident, path.as_ref().map(|path| path.with_extension("")));

    let (live, settings) = (live.map(Arc::new), &tracer.settings);
    let mut report = explain(&incident, None, live.as_deref(), settings);
    let headline = report.headline();
    let wants_window = tracer.settings.keep_last.is_some() && incident != Incident::Snapshot;
    let note = match incident {
        Incident::Snapshot => None,
        Incident::Hang { .. } => Some(Definition::Aside(headline.clone())),
        _ => Some(Definition::Note(headline.clone())),
    };
    within(SHORT_STEP, move || mark(tracer, note, &headline));
    let window = has_disk.then(|| tracer.writer.save(tracer, wants_window, LONG_STEP)).flatten();
    let capture = tracer.writer.capture().filter(|_| has_disk);
    let read = move || capture.map(|_| explain(&incident, capture, live.as_deref(), settings));
    match within(LONG_STEP, read).flatten() {
        Some(with_records) => report = with_records,
        None => {
            notes.push("calls and ranges are missing: the capture could not be read in time".into())
        }
    }
    match window {
        Some(Ok(name)) => report.window = name,
        Some(Err(cause)) => notes.push(format!("the window could not be saved: {cause}")),
        None if wants_window => notes.push("the window could not be saved in time".into()),
        None => {}
    }
    report.process = (&tracer.faults.process).into();
    report.notes.splice(..0, notes);
    report.waves = Some(waves);
    deliver(report, target, incident != Incident::Snapshot);
}

fn create(tracer: &Tracer, incident: Incident) -> io::Result<Target> {
    let word = if matches!(incident, Incident::Hang { .. }) { "hang" } else { "fault" };
    let capture =
        tracer.writer.wait_for_capture().ok_or_else(|| io::Error::other("there is no capture"))?;
    // Kernel arguments are the program's data.
    create_beside(capture, 0o600, |number| file_ending(word, number))
}

fn waves_of(tracer: &'static Tracer, incident: Incident, stem: Option<PathBuf>) -> Waves {
    let pid = std::process::id();
    match incident {
        Incident::Hang { .. } => Waves::missing(format!(
            "a hang report leaves the queues untouched; `hsatrace snapshot {pid}` reads them"
        )),
        Incident::Reset { .. } => Waves::missing("the reset has erased them"),
        Incident::MemoryError { .. } => Waves::missing("the error is not a kernel's"),
        _ => within(LONG_STEP, move || waves::section(tracer, &incident, stem.as_deref()))
            .unwrap_or_else(|| Waves::missing("reading them took too long")),
    }
}

/// The headline is for the timeline, and the note for every summary of the run.
fn mark(tracer: &Tracer, note: Option<Definition>, headline: &str) {
    note.inspect(|note| tracer.buffers.define(note));
    let Some(thread) = thread::current() else { return };
    let (text, now) = (format!("hsatrace: {headline}"), host_clock::now());
    let mark = MarkerRecord {
        kind: MarkerKind::Mark,
        text: MarkerText::Bytes(text.as_bytes()),
        thread: thread.id,
        correlation: thread.next_correlation(),
        depth: 0,
        start: now,
        end: Some(now),
    };
    mark.write(&mut thread.records.borrow_mut());
}

fn deliver(mut report: Report, target: io::Result<Target>, is_shown: bool) {
    // Our own mark, which the headline says already.
    let headline = report.headline();
    report.notes.retain(|note| *note != headline);
    let text = report.text();
    let write = move || {
        let (mut file, path) = target?;
        let json = serde_json::to_string_pretty(&report)? + "\n";
        file.write_all(json.as_bytes()).inspect_err(|_| _ = std::fs::remove_file(&path))?;
        io::Result::Ok(path)
    };
    let last_line = match within(SHORT_STEP, write) {
        Some(Ok(path)) => format!("The whole report is in {}", path.display()),
        Some(Err(cause)) => format!("The whole report could not be saved: {cause}"),
        None => "The whole report could not be saved: the disk is stalled".into(),
    };
    if is_shown {
        within(SHORT_STEP, move || say_here(&format!("{text}  {}", printable(&last_line))));
    }
}
