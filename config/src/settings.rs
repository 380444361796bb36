//! Every setting. One entry gives its field, key, variable, flag, help and row in the manual.

use std::path::PathBuf;
use std::time::Duration;

use crate::choices::{Formats, OneOf};
use crate::definition::settings;
use crate::filter::{Functions, FunctionsOrSwitch, Kernels, Ranges};
use crate::periods::Periods;
use crate::statistics::{Stream, Summaries};
use crate::values::{Count, FilePath, Folder, OrOff, Prefix, Size, Switch, Time, TimeSpan, Window};
use crate::{
    AgentIndex, BufferPlace, Format, FrontEnd, FunctionPattern, KernelNames, KernelPattern, Period,
    RangePattern, Ranks, Summary, TimeUnit, Traced,
};

// key (short flag): field type as syntax = default, and what an empty default means
settings! {
    /// Folder for the files. Takes path keys such as `%rank%`; `%run%` is shared by a job's processes
    output('d'): String as Folder = "hsatrace-out/%run%";

    /// File prefix, used as given unless it is taken. Takes path keys
    name('o'): Option<String> as Prefix = "" meaning "rank if any, host and pid";

    /// What to export when the program ends; `none` keeps the capture alone
    format('f'): Vec<Format> as Formats = "csv,chrome";

    /// What to record
    trace: Traced as Traced = "all";

    /// Record only these functions: names, globs and `@groups`
    api_include: Vec<FunctionPattern> as Functions = "" meaning "all but `@polling` and HSA calls inside a recorded HIP call";

    /// Do not record these functions, even if they are included
    api_exclude: Vec<FunctionPattern> as Functions = "" meaning "none";

    /// An RCP exclude list or a roctracer XML file, added to the function filters
    api_filter_file: Option<PathBuf> as FilePath = "" meaning "none";

    /// Record only these kernels: globs on the demangled name
    kernel_include: Vec<KernelPattern> as Kernels = "" meaning "all";

    /// Do not record these kernels, even if they are included
    kernel_exclude: Vec<KernelPattern> as Kernels = "" meaning "none";

    /// Record only while a roctx range that matches one of these globs is open
    range_include: Vec<RangePattern> as Ranges = "" meaning "always";

    /// How exports spell kernel names
    kernel_names: KernelNames as OneOf<KernelNames> = "full";

    /// The kernels that reports count as communication: globs on the demangled name
    communication_kernels: Vec<KernelPattern> as Kernels
        = "nccl*,rccl*,msccl*,rocshmem*,cross_device_reduce*,allreduce_prototype*";

    /// Export a kernel under the name of the innermost roctx range that it was launched in
    kernel_rename: bool as Switch = "off";

    /// How exports number agents: by the driver's node, among the visible ones, or as `GPU 0`
    agent_index('A'): AgentIndex as OneOf<AgentIndex> = "relative";

    /// In timelines, give tracks to HSA queues in place of HIP streams
    group_by_queue: bool as Switch = "off";

    /// Cut a timeline into parts of at most about this many records
    split: Option<u64> as OrOff<Count> = "1000000" meaning "`1000000`, and fewer for `chrome` if kernel names are long";

    /// Write the `_stats.csv` files
    stats: bool as Switch = "off";

    /// Print tables of statistics: `all`, `each` domain, or a group such as `HIP_API+MARKER_API`
    summaries: Vec<Summary> as Summaries = "off";

    /// The unit of times in those tables
    summary_units('u'): TimeUnit as OneOf<TimeUnit> = "nsec";

    /// Where those tables go: `stderr`, `stdout`, or the file `<name>_NAME.txt`
    summary_output_file: String as Stream = "stderr";

    /// Stop recording calls after this many; kernels and copies go on
    max_api_calls: Option<u64> as OrOff<Count> = "off";

    /// Wait this long before recording, as in `500ms` or `2s`
    delay: Option<Duration> as OrOff<Time> = "off";

    /// Stop recording after this long
    duration: Option<Duration> as OrOff<TimeSpan> = "off";

    /// Record in periods of `delay:length:repeat`, one after another; a repeat of 0 never ends
    collection_period('P'): Vec<Period> as Periods = "off";

    /// The unit of those periods
    collection_period_unit: TimeUnit as OneOf<TimeUnit> = "sec";

    /// Record nothing until resumed
    start_paused: bool as Switch = "off";

    /// Record only in these ranks, as in `0-3,8`
    ranks: Ranks as Ranks = "all";

    /// Time copies on the device
    copy_times: bool as Switch = "on";

    /// Record call stacks for these functions; `on` means every recorded one
    backtrace: Vec<FunctionPattern> as FunctionsOrSwitch = "off";

    /// Flight recorder: keep only this much of the newest records. A bare number is MiB
    keep_last: Option<u64> as OrOff<Window> = "off";

    /// Stop writing when less than this is free on the disk. A bare number is MiB
    disk_reserve: u64 as Size = "256MiB";

    /// Where records wait to be written: beside a capture on a local disk, or always in `/dev/shm`
    buffers: BufferPlace as OneOf<BufferPlace> = "beside";

    /// Report, once and without touching it, a queue that makes no progress for this long
    hang_timeout: Option<Duration> as OrOff<TimeSpan> = "5m";

    /// How queues are watched: by holding back the write index, or through ROCr's intercept queue
    queues: FrontEnd as OneOf<FrontEnd> = "shadow";
}
