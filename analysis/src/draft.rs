//! Adds what was read of each capture to a report.

use crate::coverage::Coverage;
use crate::findings::Facts;
use crate::host::OTHER_RANGES;
use crate::idle::Explainer;
use crate::model::{Class, Finding, Gpu, Report};
use crate::names::Names;
use crate::ranks::{Collective, Participant};
use crate::scope::{Scope, damage};
use crate::totals::{Absorb, Totals};
use crate::work::{self, Devices};
use crate::{Error, steps};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::{AgentId, NameId};
use hsatrace_output::summary;
use std::collections::BTreeMap;
use std::sync::Arc;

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
        } else if !coverage.has_all_pauses || !coverage.has_reasons_for_waits {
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
        let kind_of =
            |id| String::from_iter(steps::without_numbers(scope.capture.catalog().name(id)));
        let collective = |(work, before): &work::Collective| Collective {
            kernel: devices.names.text(work.name).clone(),
            duration_ns: work.span.duration_ns(),
            place: match work.range {
                NameId(0) => before.map(|name| devices.names.text(name).clone()),
                id => Some(ranges.entry(id).or_insert_with(|| kind_of(id).into()).clone()),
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
