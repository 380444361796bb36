//! The half of the analysis of work that needs only its times. It runs beside the reading.

use super::Work;
use super::conveyor::Unloader;
use super::order::{Order, Stragglers};
use super::sweep::Sweep;
use crate::distribution::Distribution;
use crate::model::Class;
use crate::names::slot;
use crate::sampler::Sampler;
use crate::scope::Scope;
use hsatrace_capture::catalog::{AgentId, QueueId};
use hsatrace_capture::event::Span;

const SAMPLED_GAPS: usize = 1 << 17;
/// Enough to tell which rank is late. Later ones are not compared.
const MOST_COLLECTIVES: usize = 1 << 14;

pub struct Entry {
    pub work: Work,
    /// 0 for copies.
    pub queue: QueueId,
    /// In the kernel table.
    pub row: Option<u32>,
}

/// A communication kernel, and the name of the last compute kernel before it.
pub type Collective = (Work, Option<u32>);

pub struct Gpu {
    pub sweep: Sweep,
    pub collectives: Vec<Collective>,
    pub all_collectives: u64,
    latest_compute: Option<u32>,
}

pub struct Tally {
    /// By row.
    pub kernel_times: Vec<Distribution>,
    /// Those that had work.
    pub gpus: Vec<(AgentId, Gpu)>,
    pub slices: Sampler<Work>,
}

impl Tally {
    pub fn of(
        entries: Unloader<Entry>,
        scope: &Scope,
        gpus: &[AgentId],
        foreseen: Vec<Work>,
    ) -> (Self, Stragglers) {
        let new_gpu = |&id| {
            let sweep = Sweep::new(SAMPLED_GAPS / gpus.len());
            (id, Gpu { sweep, collectives: Vec::new(), all_collectives: 0, latest_compute: None })
        };
        let (gpus, slices) = (gpus.iter().map(new_gpu).collect(), Sampler::new(scope.slices));
        let (mut tally, mut order) =
            (Self { kernel_times: Vec::new(), gpus, slices }, Order::new(foreseen));
        entries.for_each(|Entry { work, queue, row }| {
            if let &Some(row) = row {
                slot(&mut tally.kernel_times, row as usize).add_span(work.span);
            }
            if work.span.is_inverted() {
                return;
            }
            // Work is not changed in place, since copying it just after that stalls the CPU.
            let clipped;
            let work = if work.span.start_ns >= scope.from_ns {
                work
            } else {
                clipped = Work { span: Span { start_ns: scope.from_ns, ..work.span }, ..*work };
                &clipped
            };
            order.add(*queue, work, |work| tally.add_in_order(work));
        });
        let stragglers = order.finish(|work| tally.add_in_order(work));
        tally.gpus.retain(|(_, gpu)| gpu.sweep.start_ns != u64::MAX);
        tally.gpus.iter_mut().for_each(|(_, gpu)| gpu.sweep.end_burst());
        (tally, stragglers)
    }

    #[inline(always)]
    fn add_in_order(&mut self, work: &Work) {
        let Some((_, gpu)) = self.gpus.iter_mut().find(|gpu| gpu.0 == work.agent) else { return };
        gpu.sweep.add(work);
        self.slices.add(work.span, *work);
        match work.class {
            Class::Compute => gpu.latest_compute = Some(work.name),
            Class::Communication => {
                gpu.all_collectives += 1;
                if gpu.collectives.len() < MOST_COLLECTIVES {
                    gpu.collectives.push((*work, gpu.latest_compute));
                }
            }
            Class::Copy => {}
        }
    }
}
