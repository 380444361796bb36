//! rocprofv3's options, and what each means here. Those that share a setting's name are not listed.

use super::parts::*;

/// rocprofv3's long flag for a setting.
pub const ALIASES: [(&str, &str); 4] = [
    ("output", "output-directory"),
    ("name", "output-file"),
    ("format", "output-format"),
    ("ranks", "profile-mpi-ranks"),
];

#[derive(Clone, Copy)]
pub enum Meaning {
    /// A switch for these kinds of record.
    Traces(Parts, &'static str),
    /// A switch that gives a setting this value.
    Sets(&'static str, &'static str),
    /// A switch that adds this to `summaries`.
    Summary(&'static str),
    SummaryGroups,
    /// Accepted, with a note if its absence of effect may surprise.
    Ignored(Option<&'static str>),
    Refused(&'static str),
}

pub struct Opt {
    pub flag: &'static str,
    pub short: Option<char>,
    pub meaning: Meaning,
}

const COUNTERS: Meaning = Meaning::Refused("hsatrace collects no hardware counters; use rocprofv3");
const SAMPLING: Meaning = Meaning::Refused("hsatrace does no PC sampling; use rocprofv3");
const THREAD_TRACE: Meaning = Meaning::Refused("hsatrace does no thread trace; use rocprofv3");
const LIBRARY: Meaning = Meaning::Refused("hsatrace does not trace this; use rocprofv3");
const ATTACH: Meaning = Meaning::Refused(
    "hsatrace cannot attach; start the program with --start-paused and use hsatrace ctl",
);

/// Wider switches come first, so that narrower ones overrule them. Each flag may have its letter.
const TABLE: &[(&str, Meaning)] = &[
    ("sys-trace/s", Meaning::Traces(RUNTIME | HIP_COMPILER | HSA, "everything")),
    ("runtime-trace/r", Meaning::Traces(RUNTIME, "everything but HSA calls")),
    ("hip-trace", Meaning::Traces(HIP_RUNTIME | HIP_COMPILER, "HIP calls")),
    ("hsa-trace", Meaning::Traces(HSA, "HSA calls, also within HIP calls")),
    ("kernel-trace", Meaning::Traces(KERNEL, "kernels")),
    ("memory-copy-trace", Meaning::Traces(COPY, "copies")),
    ("memory-allocation-trace", Meaning::Traces(ALLOCATION, "allocations, and scratch too")),
    ("scratch-memory-trace", Meaning::Traces(SCRATCH, "scratch, and allocations too")),
    ("marker-trace", Meaning::Traces(MARKER, "roctx markers")),
    ("rccl-trace", Meaning::Traces(RCCL, "RCCL operations")),
    ("hip-runtime-trace", Meaning::Traces(HIP_RUNTIME, "HIP's public calls")),
    ("hip-compiler-trace", Meaning::Traces(HIP_COMPILER, "the calls that hipcc adds")),
    ("hsa-core-trace", Meaning::Traces(HSA_CORE, "HSA's core calls")),
    ("hsa-amd-trace", Meaning::Traces(HSA_AMD, "calls to AMD's HSA extension")),
    ("hsa-image-trace", Meaning::Traces(HSA_IMAGE, "HSA's image calls")),
    ("hsa-finalizer-trace", Meaning::Traces(HSA_FINALIZER, "HSA's finalizer calls")),
    ("truncate-kernels/T", Meaning::Sets("kernel_names", "short")),
    ("mangled-kernels/M", Meaning::Sets("kernel_names", "mangled")),
    ("selected-regions", Meaning::Sets("start_paused", "on")),
    ("summary-per-domain/D", Meaning::Summary("each")),
    ("summary-groups", Meaning::SummaryGroups),
    ("summary/S", Meaning::Summary("all")),
    (
        "kernel-include-regex kernel-exclude-regex kernel-iteration-range",
        Meaning::Ignored(Some(
            "has no effect on a trace, as in rocprofv3; --kernel-include and --kernel-exclude do",
        )),
    ),
    ("minimum-output-data output-config", Meaning::Ignored(Some("has no effect in hsatrace"))),
    (
        "log-level disable-signal-handlers process-sync rocm-root sdk-soversion sdk-version \
         perfetto-backend perfetto-buffer-size perfetto-buffer-fill-policy perfetto-shmem-size-hint \
         readlink realpath suppress-marker-preload",
        Meaning::Ignored(None),
    ),
    (
        "pmc pmc-groups pmc-group-interval extra-counters/E list-avail/L list-metrics spm \
         spm-beta-enabled spm-sample-interval spm-sample-interval-unit",
        COUNTERS,
    ),
    ("pc-sampling-beta-enabled pc-sampling-unit pc-sampling-method pc-sampling-interval", SAMPLING),
    (
        "att advanced-thread-trace att-library-path att-target-cu att-simd-select att-activity \
         att-consecutive-kernels att-buffer-size att-shader-engine-mask att-gpu-index \
         att-perfcounters att-perfcounter-ctrl att-perfcounter-target-only att-serialize-all",
        THREAD_TRACE,
    ),
    (
        "kokkos-trace ompt-trace rocdecode-trace rocjpeg-trace kfd-trace kfd-page-migration-trace \
         kfd-page-mapping-trace kfd-queue-trace kfd-dropped-events-trace",
        LIBRARY,
    ),
    ("pid/p attach attach-duration-msec attach-children attach-sync-output", ATTACH),
    ("preload", Meaning::Refused("set LD_PRELOAD for hsatrace run, which passes it on")),
    ("selected-regions-ref-count", Meaning::Refused("in hsatrace, the first pause ends a region")),
    (
        "mpi-world-rank-variable mpi-world-size-variable",
        Meaning::Refused("hsatrace reads the usual variables of MPI, Slurm and torchrun"),
    ),
];

pub fn all() -> impl Iterator<Item = Opt> {
    TABLE.iter().flat_map(|&(flags, meaning)| {
        flags.split_whitespace().map(move |flag| {
            let (flag, short) = flag.split_once('/').unwrap_or((flag, ""));
            Opt { flag, short: short.chars().next(), meaning }
        })
    })
}
