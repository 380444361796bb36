//! What the self-test has a GPU do.

use super::device::{Device, Leg, signal, wait};
use anyhow::{Context, Result};
use hsatrace_capture::clock::boot_ns;
use hsatrace_hsa::runtime::RUNTIME;
use serde::{Deserialize, Serialize};
use std::thread;
use std::time::Duration;

/// Enough to wrap the ring. The cost is that of the best round.
const ROUNDS: usize = 5;
/// Kernels without a signal in each round, as HIP launches them.
const BURST: usize = 250;
const TIME_TO_RUN_EARLY: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub struct Work {
    /// In order of submission.
    pub kernels: Vec<Timing>,
    pub copies: Vec<Timing>,
    pub stamps_silent_signals: bool,
    pub cost: Cost,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    /// It ran between these two readings of the host's clock.
    pub after_ns: u64,
    pub before_ns: u64,
    /// Its duration, which the runtime knows only if it had a signal.
    pub runtime_ns: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Cost {
    /// On the launching thread.
    pub launch_ns: f64,
    /// On the GPU, from one kernel's start to the next one's.
    pub kernel_ns: f64,
}

#[derive(Serialize, Deserialize)]
pub struct ReadAhead {
    pub ran_early: bool,
}

impl Timing {
    fn since(after_ns: u64, by_runtime: Option<[u64; 2]>) -> Self {
        let runtime_ns = by_runtime.map(|[start, end]| end.saturating_sub(start));
        Self { after_ns, before_ns: boot_ns(), runtime_ns }
    }
}

impl Work {
    pub fn run(device: &Device) -> Result<Self> {
        let silent = RUNTIME.create_silent_signal(1).context("cannot create a signal")?;
        let start = boot_ns();
        device.submit(device.dispatch(Some(silent)));
        wait(silent);
        let stamps = silent.packet_stamps();
        let mut work = Self {
            kernels: vec![Timing::since(start, None)],
            copies: Vec::new(),
            stamps_silent_signals: stamps.start != 0 && stamps.end != 0,
            cost: Cost { launch_ns: f64::MAX, kernel_ns: f64::MAX },
        };
        (0..ROUNDS).try_for_each(|_| work.burst(device))?;
        for leg in [Leg::Up, Leg::Down] {
            work.copies.push(Timing::since(boot_ns(), Some(device.copy(leg)?)));
        }
        Ok(work)
    }

    /// Behind a closed barrier, so that the host and the GPU are timed apart.
    fn burst(&mut self, device: &Device) -> Result<()> {
        let (gate, first, last) = (signal()?, signal()?, signal()?);
        device.submit(Device::barrier(gate));
        device.submit(device.dispatch(Some(first)));
        let launching = boot_ns();
        (0..BURST).for_each(|_| device.submit(device.dispatch(None)));
        let launched = boot_ns();
        device.submit(device.dispatch(Some(last)));
        RUNTIME.store(gate, 0);
        wait(last);

        let (first, last) = (device.kernel_times_ns(first)?, device.kernel_times_ns(last)?);
        let times = [Some(first)].into_iter().chain([None; BURST]).chain([Some(last)]);
        self.kernels.extend(times.map(|times| Timing::since(launched, times)));
        let Cost { launch_ns, kernel_ns } = &mut self.cost;
        *launch_ns = launch_ns.min((launched - launching) as f64 / BURST as f64);
        *kernel_ns = kernel_ns.min(last[0].saturating_sub(first[0]) as f64 / (BURST + 1) as f64);
        Ok(())
    }
}

impl ReadAhead {
    /// Leaves a valid packet just beyond the write index, as the shadow front end does.
    pub fn run(device: &Device) -> Result<Self> {
        let (published, held_back) = (signal()?, signal()?);
        device.fill(device.queue.write_index() + 1, device.dispatch(Some(held_back)));
        device.submit(device.dispatch(Some(published)));
        wait(published);
        thread::sleep(TIME_TO_RUN_EARLY);
        let ran_early = held_back.value() != 1;
        device.queue.ring(device.reserve());
        wait(held_back);
        Ok(Self { ran_early })
    }
}
