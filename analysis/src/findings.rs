//! The rules that turn figures into advice.

use crate::coverage::Coverage;
use crate::distribution::share;
use crate::host::Host;
use crate::host::roles::Object;
use crate::idle::Paused;
use crate::model::{Class, Finding, FindingKind as Kind, Report, Route};
use crate::scope::Scope;
use crate::view::units::{brief, bytes, percent, time};
use crate::work::sweep::Sweep;
use crate::work::{Devices, SIZE_CLASSES};
use hsatrace_capture::event::Outcome;
use hsatrace_hsa::api::{self, FunctionId};
use hsatrace_output::summary::counted;
use hsatrace_output::{calls::function_name, spelling};

/// A waste must take this much of the time in which the GPUs were in use, and this long.
const LEAST_SHARE: f64 = 0.05;
const LEAST_NS: u64 = 1_000_000;
/// It must also be a habit.
const LEAST_REPEATS: u64 = 32;
const LEAST_SMALL_COPIES: u64 = 100;
const SMALL_COPY_BYTES: u64 = SIZE_CLASSES[2];

fn matters(at_stake_ns: u64, span_ns: u64) -> bool {
    at_stake_ns >= LEAST_NS && share(at_stake_ns, span_ns) >= LEAST_SHARE
}

fn finding(kind: Kind, title: String, at_stake_ns: u64, count: u64, evidence: String) -> Finding {
    let remedy = match kind {
        Kind::LaunchBound => {
            "Replay the launches as a HIP graph, fuse small kernels, or give each more work."
        }
        Kind::NeedlessSync => {
            "Wait only where the host needs a result. A stream already runs its work in order, and \
             hipStreamWaitEvent or a barrier packet orders two."
        }
        Kind::SmallCopies => {
            "Pack the data into one buffer and copy it once, or keep it on the GPU."
        }
        Kind::Spills => {
            "Lower its register use, allow it more with __launch_bounds__, or move indexed local \
             arrays to LDS. -Rpass-analysis=kernel-resource-usage tells spills from arrays."
        }
        Kind::AllocationInLoop => {
            "Allocate once before the loop, or use a pool such as hipMallocAsync."
        }
        Kind::LateRank => {
            "Compare its kernels and idle time with the others', then balance the work or check its node."
        }
        Kind::FailedCalls => {
            "Check each result. The backtrace setting records where a function is called from."
        }
        Kind::Leaks => "Destroy or free each before hsa_shut_down.",
    };
    Finding { kind, title, at_stake_ns, count, evidence, remedy, processes: Vec::new() }
}

/// All that is known of one process.
pub struct Facts<'a> {
    pub scope: &'a Scope<'a>,
    pub host: &'a Host,
    pub devices: &'a Devices,
    pub coverage: &'a Coverage,
    /// Summed over its GPUs.
    pub span_ns: u64,
}

