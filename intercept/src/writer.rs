//! The writer's thread. Everything that can wait for the disk happens on it.

use crate::failure::{guard, say, say_here};
use crate::gate;
use crate::tracer::Tracer;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use hsatrace_capture::control::{Command, Listener, Reply};
use hsatrace_capture::{Definition, Writer};
use hsatrace_config::CAPTURE_SUFFIX;
use once_cell::sync::OnceCell;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const CHORE_PERIOD: Duration = Duration::from_millis(250);
const FIRST_SAMPLE_AFTER: Duration = Duration::from_millis(2);
const QUICKEST_POLL: Duration = Duration::from_micros(100);
/// At exit, a writer that finishes no block for this long is left behind.
const STALL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct WriterThread {
    is_closing: AtomicBool,
    /// Gets a message when the capture is closed, and hangs up when the exports are done too.
    progress: OnceCell<(Receiver<()>, PathBuf)>,
}

impl WriterThread {
    pub fn start(&self, tracer: &'static Tracer, writer: Writer) -> io::Result<()> {
        let (closed, progress) = crossbeam_channel::bounded(1);
        self.progress.get_or_init(|| (progress, writer.path().to_owned()));
        // Here, so that a program can be reached as soon as its `hsa_init` has returned.
        let listener = Listener::create(writer.path()).ok();
        let run = move || {
            _ = guard(|| close(tracer, write_until_exit(tracer, writer, listener), &closed))
        };
        hsatrace_collector::spawn("hsatrace-write", run).map(drop)
    }

    /// Ends the capture and waits for the exports.
    pub fn finish(&self, tracer: &Tracer) {
        let Some((progress, path)) = self.progress.get() else { return };
        self.is_closing.store(true, SeqCst);
        tracer.buffers.wake_writer();
        loop {
            let blocks = tracer.buffers.blocks_begun();
            match progress.recv_timeout(STALL) {
                Ok(()) | Err(RecvTimeoutError::Disconnected) => {
                    return progress.recv().unwrap_or_default();
                }
                Err(RecvTimeoutError::Timeout) if tracer.buffers.blocks_begun() != blocks => {}
                Err(RecvTimeoutError::Timeout) if tracer.has_launcher => return,
                Err(RecvTimeoutError::Timeout) => {
                    return say(format!(
                        "the disk is stalled, so the last records stay in this machine's buffers; \
                         to get them, run here: hsatrace export {path:?}"
                    ));
                }
            }
        }
    }
}

fn write_until_exit(tracer: &Tracer, mut writer: Writer, mut listener: Option<Listener>) -> Writer {
    let started = Instant::now();
    let (mut chores_at, mut sample_at) = (started + CHORE_PERIOD, started + FIRST_SAMPLE_AFTER);
    let (mut poll_at, mut served_at) = (chores_at, None);
    loop {
        let wait = chores_at.min(sample_at).min(poll_at).saturating_duration_since(Instant::now());
        let has_backlog = tracer.buffers.wait_for_backlog(wait);
        if tracer.writer.is_closing.load(SeqCst) {
            return writer;
        }
        let now = Instant::now();
        // Rounded to the same moments, so that an idle process wakes once a period.
        let are_chores_due = now >= chores_at;
        if are_chores_due {
            chores_at = now + CHORE_PERIOD;
            // Once the tracer is abandoned, queues vanish without notice.
            crate::tracer::tracer().inspect(|tracer| tracer.queues.audit(tracer));
        }
        if are_chores_due || now >= sample_at {
            // Often at first: if the process dies, the rate so far must do for its last records.
            tracer.host_clock.sample();
            sample_at = (now + 3 * (now - started)).min(chores_at);
        }
        if are_chores_due || has_backlog {
            writer.flush();
        }
        if are_chores_due || now >= poll_at {
            let serve = |listener: &mut Listener| {
                listener.serve(|command| carry_out(command, tracer, &mut writer))
            };
            if listener.as_mut().is_some_and(serve) {
                served_at = Some(Instant::now());
            }
            // One command is often followed by another.
            let now = Instant::now();
            let soon = served_at.map(|at| now + ((now - at) / 4).max(QUICKEST_POLL));
            poll_at = soon.map_or(chores_at, |soon| soon.min(chores_at));
        }
    }
}

fn carry_out(command: Command, tracer: &Tracer, writer: &mut Writer) -> Reply {
    let mut reply = Reply::default();
    match command {
        Command::Pause => tracer.schedule.set_paused(true),
        Command::Resume => tracer.schedule.set_paused(false),
        Command::Status => {
            // Once the tracer is abandoned, queues vanish without notice.
            crate::tracer::tracer().inspect(|tracer| tracer.queues.audit(tracer));
            writer.flush();
            reply.progress = Some(writer.progress());
            reply.error = writer.failure().map(|cause| format!("records were lost: {cause}"))
        }
        Command::Dump => {
            tracer.catch_up();
            match dump(writer) {
                Ok(name) => reply.dump = Some(name),
                Err(cause) => reply.error = Some(format!("cannot write the dump: {cause}")),
            }
        }
    }
    Reply { is_paused: gate::is_paused(), ..reply }
}

fn dump(writer: &mut Writer) -> io::Result<String> {
    let own_name = writer.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let prefix = own_name.strip_suffix(CAPTURE_SUFFIX).unwrap_or(&own_name);
    let mut number = 0;
    loop {
        number += 1;
        let name = format!("{prefix}_dump{number}.htr");
        let path = writer.path().with_file_name(&name);
        match File::create_new(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            file => {
                return writer
                    .dump(file?, path.clone())
                    .map(|()| name)
                    .inspect_err(|_| _ = std::fs::remove_file(path));
            }
        }
    }
}

fn close(tracer: &Tracer, writer: Writer, closed: &Sender<()>) {
    if tracer.buffers.is_volatile() {
        let note = "some buffers were plain memory, and would not have outlived a kill";
        tracer.buffers.define(&Definition::Note(note.into()));
    }
    let path = writer.path().to_owned();
    let ended = writer.close();
    let _ = closed.send(());
    match ended {
        Err(cause) if !path.exists() => {
            say_here(&format!("cannot write {}: {cause}; the trace is lost", path.display()))
        }
        _ if tracer.has_launcher => {}
        ended => say_here(&hsatrace_output::export_at_exit(
            &path,
            &tracer.settings,
            ended.ok().flatten(),
        )),
    }
}
