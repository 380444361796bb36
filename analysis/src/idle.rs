//! Joins a GPU's idle gaps with what the host was doing meanwhile.

use crate::host::Host;
use crate::host::habits::Pause;
use crate::model::{self, Cause, Idle, LateCall};
use crate::sampler::{Grid, Sampler, overlap};
use crate::scope::Scope;
use crate::work::Devices;
use crate::work::sweep::{Gap, Sweep};
use hsatrace_capture::event::Span;
use hsatrace_output::{calls::function_name, spelling};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Each thread's outermost intervals, in order.
struct ByThread<T> {
    grid: Grid,
    all: Vec<(u32, Span, T)>,
}

impl<T> ByThread<T> {
    fn new<S>(sample: &Sampler<S>, split: impl Fn(&S) -> (u32, T)) -> Self {
        let entry = |(span, item): &(Span, S)| {
            let (thread, item) = split(item);
            (thread, *span, item)
        };
        let mut all = Vec::from_iter(sample.kept.iter().map(entry));
        all.sort_by_key(|(thread, span, _)| (*thread, span.start_ns, Reverse(span.end_ns)));
        all.dedup_by(|inner, outer| inner.0 == outer.0 && inner.1.end_ns <= outer.1.end_ns);
        Self { grid: sample.grid, all }
    }

    /// With the part of each that lies in `span`.
    fn within(&self, thread: u32, span: Span) -> impl Iterator<Item = (Span, &T)> {
        let first = self.all.partition_point(|it| (it.0, it.1.end_ns) <= (thread, span.start_ns));
        let rest = self.all[first..].iter();
        let inside = rest.take_while(move |it| it.0 == thread && it.1.start_ns < span.end_ns);
        inside.map(move |(_, other, item)| (overlap(span, *other), item))
    }
}

pub struct Explainer<'a> {
    scope: &'a Scope<'a>,
    host: &'a Host,
    devices: &'a Devices,
    calls: ByThread<u16>,
    pauses: ByThread<bool>,
}

/// The idle time that pauses of the host explain.
#[derive(Default)]
pub struct Paused {
    pub needless_ns: u64,
    /// Their part of the gaps within bursts of launches.
    pub share_of_bursts: f64,
}

impl<'a> Explainer<'a> {
    pub fn new(scope: &'a Scope<'a>, host: &'a Host, devices: &'a Devices) -> Self {
        let calls = ByThread::new(&host.sample, |&call| call);
        let pauses = ByThread::new(&host.habits.pauses, |it: &Pause| (it.thread, it.is_needless));
        Self { scope, host, devices, calls, pauses }
    }

    /// If work is missing, it may have filled any gap, and none has a known cause.
    pub fn explain(&self, sweep: &Sweep, has_all_work: bool) -> Idle {
        let longest = sweep.longest.iter().map(|gap| self.describe(gap, has_all_work)).collect();
        let (gaps, [host_late_ns, launch_ns, barrier_ns, unknown_ns]) = (sweep.gaps, sweep.idle_ns);
        if !has_all_work {
            return Idle {
                gaps,
                unknown_ns: sweep.idle_ns.iter().sum(),
                longest,
                ..Idle::default()
            };
        }
        let grid = sweep.late.grid.max(self.calls.grid);
        let (mut by_call, mut sampled_ns) = (BTreeMap::new(), 0);
        for (late, gap) in &sweep.late.kept {
            let mut outside_ns = grid.measure(*late);
            sampled_ns += outside_ns;
            for (part, &function) in self.calls.within(gap.next.thread, *late) {
                let ns = grid.measure(part).min(outside_ns);
                *by_call.entry(Some(function)).or_default() += ns;
                outside_ns -= ns;
            }
            *by_call.entry(None).or_default() += outside_ns;
        }
        by_call.retain(|_, ns| *ns > 0);
        let late_call = |(function, ns): (Option<u16>, u64)| LateCall {
            name: function.map(|id| function_name(id).into()),
            total_ns: (u128::from(ns) * u128::from(host_late_ns) / u128::from(sampled_ns)) as u64,
        };
        let mut host_calls = Vec::from_iter(by_call.into_iter().map(late_call));
        host_calls.sort_by_key(|call| Reverse(call.total_ns));
        let approximate = grid != Grid::default();
        Idle {
            gaps,
            host_late_ns,
            launch_ns,
            barrier_ns,
            unknown_ns,
            host_calls,
            approximate,
            longest,
        }
    }

