//! Walks one GPU's work in order of its start: unions of intervals, idle gaps and bursts of launches.

use super::Work;
use crate::distribution::Distribution;
use crate::model::{Cause, Class};
use crate::sampler::Sampler;
use hsatrace_capture::event::Span;

const LONGEST_GAPS: usize = 20;
/// Launches that follow each other this closely are one burst.
const BURST_PACE_NS: u64 = 200_000;
const LEAST_BURST: u64 = 8;

#[derive(Clone, Copy, Default)]
pub struct Union {
    pub total_ns: u64,
    pub end_ns: u64,
}

impl Union {
    #[inline]
    fn add(&mut self, span: Span) {
        self.total_ns += span.end_ns.saturating_sub(span.start_ns.max(self.end_ns));
        self.end_ns = self.end_ns.max(span.end_ns);
    }
}

/// A time in which nothing ran.
#[derive(Clone, Copy)]
pub struct Gap {
    pub start_ns: u64,
    /// The work that ended it.
    pub next: Work,
    pub is_in_burst: bool,
}

impl Gap {
    pub fn span(&self) -> Span {
        Span { start_ns: self.start_ns, end_ns: self.next.span.start_ns }
    }

    /// The part before its work was submitted.
    pub fn late(&self) -> Span {
        let Span { start_ns, end_ns } = self.span();
        Span { start_ns, end_ns: self.next.submit_ns.clamp(start_ns, end_ns) }
    }

    /// The part after that.
    pub fn rest(&self) -> (Cause, u64) {
        let late = self.late();
        let cause = match (self.next.waits_on, late.duration_ns()) {
            (1.., _) => Cause::Barrier,
            (0, 1..) => Cause::Launch,
            (0, 0) => Cause::Unknown,
        };
        (cause, self.next.span.start_ns - late.end_ns)
    }
}

/// Kernels that the host launched without a pause.
#[derive(Clone, Copy, Default)]
pub struct Burst {
    pub launches: u64,
    /// From the first submission to the last.
    pub host: Span,
    pub gpu_ns: u64,
    pub idle_ns: u64,
}

pub struct Sweep {
    pub start_ns: u64,
    pub busy: Union,
    /// Compute and communication.
    pub kernels: Union,
    pub by_class: [Union; 3],
    pub gaps: u64,
    /// By [`Cause`].
    pub idle_ns: [u64; 4],
    /// The late part of gaps.
    pub late: Sampler<Gap>,
    /// The longest first.
    pub longest: Vec<Gap>,
    pub launch_latency: Distribution,
    burst: Burst,
    /// The sum of the bursts in which the host was slower than the GPU, and the worst of them.
    pub slow_bursts: Burst,
    pub worst_burst: Burst,
    /// The time that the host took for those.
    pub slow_host_ns: u64,
}

impl Sweep {
    pub fn new(sampled_gaps: usize) -> Self {
        let (busy, kernels, by_class, idle_ns, longest, launch_latency) = Default::default();
        let (gaps, slow_host_ns, [burst, slow_bursts, worst_burst]) = Default::default();
        Self {
            start_ns: u64::MAX,
            late: Sampler::new(sampled_gaps),
            busy,
            kernels,
            by_class,
            gaps,
            idle_ns,
            longest,
            launch_latency,
            burst,
            slow_bursts,
            worst_burst,
            slow_host_ns,
        }
    }

    #[inline]
    pub fn add(&mut self, work: &Work) {
        let is_kernel = work.class != Class::Copy;
        let is_in_burst = is_kernel && self.join_burst(work);
        if self.start_ns == u64::MAX {
            self.start_ns = work.span.start_ns;
        } else if work.span.start_ns > self.busy.end_ns {
            self.add_gap(Gap { start_ns: self.busy.end_ns, next: *work, is_in_burst });
        }
        self.busy.add(work.span);
        self.by_class[work.class as usize].add(work.span);
        if is_kernel {
            self.kernels.add(work.span);
        }
    }

    #[inline]
    fn add_gap(&mut self, gap: Gap) {
        let (late, (cause, rest_ns)) = (gap.late(), gap.rest());
        self.gaps += 1;
        self.idle_ns[Cause::HostLate as usize] += late.duration_ns();
        self.idle_ns[cause as usize] += rest_ns;
        self.late.add(late, gap);
        if cause == Cause::Launch && gap.next.class != Class::Copy {
            self.launch_latency.add(rest_ns);
            // A first launch that is slow to start holds up the whole burst behind it.
            self.burst.idle_ns += rest_ns + if gap.is_in_burst { late.duration_ns() } else { 0 };
        }
        let length = |gap: &Gap| gap.span().duration_ns();
        if self.longest.get(LONGEST_GAPS - 1).is_none_or(|last| length(last) < length(&gap)) {
            let place = self.longest.partition_point(|other| length(other) >= length(&gap));
            self.longest.insert(place, gap);
            self.longest.truncate(LONGEST_GAPS);
        }
    }

    /// False if `work` begins a new one.
    #[inline]
    fn join_burst(&mut self, work: &Work) -> bool {
        let at_ns = work.submit_ns;
        let goes_on =
            self.burst.launches > 0 && at_ns.abs_diff(self.burst.host.end_ns) <= BURST_PACE_NS;
        if !goes_on {
            self.end_burst();
            self.burst.host = Span { start_ns: at_ns, end_ns: at_ns };
        }
        self.burst.launches += 1;
        self.burst.host.end_ns = self.burst.host.end_ns.max(at_ns);
        self.burst.gpu_ns = self.burst.gpu_ns.saturating_add(work.span.duration_ns());
        goes_on
    }

    pub fn end_burst(&mut self) {
        let mut burst = std::mem::take(&mut self.burst);
        burst.idle_ns = burst.idle_ns.min(burst.host.duration_ns().saturating_sub(burst.gpu_ns));
        if burst.launches >= LEAST_BURST && burst.idle_ns > 0 {
            self.slow_bursts.launches += burst.launches;
            self.slow_bursts.gpu_ns += burst.gpu_ns;
            self.slow_bursts.idle_ns += burst.idle_ns;
            self.slow_host_ns += burst.host.duration_ns();
            if burst.idle_ns > self.worst_burst.idle_ns {
                self.worst_burst = burst;
            }
        }
    }

    pub fn span_ns(&self) -> u64 {
        self.busy.end_ns.saturating_sub(self.start_ns)
    }
}