impl Facts<'_> {
    /// Launch-bound stretches and needless synchronisation.
    pub fn of_gpu(&self, sweep: &Sweep, paused: &Paused) -> Vec<Finding> {
        let mut found = Vec::new();
        if !self.coverage.has_all_work || !self.coverage.has_all_pauses {
            return found;
        }
        let span_ns = sweep.span_ns();
        // Work without times may have run from its submission on.
        let unsure_ns =
            self.devices.untimed.since_ns.map_or(0, |ns| sweep.busy.end_ns.saturating_sub(ns));
        let (all, worst) = (sweep.slow_bursts, sweep.worst_burst);
        let idle_ns = (all.idle_ns as f64 * (1.0 - paused.share_of_bursts)) as u64;
        let idle_ns = idle_ns.saturating_sub(unsure_ns);
        if all.launches >= LEAST_REPEATS
            && paused.share_of_bursts < 0.5
            && matters(idle_ns, span_ns)
        {
            let evidence = format!(
                "For {} kernels the host took {} a launch and the GPU {} a kernel. The worst stretch \
                 has {} launches, from {}.",
                all.launches,
                time(sweep.slow_host_ns / all.launches),
                time(all.gpu_ns / all.launches),
                worst.launches,
                time(self.scope.place(worst.host.start_ns)),
            );
            let title = "The host launches kernels more slowly than the GPU runs them".into();
            found.push(finding(Kind::LaunchBound, title, idle_ns, all.launches, evidence));
        }
        let (waits, idle_ns) =
            (self.host.habits.needless_waits, paused.needless_ns.saturating_sub(unsure_ns));
        if waits >= LEAST_REPEATS
            && self.coverage.has_reasons_for_waits
            && matters(idle_ns, span_ns)
        {
            let evidence = format!(
                "{waits} times a thread waited, as in {}, and then launched at once with no copy \
                 between. The GPU stood idle for {} of its time.",
                function_name(self.host.habits.wait),
                percent(share(idle_ns, span_ns)),
            );
            let title = "The host waits for the GPU between launches".into();
            found.push(finding(Kind::NeedlessSync, title, idle_ns, waits, evidence));
        }
        found
    }

    pub fn of_process(&self) -> impl Iterator<Item = Finding> {
        let single = [self.small_copies(), self.allocation(), self.failures(), self.leaks()];
        single.into_iter().flatten().chain(self.spills())
    }

    /// If work is missing, so may be most of the time that a share is taken of.
    fn matters(&self, at_stake_ns: u64) -> bool {
        let whole_ns = match self.coverage.has_all_work {
            true => self.span_ns,
            false => self.span_ns.max(self.host.span.duration_ns()),
        };
        matters(at_stake_ns, whole_ns)
    }

    fn small_copies(&self) -> Option<Finding> {
        let [mut count, mut ns, mut size] = [0_u64; 3];
        for (key, (times, bytes)) in &self.devices.copies {
            if key.from_bytes < SMALL_COPY_BYTES && key.direction != Route::Fill {
                count += times.calls();
                (ns, size) = (ns.saturating_add(times.total_ns()), size + bytes);
            }
        }
        (count >= LEAST_SMALL_COPIES && self.matters(ns)).then(|| {
            let evidence = format!(
                "{count} copies of under {} moved {} in all, and took {} each.",
                bytes(SMALL_COPY_BYTES),
                bytes(size),
                time(ns / count)
            );
            finding(Kind::SmallCopies, "Many small copies".into(), ns, count, evidence)
        })
    }

    fn spills(&self) -> impl Iterator<Item = Finding> {
        let spilling = self.devices.kernels.iter().filter(|(key, (times, resources))| {
            key.class == Class::Compute
                && resources.scratch_bytes > 0
                && self.matters(times.total_ns())
        });
        spilling.map(|(key, (times, resources))| {
            let evidence = format!(
                "Each work-item keeps {} in scratch memory, which means spilled registers or a stack. \
                 It has {} vector registers. All of its time is counted as at stake.",
                bytes(resources.scratch_bytes.into()),
                resources.vgprs.saturating_add(resources.accum_vgprs),
            );
            let title = format!("{} uses scratch memory", brief(&key.name));
            finding(Kind::Spills, title, times.total_ns(), times.calls(), evidence)
        })
    }

    fn allocation(&self) -> Option<Finding> {
        let habits = &self.host.habits;
        let (count, ns) = (habits.reallocations, habits.reallocation_ns);
        (count >= LEAST_REPEATS && self.matters(ns)).then(|| {
            let evidence = format!(
                "{count} times a thread launched, freed and allocated again, as with {}. Those calls \
                 took {} a round.",
                function_name(habits.allocator),
                time(ns / count)
            );
            finding(Kind::AllocationInLoop, "Memory is allocated in a loop".into(), ns, count, evidence)
        })
    }

    fn failures(&self) -> Option<Finding> {
        let calls = self.host.failures.iter().map(|(&(id, result), &(count, ns))| {
            let mut status = Vec::new();
            api::function(FunctionId(id))
                .inspect(|function| function.format_result(result, &mut status));
            (
                count,
                ns,
                format!("{} returned {}", function_name(id), String::from_utf8_lossy(&status)),
            )
        });
        // A refused copy is among the calls already.
        let work = self.devices.untimed.failed.iter().filter(|(error, _)| **error < 0).map(
            |(&error, &count)| {
                (count, 0, format!("work ended with {}", spelling::error(Outcome::Failed(error))))
            },
        );
        let mut all = Vec::from_iter(calls.chain(work));
        all.sort_by_key(|failure| std::cmp::Reverse(failure.0));
        let (count, ns) =
            all.iter().fold((0, 0), |sum, it| (sum.0 + it.0, it.1.saturating_add(sum.1)));
        let told = all
            .iter()
            .take(5)
            .map(|(count, _, what)| format!("{what} ({})", counted(*count, "time", "times")));
        let evidence = format!("{}.", Vec::from_iter(told).join("; "));
        (count > 0).then(|| finding(Kind::FailedCalls, "Calls failed".into(), ns, count, evidence))
    }

    fn leaks(&self) -> Option<Finding> {
        // After its last call, HIP takes itself down with calls that look like the program's.
        let leaks = self.host.objects.leaks(self.host.last_hip_call_ns.unwrap_or(u64::MAX));
        let told = leaks.iter().map(|(object, leak)| match object {
            Object::Allocation => match (leak.count, bytes(leak.bytes)) {
                (1, size) => format!("1 allocation of {size}"),
                (count, size) => format!("{count} allocations of {size} in all"),
            },
            Object::Queue => counted(leak.count, "queue", "queues"),
            Object::Signal => counted(leak.count, "signal", "signals"),
        });
        let evidence =
            format!("Alive at the last hsa_shut_down: {}.", Vec::from_iter(told).join(", "));
        let count = leaks.values().map(|leak| leak.count).sum();
        (count > 0 && self.coverage.has_all_destruction)
            .then(|| finding(Kind::Leaks, "HSA objects were leaked".into(), 0, count, evidence))
    }
}

