//! Feeds a capture's events to the exporters.

use hsatrace_capture::event::{Counts, Event};
use hsatrace_capture::{Capture, Select};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::{io, panic, ptr, thread};

/// Below this, starting threads costs more than it saves.
const RECORDS_WORTH_THREADS: u64 = 50_000;

/// One output format. Its two sinks may be fed at the same time, from different threads.
pub trait Exporter {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink);

    /// Completes the files and returns their paths.
    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>>;
}

pub trait Sink: Send {
    fn event(&mut self, event: Event) -> io::Result<()>;
}

/// The first sink of each exporter gets the device's work and memory events, the second the calls.
pub fn feed(capture: &Capture, exporters: &mut [Box<dyn Exporter + '_>]) -> io::Result<Counts> {
    let (mut work, mut calls): (Vec<_>, Vec<_>) = exporters.iter_mut().map(|e| e.sinks()).unzip();
    let cores = match capture.record_count() {
        ..RECORDS_WORTH_THREADS => 1,
        _ => thread::available_parallelism().map_or(1, usize::from),
    };
    if cores == 1 || work.is_empty() {
        return read(capture, &mut work, &mut calls);
    }
    // Each pass decodes its records anew, which costs much less than formatting them.
    let passes = work.chunks_mut(1).map(|work| (work, &mut [][..]));
    let passes = passes.chain(calls.chunks_mut(1).map(|calls| (&mut [][..], calls)));
    let helpers = passes.size_hint().0.min(cores) - 1;
    let passes = parking_lot::Mutex::new(passes);
    let run_passes = || {
        let mut counts = None;
        while let Some((work, calls)) = { passes.lock().next() } {
            counts = Some(read(capture, work, calls)?);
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

fn read<'a>(
    capture: &Capture,
    work: &mut [&'a mut dyn Sink],
    calls: &mut [&'a mut dyn Sink],
) -> io::Result<Counts> {
    let on = !work.is_empty();
    let select =
        Select { kernels: on, barriers: on, copies: on, memory: on, calls: !calls.is_empty() };
    capture.read(select, |event| {
        let sinks = if matches!(event, Event::Call(_)) { &mut *calls } else { &mut *work };
        sinks.iter_mut().try_for_each(|sink| sink.event(event))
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
