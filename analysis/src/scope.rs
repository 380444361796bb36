//! What to read of one capture, and how.

use crate::Options;
use crate::host::{self, Host};
use crate::work::{self, Devices};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::Catalog;
use hsatrace_capture::event::Counts;
use hsatrace_config::Settings;
use hsatrace_output::{names::with_deep_stack, summary};
use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::sync::OnceLock;
use std::{io, panic, thread};

pub struct Scope<'a> {
    pub capture: &'a Capture,
    pub options: &'a Options,
    /// Those of the run.
    pub recorded: Settings,
    pub settings: Settings,
    /// What came earlier is left out.
    pub from_ns: u64,
    /// How long after the job's first process this one began.
    pub delay_ns: u64,
    /// How much of its work to keep for drawing.
    pub slices: usize,
}

impl<'a> Scope<'a> {
    pub fn new(capture: &'a Capture, given: &Settings, options: &'a Options) -> Self {
        let recorded = Settings::from_stored(&capture.catalog().process.settings).0;
        let settings = settings_for(capture.catalog(), given);
        Self { capture, options, recorded, settings, from_ns: 0, delay_ns: 0, slices: 0 }
    }

    /// A moment of the process, on the report's time axis.
    pub fn place(&self, ns: u64) -> u64 {
        ns.saturating_add(self.delay_ns).saturating_sub(self.capture.catalog().process.start_ns)
    }

    /// Calls and work lie in separate blocks, so two threads share the reading.
    pub fn read(&self) -> io::Result<(Host, Devices)> {
        let (host, devices) =
            side_by_side(|| host::read(self), || with_deep_stack(|| work::read(self)))?;
        Ok((host?, devices))
    }
}

/// Runs `other` on a thread of its own, and off this thread's core. This one has as much to do as
/// its two helpers together, and with two cores the scheduler would make it share one in turns.
pub fn side_by_side<A: Send, B>(
    other: impl FnOnce() -> A + Send,
    here: impl FnOnce() -> io::Result<B>,
) -> io::Result<(A, B)> {
    static READERS_CORE: OnceLock<usize> = OnceLock::new();
    let core = *READERS_CORE.get_or_init(sched_getcpu);
    let other = move || {
        // If there is no other core, this fails and changes nothing.
        let _ = sched_getaffinity(None).and_then(|mut cores| {
            cores.unset(core);
            sched_setaffinity(None, &cores)
        });
        other()
    };
    thread::scope(|threads| {
        let (other, here) = (thread::Builder::new().spawn_scoped(threads, other)?, here());
        Ok((other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), here?))
    })
}

/// Those of the run, but for what the user has now given.
pub fn settings_for(catalog: &Catalog, given: &Settings) -> Settings {
    let mut settings = Settings::from_stored(&catalog.process.settings).0;
    if !given.is_default("kernel_names") {
        settings.kernel_names = given.kernel_names;
    }
    if !given.is_default("communication_kernels") {
        settings.communication_kernels.clone_from(&given.communication_kernels);
    }
    settings
}

/// Each with the capture's path.
pub fn damage(capture: &Capture, counts: &Counts) -> impl Iterator<Item = String> {
    summary::damage(capture, counts).map(|it| format!("{}: {it}", capture.path().display()))
}
