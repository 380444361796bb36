//! Feeds a capture's events to the exporters.

use hsatrace_capture::event::{Counts, Event};
use hsatrace_capture::{Capture, Select};
use parking_lot::Mutex;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, panic, ptr, thread};

/// Below this, starting threads costs more than it saves.
const RECORDS_WORTH_THREADS: u64 = 50_000;

/// One output format. Its two sinks may be fed at the same time, from different threads.
pub trait Exporter {
    /// The first gets the device's work and memory events, the second the calls and markers.
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink);

    /// Completes the files and returns their paths.
    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>>;
}

pub trait Sink: Send {
    fn event(&mut self, event: Event) -> io::Result<()>;
}

impl<F: FnMut(Event) + Send> Sink for F {
    fn event(&mut self, event: Event) -> io::Result<()> {
        self(event);
        Ok(())
    }
}

/// One reading of the capture. Work and calls lie in different blocks, so a pass takes only one.
enum Pass<'a> {
    Work(Vec<&'a mut dyn Sink>),
    Calls(Vec<&'a mut dyn Sink>),
}

impl Pass<'_> {
    fn run(self, capture: &Capture, stop: Option<&AtomicBool>) -> io::Result<Option<Counts>> {
        let visit = |sinks: &mut [&mut dyn Sink], event: Event| {
            if stop.is_some_and(|stop| stop.load(Relaxed)) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            sinks.iter_mut().try_for_each(|sink| sink.event(event))
        };
        match self {
            Pass::Work(mut sinks) => {
                let select = Select { calls: false, markers: false, ..Select::ALL };
                let select = if sinks.is_empty() { Select::default() } else { select };
                capture.read(select, |event| visit(&mut sinks, event)).map(Some)
            }
            Pass::Calls(sinks) if sinks.is_empty() => Ok(None),
            Pass::Calls(mut sinks) => {
                capture.read_calls(|event| visit(&mut sinks, event)).map(|()| None)
            }
        }
    }
}

/// `observer` gets the work too.
pub fn feed(
    capture: &Capture,
    exporters: &mut [Box<dyn Exporter + '_>],
    observer: Option<&mut dyn Sink>,
    stop: Option<&AtomicBool>,
) -> io::Result<Counts> {
    let cores = match capture.record_count() {
        ..RECORDS_WORTH_THREADS => 1,
        _ => thread::available_parallelism().map_or(1, usize::from),
    };
    // Each group decodes the records anew, which costs much less than formatting them.
    let groups = exporters.len().min(cores.div_ceil(2)).max(1);
    let mut groups: Vec<(Vec<_>, Vec<_>)> = (0..groups).map(|_| Default::default()).collect();
    for (exporter, group) in exporters.iter_mut().zip((0..groups.len()).cycle()) {
        groups[group].extend([exporter.sinks()]);
    }
    groups[0].0.extend(observer.map(|observer| observer as &mut dyn Sink));
    let helpers = cores.min(2 * groups.len()) - 1;
    let passes =
        groups.into_iter().flat_map(|(work, calls)| [Pass::Work(work), Pass::Calls(calls)]);
    let passes = Mutex::new(passes);
    let run_passes = || {
        let mut counts = None;
        while let Some(pass) = { passes.lock().next() } {
            counts = counts.or(pass.run(capture, stop)?);
        }
        io::Result::Ok(counts)
    };
    thread::scope(|scope| {
        // The passes of a thread that cannot start are left to the others.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, run_passes).ok();
        let helpers: Vec<_> = with_signals_blocked(|| (0..helpers).map_while(spawn).collect());
        let mut counts = run_passes()?;
        for helper in helpers {
            counts =
                counts.or(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(counts.unwrap_or_default())
    })
}

/// Threads inherit the mask, so those started here never take a signal meant for the program.
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initializes `all`, and `pthread_sigmask` initializes `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: `before` was initialized above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
}