    pub fn paused(&self, sweep: &Sweep) -> Paused {
        let grid = sweep.late.grid.max(self.pauses.grid);
        let [mut needless_ns, mut in_bursts_ns, mut paused_in_bursts_ns] = [0.0; 3];
        for (late, gap) in sweep.late.kept.iter().filter(|(_, gap)| gap.rest().0 == Cause::Launch) {
            // A pause also costs the latency of the launch that ends it.
            let stretch = gap.span().duration_ns() as f64 / late.duration_ns() as f64;
            let in_burst = f64::from(gap.is_in_burst);
            in_bursts_ns += in_burst * stretch * grid.measure(*late) as f64;
            for (part, &is_needless) in self.pauses.within(gap.next.thread, *late) {
                let ns = stretch * grid.measure(part) as f64;
                needless_ns += f64::from(is_needless) * ns;
                paused_in_bursts_ns += in_burst * ns;
            }
        }
        Paused {
            needless_ns: (needless_ns as u64).min(sweep.idle_ns.iter().sum()),
            share_of_bursts: paused_in_bursts_ns / f64::max(in_bursts_ns, 1.0),
        }
    }

    fn describe(&self, gap: &Gap, has_all_work: bool) -> model::Gap {
        let (span, (rest, rest_ns)) = (gap.span(), gap.rest());
        let may_be_filled = self.devices.untimed.since_ns.is_some_and(|ns| ns < span.end_ns);
        let cause = match gap.late().duration_ns() {
            _ if !has_all_work || may_be_filled => Cause::Unknown,
            late_ns if late_ns >= rest_ns => Cause::HostLate,
            _ => rest,
        };
        let part = if cause == Cause::HostLate {
            gap.late()
        } else {
            Span { start_ns: gap.late().end_ns, ..span }
        };
        let mut by_call = BTreeMap::<_, u64>::new();
        for (inside, &function) in self.calls.within(gap.next.thread, part) {
            *by_call.entry(function).or_default() += self.calls.grid.measure(inside);
        }
        let call = by_call.into_iter().max_by_key(|&(_, ns)| ns).filter(|&(_, ns)| {
            matches!(cause, Cause::HostLate | Cause::Launch) && ns >= part.duration_ns() / 2
        });
        model::Gap {
            start_ns: self.scope.place(span.start_ns),
            duration_ns: span.duration_ns(),
            cause,
            call: call.map(|(function, _)| function_name(function).into()),
            waits_on: (cause == Cause::Barrier).then(|| self.signal(gap.next.waits_on)),
            next: self.devices.names.text(gap.next.name).clone(),
        }
    }

    fn signal(&self, handle: u64) -> String {
        let catalog = self.scope.capture.catalog();
        let queue = self.devices.signal_queues.get(&handle).and_then(|id| catalog.queues.get(id));
        let on_gpu = queue.and_then(|queue| Some((queue.id.0, catalog.agents.get(&queue.agent)?)));
        match (on_gpu, self.host.signal_setters.get(&handle)) {
            (Some((queue, gpu)), _) => {
                format!(
                    "signal {handle:#x}, which queue {queue} of {} completes",
                    spelling::device(gpu)
                )
            }
            (None, Some(&id)) => {
                format!("signal {handle:#x}, which the host sets with {}", function_name(id))
            }
            (None, None) => format!("signal {handle:#x}"),
        }
    }
}
