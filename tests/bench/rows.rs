//! What is measured, and the goal for each row.

use crate::sample::Sample;

pub struct Row {
    pub name: &'static str,
    /// A workload under `tests/workloads/cost`. `#` stands for `count`.
    pub line: &'static str,
    pub count: u64,
    /// `KEY=VALUE` for hsatrace, on top of `format=none`.
    pub settings: &'static str,
    pub figure: Figure,
    pub goal: &'static str,
    pub kernel_time: &'static str,
    /// Whether it goes through `hsatrace run`.
    pub is_launched: bool,
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub unit: &'static str,
    pub of: fn(&Sample) -> f64,
}

const ELAPSED: Figure = Figure { unit: "ns", of: |s| s.wall_ns / s.operations };
const ON_THREAD: Figure = Figure { unit: "ns", of: |s| s.thread_ns / s.operations };
const ALL_CPU: Figure = Figure { unit: "ns", of: |s| s.process_cpu_ns / s.operations };
const WHOLE_CPU: Figure = Figure { unit: "ms", of: |s| s.process_cpu_ns / 1e6 };
const WHOLE_TIME: Figure = Figure { unit: "ms", of: |s| s.wall_ns / 1e6 };
const MEMORY: Figure = Figure { unit: "MiB", of: |s| s.peak_kib / 1024.0 };
const STORED: Figure = Figure { unit: "B", of: |s| s.stored_bytes / s.operations };
const INTERRUPTS: Figure = Figure { unit: "", of: |s| s.interrupts / s.operations };
const PACKETS: Figure = Figure { unit: "", of: |s| s.packets / s.operations };
const CORE_SHARE: Figure = Figure { unit: "%", of: |s| 100.0 * s.thread_ns / s.wall_ns };

const KERNELS: &str = "trace=kernel";
const LAUNCH: &str = "hsa.cpp launch # 4000 1";
const CALL: &str = "hsa.cpp call # 1";
const MILLION: u64 = 1_000_000;

