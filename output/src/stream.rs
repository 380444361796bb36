//! Feeds a capture's events to the exporters.

use crate::select::{Extent, Filter};
use crate::source::Source;
use hsatrace_capture::event::{Counts, Dispatch, Event, Outcome};
use hsatrace_capture::{Capture, Select, with_signals_blocked};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, panic, thread};

/// Below this, starting threads costs more than it saves.
const RECORDS_WORTH_THREADS: u64 = 50_000;
const RECORDS_PER_REPORT: u64 = 1 << 14;

/// One output format. Its two sinks may be fed at the same time, from different threads.
pub trait Exporter {
    /// The first gets the device's work and memory events, the second the calls and markers.
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink);

    /// Completes the files that are its own, and returns their paths.
    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>>;
}

pub trait Sink: Send {
    fn event(&mut self, event: Event) -> io::Result<()>;

    /// The events have moved on to later parts, so it should keep little memory.
    fn rest(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(Event) + Send> Sink for F {
    fn event(&mut self, event: Event) -> io::Result<()> {
        self(event);
        Ok(())
    }
}

/// A format's exporters: one for each part, between the times in `cuts`.
pub struct Outlet<'a> {
    pub cuts: &'a [u64],
    pub parts: Vec<Box<dyn Exporter + 'a>>,
}

impl<'a> Outlet<'a> {
    pub fn whole(exporter: impl Exporter + 'a) -> Self {
        Self { cuts: &[], parts: vec![Box::new(exporter)] }
    }
}

/// One side of an [`Outlet`].
struct Route<'a> {
    cuts: &'a [u64],
    parts: Vec<&'a mut dyn Sink>,
    /// The latest part that had an event.
    reached: usize,
}

impl Route<'_> {
    #[inline]
    fn event(&mut self, event: Event, shift_ns: u64) -> io::Result<()> {
        match (&mut self.parts[..], event) {
            ([whole], _) => whole.event(event),
            // What is allocated in one part is still so in the next.
            (parts, Event::Memory(_)) => parts.iter_mut().try_for_each(|part| part.event(event)),
            (parts, _) => {
                let ns = Extent::from(event).start_ns.saturating_add(shift_ns);
                let part = self.cuts.partition_point(|&cut| cut <= ns);
                if part > self.reached {
                    self.reached = part;
                    parts[..part].iter_mut().try_for_each(|earlier| earlier.rest())?;
                }
                parts[part].event(event)
            }
        }
    }
}

/// One reading of the capture. Work and calls lie in different blocks, so a pass takes only one.
#[derive(Default)]
struct Pass<'a> {
    is_work: bool,
    /// It counts and reports progress for all passes of its kind.
    is_first: bool,
    routes: Vec<Route<'a>>,
    observer: Option<&'a mut dyn Sink>,
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub capture: &'a Capture,
    pub filter: &'a Filter,
    /// `None` if there are no exporters.
    pub source: Option<&'a Source<'a>>,
    pub stop: Option<&'a AtomicBool>,
    pub progress: Option<&'a (dyn Fn(u64) + Sync)>,
}

impl Reading<'_> {
    /// Returns its share of the counts.
    fn run(self, mut pass: Pass) -> io::Result<Counts> {
        let Self { capture, filter, source, stop, .. } = self;
        let (is_work, is_first) = (pass.is_work, pass.is_first);
        let is_wanted = !pass.routes.is_empty() || pass.observer.is_some() || filter.is_active;
        let (mut selected, mut seen) = (Counts::default(), 0);
        let shift_ns = source.map_or(0, |source| source.seat.shift_ns);
        let progress = self.progress.filter(|_| is_first);
        let visit = |event: Event| {
            if stop.is_some_and(|stop| stop.load(Relaxed)) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            seen += 1;
            if let (0, Some(progress)) = (seen % RECORDS_PER_REPORT, progress) {
                progress(RECORDS_PER_REPORT);
            }
            if filter.is_active {
                if !filter.admits(event) {
                    return Ok(());
                }
                count(event, &mut selected);
            }
            pass.observer.iter_mut().try_for_each(|observer| observer.event(event))?;
            let mut send =
                |event: Event| pass.routes.iter_mut().try_for_each(|it| it.event(event, shift_ns));
            match (event, source) {
                (Event::Dispatch(it), Some(source)) if let Some(kernel) = source.renamed(it) => {
                    send(Event::Dispatch(&Dispatch { kernel, ..it.clone() }))
                }
                _ => send(event),
            }
        };
        let work = Select { calls: false, markers: false, ..Select::ALL };
        let all = match (is_work, is_wanted) {
            (true, _) => capture.read(if is_wanted { work } else { Select::default() }, visit)?,
            (false, true) => capture.read_calls(visit).map(|()| Counts::default())?,
            (false, false) => Counts::default(),
        };
        let work = |counts: &Counts| counts.kernels + counts.copies + counts.unfinished;
        let Counts { kernels, copies, calls, unfinished, inverted, .. } = selected;
        let filtered = all.filtered.saturating_add(work(&all) - work(&selected));
        Ok(match (is_first, filter.is_active) {
            (false, _) => Counts::default(),
            (true, false) => all,
            (true, true) => {
                Counts { kernels, copies, calls, unfinished, inverted, filtered, ..all }
            }
        })
    }

    /// `observer` gets the work too.
    pub fn feed(
        self,
        outlets: &mut [Outlet],
        observer: Option<&mut dyn Sink>,
    ) -> io::Result<Counts> {
        let cores = match self.capture.record_count() {
            ..RECORDS_WORTH_THREADS => 1,
            _ => thread::available_parallelism().map_or(1, usize::from),
        };
        // Each group decodes the records anew, which costs much less than formatting them.
        let groups = outlets.len().min(cores.div_ceil(2)).max(1);
        let pass = |at| Pass { is_work: at % 2 == 0, is_first: at < 2, ..Pass::default() };
        let mut passes = Vec::from_iter((0..2 * groups).map(pass));
        for (Outlet { cuts, parts }, group) in outlets.iter_mut().zip((0..groups).cycle()) {
            let (work, calls) = parts.iter_mut().map(|part| part.sinks()).unzip();
            passes[2 * group].routes.push(Route { cuts, parts: work, reached: 0 });
            passes[2 * group + 1].routes.push(Route { cuts, parts: calls, reached: 0 });
        }
        passes[0].observer = observer.map(|observer| observer as &mut dyn Sink);
        let helpers = cores.min(passes.len()) - 1;
        let passes = Mutex::new(passes.into_iter());
        let run_passes = || {
            let mut counts = Counts::default();
            while let Some(pass) = { passes.lock().next() } {
                counts.merge(&self.run(pass)?);
            }
            io::Result::Ok(counts)
        };
        thread::scope(|scope| {
            // The passes of a thread that cannot start are left to the others.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, run_passes).ok();
            let helpers: Vec<_> = with_signals_blocked(|| (0..helpers).map_while(spawn).collect());
            let mut counts = run_passes()?;
            for helper in helpers {
                counts.merge(&helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
            }
            Ok(counts)
        })
    }
}

/// As the reader counts all events.
fn count(event: Event, counts: &mut Counts) {
    let (timed, outcome) = match event {
        Event::Dispatch(it) => (&mut counts.kernels, it.outcome),
        Event::Copy(it) => (&mut counts.copies, it.outcome),
        Event::Call(it) => return counts.calls += u64::from(it.end_ns.is_some()),
        _ => return,
    };
    match outcome {
        Outcome::Timed(span) => {
            *timed += 1;
            counts.inverted += u64::from(span.is_inverted());
        }
        _ => counts.unfinished += 1,
    }
}
