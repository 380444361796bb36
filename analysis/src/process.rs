//! The analysis of one capture.

use crate::coverage::Coverage;
use crate::findings::Facts;
use crate::host::{self, Host, OTHER_RANGES};
use crate::idle::Explainer;
use crate::model::{Class, Finding, Gpu, Report};
use crate::names::Names;
use crate::ranks::{Collective, Participant};
use crate::totals::{Absorb, Totals};
use crate::work::{self, Devices};
use crate::{Error, Options, steps};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::{AgentId, Catalog, NameId};
use hsatrace_capture::event::Counts;
use hsatrace_config::Settings;
use hsatrace_output::{names::with_deep_stack, summary};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{io, panic, thread};

/// What to read, and how.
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
    fn read(&self) -> io::Result<(Host, Devices)> {
        let (host, devices) =
            side_by_side(|| host::read(self), || with_deep_stack(|| work::read(self)))?;
        Ok((host?, devices))
    }
}

/// Runs `other` on a thread of its own.
pub fn side_by_side<A: Send, B>(
    other: impl FnOnce() -> A + Send,
    here: impl FnOnce() -> io::Result<B>,
) -> io::Result<(A, B)> {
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

/// A report while its processes are being added.
#[derive(Default)]
pub struct Draft {
    pub report: Report,
    pub totals: Totals,
    pub participants: Vec<Participant>,
    /// Whether any process may have had collectives that its capture lacks.
    pub lacks_work: bool,
    pub slice_names: Names,
}

fn span_ns(devices: &Devices) -> u64 {
    devices.gpus.values().fold(0, |sum, gpu| gpu.sweep.span_ns().saturating_add(sum))
}

impl Draft {
    /// The process itself must be the last of the report's.
    pub fn add(&mut self, mut scope: Scope) -> Result<(), Error> {
        let (path, warmup) = (scope.capture.path(), scope.options.warmup);
        let read = |scope: &Scope| scope.read().map_err(|cause| Error::Read(path.into(), cause));
        let (mut host, mut devices) = read(&scope)?;
        let steps = steps::find(&host.steps, &devices.steps, span_ns(&devices));
        let step_count = steps.as_ref().map_or(0, |steps| steps.each.len());
        if let Some(steps) = steps.as_ref().filter(|_| warmup > 0) {
            let first = steps.each.get(warmup).ok_or(Error::AllWarmup(warmup, step_count))?;
            scope.from_ns = first.start_ns;
            drop((host, devices));
            (host, devices) = read(&scope)?;
        }
        let process = self.report.processes.len() - 1;
        self.report.steps.extend(steps.map(|it| it.summary(process, warmup, |ns| scope.place(ns))));
        if step_count == steps::MOST_STEPS {
            self.note(format!("only the first {step_count} steps are timed"));
        }

        let coverage = Coverage::of(&scope, &host, &devices);
        self.add_gpus_and_findings(&Facts {
            scope: &scope,
            host: &host,
            devices: &devices,
            coverage: &coverage,
            span_ns: span_ns(&devices),
        });
        self.add_caveats(scope.capture, &devices, &coverage);

        let mut ranges = host.take_ranges();
        for (&id, &ns) in &devices.ranges {
            let name = scope.capture.catalog().name(id);
            let name = if ranges.contains_key(name) { name } else { OTHER_RANGES };
            ranges.get_mut(name).into_iter().for_each(|(_, gpu_ns)| gpu_ns.absorb(ns));
        }
        let Devices { kernels, copies, .. } = devices;
        self.totals.absorb(Totals { kernels, copies, calls: host.take_calls(), ranges });
        Ok(())
    }

    pub fn note(&mut self, note: String) {
        if !self.report.notes.contains(&note) {
            self.report.notes.push(note);
        }
    }

    fn add_caveats(&mut self, capture: &Capture, devices: &Devices, coverage: &Coverage) {
        let counts = &devices.counts;
        self.report.counts.merge(counts);
        summary::notes(capture.catalog(), counts).into_iter().for_each(|note| self.note(note));
        self.report.errors.extend(damage(capture, counts));
        if devices.unordered > 0 {
            let count = devices.unordered;
            self.note(format!(
                "{count} kernels and copies came too far out of order to count as busy time"
            ));
        }
        self.lacks_work |= !coverage.has_all_work;
        let caveat = if !coverage.has_all_work {
            "work is missing from the trace, so idle time is an upper bound and has no known cause"
        } else if devices.untimed.since_ns.is_some() {
            "some work has no times, so it may have run in what counts as idle time"
        } else if !coverage.has_all_pauses {
            "calls are missing from the trace, so some findings were not looked for"
        } else {
            return;
        };
        self.note(caveat.into());
    }

    fn add_gpus_and_findings(&mut self, facts: &Facts) {
        let &Facts { scope, host, devices, coverage, .. } = facts;
        let (explainer, process) =
            (Explainer::new(scope, host, devices), self.report.processes.len() - 1);
        let mut findings = Vec::from_iter(facts.of_process());
        for (&id, gpu) in &devices.gpus {
            let (sweep, agent) = (&gpu.sweep, &scope.capture.catalog().agents[&id]);
            findings.extend(facts.of_gpu(sweep, &explainer.paused(sweep)));
            self.add_collectives(scope, devices, gpu);
            self.add_slices(scope, devices, id);
            let [compute_ns, communication_ns, copy_ns] = sweep.by_class.map(|it| it.total_ns);
            self.report.gpus.push(Gpu {
                process,
                index: agent.index,
                name: agent.name.clone(),
                start_ns: scope.place(sweep.start_ns),
                span_ns: sweep.span_ns(),
                busy_ns: sweep.busy.total_ns,
                compute_ns,
                communication_ns,
                copy_ns,
                exposed_communication_ns: sweep.kernels.total_ns - compute_ns,
                exposed_copy_ns: sweep.busy.total_ns - sweep.kernels.total_ns,
                idle_ns: sweep.span_ns() - sweep.busy.total_ns,
                idle: explainer.explain(sweep, coverage.has_all_work),
                launch_latency: sweep.launch_latency.statistics(),
            });
        }
        let of_this = |finding| Finding { processes: vec![process], ..finding };
        self.report.findings.extend(findings.into_iter().map(of_this));
    }

    fn add_collectives(&mut self, scope: &Scope, devices: &Devices, gpu: &work::Gpu) {
        let mut ranges = BTreeMap::<NameId, Arc<str>>::new();
        let collective = |(work, before): &work::Collective| Collective {
            kernel: devices.names.text(work.name).clone(),
            duration_ns: work.span.duration_ns(),
            place: match work.range {
                NameId(0) => before.map(|name| devices.names.text(name).clone()),
                id => Some(
                    ranges
                        .entry(id)
                        .or_insert_with(|| {
                            String::from_iter(steps::without_numbers(
                                scope.capture.catalog().name(id),
                            ))
                            .into()
                        })
                        .clone(),
                ),
            },
        };
        if gpu.all_collectives > 0 {
            self.participants.push(Participant {
                gpu: self.report.gpus.len(),
                count: gpu.all_collectives,
                collectives: gpu.collectives.iter().map(collective).collect(),
            });
        }
    }

    fn add_slices(&mut self, scope: &Scope, devices: &Devices, gpu: AgentId) {
        let mut lanes = BTreeMap::<Class, Vec<_>>::new();
        for (span, work) in devices.slices.kept.iter().filter(|(_, work)| work.agent == gpu) {
            let name = self.slice_names.number(devices.names.text(work.name)).into();
            lanes.entry(work.class).or_default().push([
                scope.place(span.start_ns),
                span.duration_ns(),
                name,
            ]);
        }
        let timeline = &mut self.report.timeline;
        timeline.resolution_ns = timeline.resolution_ns.max(devices.slices.grid.spacing_ns());
        timeline.gpus.push(lanes);
    }
}