/// Chance alone spreads the blame, so one rank must have most of it.
pub fn late_rank(report: &Report) -> Option<Finding> {
    let rank = report.ranks.iter().max_by_key(|rank| rank.caused_ns)?;
    let all_ns = report.ranks.iter().fold(0, |sum, rank| rank.caused_ns.saturating_add(sum));
    let gpu = &report.gpus[rank.gpu];
    let is_to_blame = share(rank.caused_ns, all_ns) >= 0.75 && rank.late >= 3;
    (is_to_blame && matters(rank.caused_ns, gpu.span_ns)).then(|| {
        let place =
            rank.late_in.as_ref().map_or(String::new(), |it| format!(", mostly in {}", brief(it)));
        let evidence = format!(
            "It came last to {} of {} collectives{place}. It computed for {} and was idle for {}.",
            rank.late,
            rank.collectives,
            time(gpu.compute_ns),
            time(gpu.idle_ns),
        );
        let title = format!("The others wait for {}", report.gpu_label(gpu));
        Finding {
            processes: vec![gpu.process],
            ..finding(Kind::LateRank, title, rank.caused_ns, rank.late, evidence)
        }
    })
}

/// Ranks them by the time at stake, and tells each once, by the process where it is worst.
pub fn ranked(mut all: Vec<Finding>) -> Vec<Finding> {
    all.sort_by_key(|finding| (std::cmp::Reverse(finding.at_stake_ns), finding.kind));
    let mut told = Vec::<Finding>::new();
    for finding in all {
        match told.iter_mut().find(|other| other.title == finding.title) {
            Some(other) if other.processes.contains(&finding.processes[0]) => {}
            Some(other) => other.processes.extend(finding.processes),
            None => told.push(finding),
        }
    }
    told
}
