//! The writer's thread. Everything that can wait for the disk happens on it.

use crate::commands::{carry_out, dump};
use crate::failure::{guard, say, say_here};
use crate::opening::{Opened, Opening};
use crate::tracer::Tracer;
use crate::{faults, gate};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use hsatrace_capture::control::Listener;
use hsatrace_capture::{Writer, discard};
use hsatrace_output::summary::export_command;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const CHORE_PERIOD: Duration = Duration::from_millis(250);
const FIRST_SAMPLE_AFTER: Duration = Duration::from_millis(2);
const QUICKEST_POLL: Duration = Duration::from_micros(100);
/// At exit, a writer that gets nowhere for this long is left behind, with its records in the buffers.
const STALL: Duration = Duration::from_secs(1);
/// Exports that are left behind must be made again, and closing a large file can take a while.
const EXPORT_STALL: Duration = Duration::from_secs(3);
/// A thread that waits for a disk computes less than this meanwhile.
const BUSY: Duration = Duration::from_millis(2);

/// The name of the dump, if one was wanted.
type Saved = io::Result<Option<String>>;

#[derive(Default)]
pub struct WriterThread {
    /// Asks for a flush, and for a dump if true.
    errand: Mutex<Option<(bool, Sender<Saved>)>>,
    is_closing: AtomicBool,
    /// `None` once the exit has given up waiting for it.
    capture: OnceCell<Option<PathBuf>>,
    /// The channel gets a message when the capture is closed, and hangs up when the exports are done too.
    running: OnceCell<(JoinHandle<()>, Receiver<()>)>,
}

impl WriterThread {
    pub fn start(&self, tracer: &'static Tracer, opening: Opening) -> io::Result<()> {
        let (closed, progress) = crossbeam_channel::bounded(1);
        let run = move || match opening.wait() {
            Ok(Opened { writer, listener }) => {
                if tracer.writer.capture.set(Some(writer.path().to_owned())).is_ok() {
                    close(tracer, write_until_exit(tracer, writer, listener), &closed);
                }
            }
            Err(cause) => {
                gate::close_for_good();
                tracer.buffers.remove_files();
                say_here(&format!("{cause}; nothing is traced"));
            }
        };
        let thread = hsatrace_collector::spawn("hsatrace-write", || _ = guard(run))?;
        self.running.get_or_init(|| (thread, progress));
        Ok(())
    }

    /// `None` while the disk has not yet let it be created.
    pub fn capture(&self) -> Option<&Path> {
        self.capture.get()?.as_deref()
    }

    /// For a fault so early that the writer has not started. `None` if it cannot.
    pub fn wait_for_capture(&self) -> Option<&Path> {
        let is_alive = || self.running.get().is_some_and(|(thread, _)| !thread.is_finished());
        while self.capture().is_none() && is_alive() {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.capture()
    }

    /// Waits until all records so far are in the capture, and in a dump if that is wanted.
    pub fn save(&self, tracer: &Tracer, wants_dump: bool, limit: Duration) -> Option<Saved> {
        let (done, outcome) = crossbeam_channel::bounded(1);
        *self.errand.lock() = Some((wants_dump, done));
        tracer.buffers.wake_writer();
        outcome.recv_timeout(if self.is_closing.load(SeqCst) { STALL } else { limit }).ok()
    }

    /// Ends the capture and waits for the exports, unless the disk is stalled.
    pub fn finish(&self, tracer: &Tracer) {
        let Some((thread, progress)) = self.running.get() else { return };
        faults::stepping::interrupt("the program is exiting");
        self.is_closing.store(true, SeqCst);
        tracer.buffers.wake_writer();
        let written = || (tracer.buffers.blocks_begun(), hsatrace_output::bytes_written());
        let mut is_closed = false;
        loop {
            let before = (written(), cpu_time(thread));
            match progress.recv_timeout(if is_closed { EXPORT_STALL } else { STALL }) {
                Ok(()) => is_closed = true,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(_) if written() != before.0 || cpu_time(thread) > before.1 + BUSY => {}
                Err(_) => break,
            }
        }
        let Some(command) = self.capture.get_or_init(|| None).as_deref().map(export_command) else {
            let lost = discard(tracer.buffers);
            return say(format!(
                "the disk is stalled, and has no capture yet; {lost} records are lost"
            ));
        };
        match is_closed {
            _ if tracer.has_launcher => {}
            true => say(format!("the disk is stalled; to export, run: {command}")),
            false => say(format!(
                "the disk is stalled, so the last records stay in this machine's buffers; \
                 to get them, run here: {command}"
            )),
        }
    }
}

/// Zero once the thread has ended.
fn cpu_time(thread: &JoinHandle<()>) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the handle keeps the thread's id valid, and both places are writable.
    unsafe {
        if libc::pthread_getcpuclockid(thread.as_pthread_t(), &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn write_until_exit(
    tracer: &'static Tracer,
    mut writer: Writer,
    mut listener: Option<Listener>,
) -> Writer {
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
            if let Some(tracer) = crate::tracer::tracer() {
                tracer.queues.audit(tracer);
                tracer.faults.watchdog.look(tracer);
            }
            // While the runtime is up, its own threads keep the process alive.
            if !tracer.is_attached() {
                crate::exit::exit_if_only_our_threads_are_left();
            }
            crate::libraries::look_around(tracer);
        }
        if are_chores_due || now >= sample_at {
            // Often at first: if the process dies, the rate so far must do for its last records.
            tracer.collector.host_clock.sample();
            sample_at = (now + 3 * (now - started)).min(chores_at);
        }
        if are_chores_due || has_backlog {
            writer.flush();
        }
        let errand = tracer.writer.errand.lock().take();
        if let Some((wants_dump, done)) = errand {
            writer.flush();
            let _ = done.send(wants_dump.then(|| dump(&mut writer)).transpose());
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

fn close(tracer: &Tracer, writer: Writer, closed: &Sender<()>) {
    if tracer.buffers.is_volatile() {
        tracer.aside("some buffers were plain memory, and would not have outlived a kill");
    }
    let path = writer.path().to_owned();
    let ended = writer.close();
    let _ = closed.send(());
    match ended {
        Err(cause) => say_here(&format!("cannot write {}: {cause}", path.display())),
        Ok(_) if tracer.has_launcher => {}
        Ok(counts) => say_here(&hsatrace_output::export_at_exit(&path, &tracer.settings, counts)),
    }
}
