//! The host's ticks: the TSC where the kernel trusts it, else `CLOCK_BOOTTIME` itself.

use hsatrace_capture::clock::{HostTicks, Sample, boot_ns};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static USES_TSC: AtomicBool = AtomicBool::new(false);

/// Call before the first reading.
pub fn choose() {
    // The kernel withdraws the TSC from this list if it stops in sleep states or differs between sockets.
    let sources = std::fs::read_to_string(
        "/sys/devices/system/clocksource/clocksource0/available_clocksource",
    );
    USES_TSC.store(
        sources.is_ok_and(|sources| sources.split_whitespace().any(|name| name == "tsc")),
        Relaxed,
    );
}

#[inline(always)]
pub fn now() -> HostTicks {
    if USES_TSC.load(Relaxed) {
        // SAFETY: the kernel listed the TSC as usable.
        return HostTicks(unsafe { std::arch::x86_64::_rdtsc() });
    }
    HostTicks(slow_now())
}

#[cold]
#[inline(never)]
fn slow_now() -> u64 {
    boot_ns()
}

/// The tightest of a few tries, since any one can be interrupted.
pub(crate) fn sample() -> Sample {
    let tries = [(); 3].map(|()| {
        let (before, ns, after) = (now().0, boot_ns(), now().0);
        let taken = after.saturating_sub(before);
        (taken, Sample { ns, ticks: before + taken / 2 })
    });
    tries.into_iter().min().unwrap_or_default().1
}
