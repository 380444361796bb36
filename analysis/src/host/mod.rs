//! The reading of a capture's calls and markers.

pub mod habits;
pub mod objects;
pub mod roles;

use crate::distribution::Distribution;
use crate::names::{Names, slot};
use crate::sampler::Sampler;
use crate::scope::Scope;
use crate::steps::StepRanges;
use crate::totals::Table;
use habits::Habits;
use hsatrace_capture::event::{Call, Event, Marker, Span};
use hsatrace_hsa::api::Library;
use objects::Objects;
use roles::{Meaning, Object, Role};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

const SAMPLED_CALLS: usize = 1 << 18;
/// Further names share the row of `OTHER_RANGES`.
const MOST_RANGE_NAMES: usize = 8192;
pub const OTHER_RANGES: &str = "(other ranges)";
const MOST_SIGNALS: usize = 1 << 16;

pub struct Host {
    /// By function id: its meaning, its times and how often it failed.
    functions: Vec<Option<Box<(Meaning, Distribution, u64)>>>,
    range_names: Names,
    ranges: Vec<Distribution>,
    pub steps: StepRanges,
    /// Thread and function.
    pub sample: Sampler<(u32, u16)>,
    pub habits: Habits,
    pub objects: Objects,
    /// The program's own failures by function and result, with their count and time.
    pub failures: BTreeMap<(u16, u64), (u64, u64)>,
    /// The function that last changed each signal.
    pub signal_setters: FxHashMap<u64, u16>,
    pub last_hip_call_ns: Option<u64>,
    /// From the first call to the last.
    pub span: Span,
    threads: Threads,
    doorbells: FxHashSet<u64>,
    from_ns: u64,
    has_hip: bool,
    /// Whether HSA calls within HIP calls can be in the capture.
    has_inner_calls: bool,
}

#[derive(Default)]
struct Thread {
    habits: habits::Thread,
    has_called_hip: bool,
}

/// Calls come in runs from one thread, so the latest is kept out of the map.
#[derive(Default)]
struct Threads {
    latest: (u32, Thread),
    others: FxHashMap<u32, Thread>,
}

impl Threads {
    #[inline]
    fn get(&mut self, id: u32) -> &mut Thread {
        if id != self.latest.0 {
            let next = (id, self.others.remove(&id).unwrap_or_default());
            self.others.extend([std::mem::replace(&mut self.latest, next)]);
        }
        &mut self.latest.1
    }
}

pub fn read(scope: &Scope) -> io::Result<Host> {
    let catalog = scope.capture.catalog();
    let mut host = Host {
        functions: Vec::new(),
        range_names: Names::default(),
        ranges: Vec::new(),
        steps: StepRanges::new(scope.options),
        sample: Sampler::new(SAMPLED_CALLS),
        habits: Habits::new(SAMPLED_CALLS / 2),
        objects: Objects::default(),
        failures: BTreeMap::new(),
        signal_setters: FxHashMap::default(),
        last_hip_call_ns: None,
        span: Span { start_ns: u64::MAX, end_ns: 0 },
        threads: Threads::default(),
        doorbells: catalog.queues.values().map(|queue| queue.doorbell).collect(),
        from_ns: scope.from_ns,
        has_hip: catalog.process.has_hip,
        has_inner_calls: !scope.recorded.hides_hsa_calls_in_hip(),
    };
    host.range_names.number(OTHER_RANGES);
    scope.capture.read_calls(|event| {
        match event {
            Event::Call(call) => host.call(call),
            Event::Marker(marker) => host.marker(marker),
            _ => {}
        }
        Ok(())
    })?;
    Ok(host)
}

impl Host {
    #[inline]
    fn call(&mut self, call: &Call) {
        let Some(end_ns) = call.end_ns else { return };
        let span = Span { start_ns: call.start_ns, end_ns };
        let new = || Box::new((Meaning::of(call.function), Distribution::default(), 0));
        let (meaning, times, failed) =
            &mut **slot(&mut self.functions, call.function.into()).get_or_insert_with(new);
        let thread = self.threads.get(call.thread);
        let (is_hsa, is_failure) =
            (meaning.library == Some(Library::Hsa), meaning.is_failure(call.result));
        if meaning.library == Some(Library::Hip) {
            thread.has_called_hip = true;
            self.last_hip_call_ns = self.last_hip_call_ns.max(Some(end_ns));
        }
        // HIP starts up before its first call is recorded, and has threads of its own.
        let is_programs =
            !is_hsa || !self.has_hip || (thread.has_called_hip && !self.has_inner_calls);
        let subject = call.arguments.first().copied().unwrap_or(0);

        let mut role = meaning.role;
        match role {
            _ if is_failure => role = Role::Other,
            Role::Signal if self.doorbells.contains(&subject) => role = Role::Launch,
            Role::Signal if self.signal_setters.len() < MOST_SIGNALS => {
                self.signal_setters.insert(subject, call.function);
            }
            Role::Create(object) if is_hsa && is_programs => {
                let size = call.arguments.get(1).filter(|_| object == Object::Allocation);
                if let Some(handle) = meaning.function.and_then(|it| it.output(call.arguments)) {
                    self.objects.create(object, handle, end_ns, size.copied().unwrap_or(0));
                }
            }
            Role::Destroy(object) if is_hsa => self.objects.destroy(object, subject),
            Role::ShutDown => {
                self.objects.last_shut_down_ns = self.objects.last_shut_down_ns.max(Some(end_ns));
            }
            _ => {}
        }
        if span.start_ns >= self.from_ns {
            times.add_span(span);
            *failed += u64::from(is_failure);
        }
        if end_ns < self.from_ns {
            return;
        }
        self.span.start_ns = self.span.start_ns.min(span.start_ns);
        self.span.end_ns = self.span.end_ns.max(end_ns);
        self.sample.add(span, (call.thread, call.function));
        if !(is_hsa && thread.has_called_hip && self.has_inner_calls) {
            self.habits.add((call.thread, &mut thread.habits), role, call.function, span);
        }
        if is_failure && is_programs && !meaning.is_question {
            let (count, ns) = self.failures.entry((call.function, call.result)).or_default();
            (*count, *ns) = (*count + 1, ns.saturating_add(span.duration_ns()));
        }
    }

    fn marker(&mut self, marker: &Marker) {
        let Some(end_ns) = marker.end_ns.filter(|_| marker.kind.is_range()) else { return };
        let span = Span { start_ns: marker.start_ns, end_ns };
        self.steps.add(marker, span);
        if span.start_ns >= self.from_ns {
            let name = self.range_names.number_below(MOST_RANGE_NAMES, marker.text).unwrap_or(0);
            slot(&mut self.ranges, name as usize).add_span(span);
        }
    }

    pub fn take_calls(&mut self) -> Table<u16, u64> {
        let called = (0..).zip(std::mem::take(&mut self.functions));
        let rows = called.filter_map(|(id, row)| row.map(|row| (id, (row.1, row.2))));
        rows.filter(|(_, (times, _))| !times.is_empty()).collect()
    }

    pub fn take_ranges(&mut self) -> Table<Arc<str>, u64> {
        let names = std::mem::take(&mut self.range_names).into_texts();
        let rows = names.into_iter().zip(std::mem::take(&mut self.ranges));
        rows.filter(|(_, times)| !times.is_empty())
            .map(|(name, times)| (name, (times, 0)))
            .collect()
    }
}