const fn row(
    name: &'static str,
    (line, count): (&'static str, u64),
    settings: &'static str,
    figure: Figure,
    goal: &'static str,
) -> Row {
    // Not 0, since rocm-trace-lite drops a kernel that takes no time.
    Row { name, line, count, settings, figure, goal, kernel_time: "*=20ns", is_launched: false }
}

#[rustfmt::skip]
pub const MAIN: &[Row] = &[
    row("HIP launch, kernels only", ("hip.hip launch #", 300_000), KERNELS, ELAPSED, "80"),
    row("HIP launch, kernels only, on its thread", ("hip.hip launch #", 300_000), KERNELS, ON_THREAD, ""),
    row("HSA launch behind a barrier, on its thread", (LAUNCH, MILLION), KERNELS, ON_THREAD, "30"),
    row("HIP launch by <<<>>> (three calls), default settings", ("hip.hip launch #", 300_000), "", ELAPSED, "190"),
    row("HIP launch by hipLaunchKernel, default settings", ("hip.hip launch_directly #", 300_000), "", ELAPSED, "190"),
    row("Marker range, on its thread", ("hip.hip range #", 4 * MILLION), "", ON_THREAD, "60"),
    row("CPU per dispatch, up to the CSV", (LAUNCH, MILLION), "trace=kernel format=csv", ALL_CPU, "560"),
    row("CPU per dispatch, capture alone", (LAUNCH, MILLION), KERNELS, ALL_CPU, "140"),
    row("Launch-and-wait round trip", ("hsa.cpp round_trip # 1", 200_000), KERNELS, ELAPSED, "320"),
    row("Copy-and-wait round trip", ("hsa.cpp copy_round_trip #", 200_000), "trace=copy", ELAPSED, "340"),
    row("HSA call, on its thread", (CALL, 4 * MILLION), "", ON_THREAD, "29"),
    row("HSA call, filtered out", (CALL, 20 * MILLION), "api_exclude=hsa_agent_get_info", ON_THREAD, "0"),
    row("CPU per HSA call, up to the CSV", (CALL, MILLION), "format=csv", ALL_CPU, "390"),
    row("Peak memory, 2 M dispatches", (LAUNCH, 2 * MILLION), KERNELS, MEMORY, "32"),
    row("Peak memory, 20 M dispatches", (LAUNCH, 20 * MILLION), KERNELS, MEMORY, "flat"),
    Row { kernel_time: "*=2us~50%", ..row("Stored bytes per dispatch", ("hip.hip launch #", 100_000), KERNELS, STORED, "20") },
    row("GPU interrupts per dispatch", (LAUNCH, 200_000), "", INTERRUPTS, "0"),
    row("Packets per dispatch", (LAUNCH, 200_000), "", PACKETS, "0"),
    row("Start and exit, CPU", ("hsa.cpp start_and_exit #", 1), "format=csv,chrome", WHOLE_CPU, "2"),
    row("Start and exit, CPU, capture alone", ("hsa.cpp start_and_exit #", 1), "", WHOLE_CPU, ""),
    Row { kernel_time: "*=1ms", ..row("Share of a core, 1 ms kernels", ("hsa.cpp sleep # 1200", 1000), "", CORE_SHARE, "2") },
    row("Share of a core, idle", ("hsa.cpp sleep # 1", 1000), "", CORE_SHARE, "0"),
];

#[rustfmt::skip]
pub const WIDE: &[Row] = &[
    row("HIP launch, proxy queue", ("hip.hip launch #", 300_000), "trace=kernel queues=proxy", ELAPSED, ""),
    row("HSA launch, proxy queue", (LAUNCH, MILLION), "trace=kernel queues=proxy", ON_THREAD, ""),
    row("HSA launch, with its two calls", (LAUNCH, MILLION), "", ON_THREAD, ""),
    row("HSA launch, 8 threads", ("hsa.cpp launch_on_threads # 8", 640_000), KERNELS, ON_THREAD, ""),
    row("HSA launch, 64 threads", ("hsa.cpp launch_on_threads # 64", 640_000), KERNELS, ON_THREAD, ""),
    row("HSA launch, 256 queues", ("hsa.cpp launch # 4000 256", 400_000), KERNELS, ON_THREAD, ""),
    row("HSA launch, 100,000 in flight", ("hsa.cpp launch # 100000 1", MILLION), KERNELS, ON_THREAD, ""),
    row("HSA launch, 4 KB name", ("hsa.cpp launch_long_name #", 200_000), KERNELS, ON_THREAD, ""),
    row("HSA launch, paused", (LAUNCH, MILLION), "start_paused=on", ON_THREAD, ""),
    row("CPU per dispatch, keep_last", (LAUNCH, 4 * MILLION), "trace=kernel keep_last=8", ALL_CPU, ""),
    row("HSA call, 8 threads", ("hsa.cpp call # 8", 4 * MILLION), "", ON_THREAD, ""),
    row("HSA call, 64 threads", ("hsa.cpp call # 64", 4 * MILLION), "", ON_THREAD, ""),
    row("Round trip, swapped signal", ("hsa.cpp round_trip # 2", 100_000), KERNELS, ELAPSED, ""),
    row("Round trip, default settings", ("hsa.cpp round_trip # 1", 200_000), "", ELAPSED, ""),
    row("Kernel of a 2,000-kernel graph", ("hip.hip graph # 2000", 400_000), KERNELS, ELAPSED, ""),
    row("Kernel of a graph, default settings", ("hip.hip graph # 2000", 400_000), "", ELAPSED, ""),
    row("HIP launch in a range of its own", ("hip.hip launch_in_ranges #", 300_000), "", ELAPSED, ""),
    row("Loading 500 MB with 50,000 kernels", ("hsa.cpp load #", 100), "", WHOLE_TIME, "2%"),
    Row { is_launched: true, ..row("Start and exit under `run`, CPU", ("hsa.cpp start_and_exit #", 1), "format=csv,chrome", WHOLE_CPU, "") },
];
