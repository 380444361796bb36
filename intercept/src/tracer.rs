//! The state of one traced process. It outlives the runtime, which can be started many times.

use crate::agents::Agents;
use crate::calls::Care;
use crate::code_objects::CodeObjects;
use crate::copies::Frees;
use crate::failure::say;
use crate::faults::{self, Faults};
use crate::gate::Schedule;
use crate::hip::Hip;
use crate::markers::{Markers, early};
use crate::opening::Opening;
use crate::queues::Queues;
use crate::stack::Modules;
use crate::writer::WriterThread;
use crate::{copies, exit, gate, hook, libraries, scratch};
use hsatrace_capture::catalog::Process;
use hsatrace_capture::clock::boot_ns;
use hsatrace_capture::{Buffers, Definition};
use hsatrace_collector::{Collector, host_clock};
use hsatrace_config::job::LAUNCHER_VARIABLE;
use hsatrace_config::{Job, Settings};
use hsatrace_hsa::runtime::RUNTIME;
use hsatrace_hsa::tables::Tables;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::time::SystemTime;

static TRACER: AtomicPtr<Tracer> = AtomicPtr::new(std::ptr::null_mut());

/// `None` in a forked child, where hooks only forward.
#[inline(always)]
pub fn tracer() -> Option<&'static Tracer> {
    // SAFETY: it is null or points to a leaked tracer.
    unsafe { TRACER.load(Acquire).as_ref() }
}

/// For a forked child, which has neither the parent's threads nor its buffers, and for an exit that
/// cannot take our locks.
pub fn abandon() {
    TRACER.store(std::ptr::null_mut(), Release);
}

pub struct Tracer {
    pub settings: Settings,
    pub has_launcher: bool,
    /// The runtime was told to let the destination, not the source, carry out a copy.
    pub reverses_copies: bool,
    pub buffers: &'static Buffers,
    pub collector: &'static Collector,
    pub schedule: Schedule,
    pub writer: WriterThread,
    pub agents: Agents,
    pub queues: Queues,
    pub code_objects: CodeObjects,
    pub frees: Frees,
    pub faults: Faults,
    pub care: Care,
    pub modules: Modules,
    pub hip: Hip,
    pub markers: Markers,
    notes: Mutex<BTreeSet<String>>,
    is_attached: AtomicBool,
}

impl Tracer {
    /// `None`, after a line that says why, if this process is not to be traced or cannot be.
    pub fn start() -> Option<&'static Self> {
        let (settings, errors) = Settings::from_env();
        errors.iter().for_each(|error| say(error.to_string()));
        let job = Job::from_env();
        if !settings.records_rank(job.rank) {
            return None;
        }
        let started = Self::open(settings, job);
        started.map_err(|cause| say(format!("{cause}; nothing is traced"))).ok()
    }

    fn open(settings: Settings, job: Job) -> Result<&'static Self, String> {
        let launcher = std::env::var(LAUNCHER_VARIABLE).ok().filter(|id| !id.is_empty());
        let process = describe_process(&settings, job.clone(), launcher.clone());
        let faults = Faults::new(process.clone());
        let (opening, buffers) = Opening::begin(settings.clone(), job, process)?;
        host_clock::choose();
        let tracer: &'static Self = Box::leak(Box::new(Self {
            has_launcher: launcher.is_some(),
            reverses_copies: std::env::var_os("HSA_REV_COPY_DIR").is_some_and(|value| value == "1"),
            buffers,
            collector: Collector::new(buffers),
            schedule: Schedule::new(&settings, buffers),
            writer: WriterThread::default(),
            agents: Agents::default(),
            queues: Queues::default(),
            code_objects: CodeObjects::default(),
            frees: Frees::default(),
            faults,
            care: Care::new(&settings),
            modules: Modules::default(),
            hip: Hip::new(&settings),
            markers: Markers::new(buffers),
            notes: Mutex::default(),
            is_attached: AtomicBool::new(false),
            settings,
        }));
        tracer.collector.host_clock.sample();
        let threads = tracer
            .schedule
            .start(&tracer.settings)
            .and_then(|()| tracer.writer.start(tracer, opening));
        threads.map_err(|cause| format!("cannot start a thread: {cause}"))?;
        if !tracer.settings.range_include.is_empty() {
            tracer.note("recording was limited to the ranges that match range_include");
        }
        early::replay(tracer, || TRACER.store(std::ptr::from_ref(tracer).cast_mut(), Release));
        exit::register();
        Ok(tracer)
    }

    pub fn attach(&'static self, tables: &Tables) {
        // `HSA_TOOLS_LIB` can name us twice.
        if self.is_attached.swap(true, Relaxed) {
            return;
        }
        RUNTIME.save(tables);
        if let Err(cause) = self.collector.start() {
            gate::close_for_good();
            return say(format!("cannot start a thread: {cause}; nothing is traced"));
        }
        self.agents.discover(self);
        self.code_objects.find_loader();
        self.queues.choose_front_end(self.settings.queues);
        copies::enable_timing(&self.settings);
        self.collector.host_clock.establish();
        faults::listen();
        hook::install(tables, &self.settings);
        if self.settings.trace.memory {
            scratch::install(tables);
        }
        libraries::look_around(self);
    }

    /// Adds a sentence to every summary, once. Reports then take it that calls may be missing.
    #[cold]
    pub fn note(&self, note: impl Into<String>) {
        self.define_once(note.into(), Definition::Note);
    }

    /// A note that leaves the HSA calls whole.
    #[cold]
    pub fn aside(&self, note: impl Into<String>) {
        self.define_once(note.into(), Definition::Aside);
    }

    fn define_once(&self, note: String, kind: fn(String) -> Definition) {
        if self.notes.lock().insert(note.clone()) {
            self.buffers.define(&kind(note));
        }
    }

    pub fn is_attached(&self) -> bool {
        self.is_attached.load(Relaxed)
    }

    /// The runtime is about to free all its queues, signals and agents.
    pub fn detach(&'static self) {
        if self.is_attached.swap(false, Relaxed) {
            self.queues.retire_all(self);
            self.collector.shut_down();
            self.code_objects.unload_all(self.buffers);
            self.frees.note();
            self.faults.ledger.clear();
            self.hip.completions.forget();
            self.agents.forget();
        }
    }

    /// Brings the capture up to date with all that has finished.
    pub fn catch_up(&self) {
        self.collector.drain();
        self.queues.audit(self);
        libraries::check_callbacks(self);
        self.agents.sample_clocks();
        self.collector.host_clock.sample();
    }
}

fn describe_process(settings: &Settings, job: Job, launcher: Option<String>) -> Process {
    let mut stored = settings.stored();
    stored.extend(launcher.map(|id| ("launcher".into(), id)));
    let now_ns = boot_ns();
    let start_ns = early::first_ns().unwrap_or(now_ns);
    let unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    Process {
        run: job.run,
        host: job.host,
        pid: job.pid,
        parent_pid: std::os::unix::process::parent_id(),
        rank: job.rank,
        command: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        start_ns,
        start_unix_ns: unix_ns.saturating_sub(now_ns.saturating_sub(start_ns)),
        tracer_version: env!("CARGO_PKG_VERSION").into(),
        has_hip: crate::stack::is_loaded("libamdhip64"),
        settings: stored,
    }
}
