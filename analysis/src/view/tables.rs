//! The tables of a report.

use super::table::{Cell, Table};
use super::units::{brief, bytes};
use crate::distribution::share;
use crate::model::*;
use crate::work::SIZE_CLASSES;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const TIMES: &str = "Total|Share|Count|Mean|Median|p99|Spread";

/// Those that have rows. The first is the split of the GPUs' time.
pub fn all(report: &Report) -> Vec<Table> {
    let makers =
        [gpus, kernels, idle, steps, ranks, late_calls, gaps, copies, calls, ranges, resources];
    makers.into_iter().map(|make| make(report)).filter(|table| !table.rows.is_empty()).collect()
}

fn times(time: &Statistics, share: f64, rest: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
    let cells = [
        Cell::time(time.total_ns),
        Cell::percent(share),
        Cell::count(time.calls),
        Cell::time(time.mean_ns as u64),
        Cell::time(time.median_ns).roughly(time.approximate),
        Cell::time(time.p99_ns).roughly(time.approximate),
        spread(time),
    ];
    cells.into_iter().chain(rest).collect()
}

fn spread(time: &Statistics) -> Cell {
    Cell::percent(time.stddev_ns / time.mean_ns.max(1.0))
}

fn gpus(report: &Report) -> Table {
    let row = |gpu: &Gpu| {
        let parts = [
            gpu.compute_ns,
            gpu.communication_ns,
            gpu.exposed_communication_ns,
            gpu.copy_ns,
            gpu.exposed_copy_ns,
            gpu.idle_ns,
        ];
        let mut cells = vec![Cell::time(gpu.span_ns)];
        cells.extend(parts.map(|ns| Cell::percent(share(ns, gpu.span_ns))));
        cells.push(Cell::text(format!("{} ({})", report.gpu_label(gpu), gpu.name)));
        cells
    };
    let columns = "Span|Compute|Communication|(exposed)|Copies|(exposed)|Idle|GPU";
    Table::new("Where the time went", columns, report.gpus.iter().map(row))
}

fn idle(report: &Report) -> Table {
    let row = |gpu: &Gpu| {
        let (idle, latency) = (&gpu.idle, &gpu.launch_latency);
        let mut cells = vec![Cell::time(gpu.idle_ns), Cell::count(idle.gaps)];
        cells.extend(
            [idle.host_late_ns, idle.launch_ns, idle.barrier_ns, idle.unknown_ns].map(Cell::time),
        );
        cells.extend([latency.median_ns, latency.p99_ns].map(|ns| match latency.calls {
            0 => Cell::text("-"),
            _ => Cell::time(ns).roughly(latency.approximate),
        }));
        cells.push(Cell::text(report.gpu_label(gpu)));
        cells
    };
    let columns = "Idle|Gaps|Host late|Launch|Barrier|Unknown|Launch latency|(p99)|GPU";
    Table::new(
        "Why the GPU was idle",
        columns,
        report.gpus.iter().filter(|gpu| gpu.idle_ns > 0).map(row),
    )
}

/// Something of every GPU, the longest first.
fn longest<'a, T>(
    report: &'a Report,
    of: impl Fn(&'a Gpu) -> &'a [T],
    length: impl Fn(&T) -> u64,
) -> impl Iterator<Item = (&'a Gpu, &'a T)>
where
    T: 'a,
{
    let all = report.gpus.iter().flat_map(|gpu| of(gpu).iter().map(move |item| (gpu, item)));
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, item)| Reverse(length(item)));
    all.into_iter()
}

fn late_calls(report: &Report) -> Table {
    let rows =
        longest(report, |gpu| &gpu.idle.host_calls, |call| call.total_ns).map(|(gpu, call)| {
            vec![
                Cell::time(call.total_ns).roughly(gpu.idle.approximate),
                Cell::percent(share(call.total_ns, gpu.idle.host_late_ns)),
                Cell::text(report.gpu_label(gpu)),
                Cell::text(call.name.as_deref().unwrap_or("(outside any recorded call)")),
            ]
        });
    Table::new("Where the host was while late", "Time|Share|GPU|Call", rows)
}

fn gaps(report: &Report) -> Table {
    let rows = longest(report, |gpu| &gpu.idle.longest, |gap| gap.duration_ns).map(|(gpu, gap)| {
        let cause = match gap.cause {
            Cause::HostLate => "host late",
            Cause::Launch => "launch",
            Cause::Barrier => "barrier",
            Cause::Unknown => "unknown",
        };
        let call = gap.call.iter().map(|call| format!(" in {call}"));
        let detail =
            String::from_iter(call.chain(gap.waits_on.iter().map(|it| format!(" on {it}"))));
        vec![
            Cell::time(gap.duration_ns),
            Cell::time(gap.start_ns),
            Cell::text(report.gpu_label(gpu)),
            Cell::text(format!("{cause}{detail}")),
            Cell::text(&gap.next),
        ]
    });
    Table::new("Longest gaps", "Gap|At|GPU|Cause|Before", rows)
}

/// The name, after what tells it from the other rows of a split kernel.
fn kernel_label(key: &KernelKey) -> String {
    let shape = key
        .grid
        .zip(key.workgroup)
        .map(|([x, y, z], [a, b, c])| format!("[{x}x{y}x{z} / {a}x{b}x{c}] "));
    let file =
        key.code_object.as_ref().map(|uri| format!("[{}] ", uri.rsplit('/').next().unwrap_or(uri)));
    shape.into_iter().chain(file).chain([key.name.to_string()]).collect()
}

/// A kernel that both RCCL and the program launch has two rows, which their labels tell apart.
pub fn labelled_kernels(report: &Report) -> impl Iterator<Item = (String, &KernelRow)> {
    let computing = report.kernels.iter().filter(|row| row.key.class == Class::Compute);
    let computing = BTreeSet::from_iter(computing.map(|row| &row.key.name));
    report.kernels.iter().map(move |row| {
        let prefix = match row.key.class {
            Class::Compute => None,
            _ if !computing.contains(&row.key.name) => None,
            other => Some(format!("[{}] ", other.word())),
        };
        (prefix.unwrap_or_default() + &kernel_label(&row.key), row)
    })
}

pub fn kernels(report: &Report) -> Table {
    let row = |(label, row): (_, &KernelRow)| times(&row.time, row.share, [Cell::text(label)]);
    Table::new("Kernels", &format!("{TIMES}|Kernel"), labelled_kernels(report).map(row))
}

fn resources(report: &Report) -> Table {
    let row = |(label, row): (_, &KernelRow)| {
        let Resources { vgprs, accum_vgprs, sgprs, lds_bytes, scratch_bytes, occupancy } =
            row.resources;
        let mut cells =
            Vec::from([vgprs, accum_vgprs, sgprs].map(|count| Cell::count(count.into())));
        cells.extend([lds_bytes, scratch_bytes].map(|count| Cell::bytes(count.into())));
        cells.push(occupancy.map_or(Cell::text("-"), |it| {
            Cell::figure(format!("{} of {}", it.waves, it.most_waves), it.waves as f64)
        }));
        cells.push(Cell::text(match occupancy.map(|it| it.limited_by) {
            Some(Limit::Vgprs) => "VGPRs",
            Some(Limit::Sgprs) => "SGPRs",
            Some(Limit::Lds) => "LDS",
            Some(Limit::Hardware) | None => "-",
        }));
        cells.push(Cell::text(label));
        cells
    };
    let columns = "VGPRs|AGPRs|SGPRs|LDS|Scratch|Waves a SIMD|Limit|Kernel";
    Table::new("Kernel resources", columns, labelled_kernels(report).map(row))
}

pub fn copy_label(key: CopyKey) -> String {
    let direction = match key.direction {
        Route::HostToDevice => "host to device",
        Route::DeviceToHost => "device to host",
        Route::DeviceToDevice => "device to device",
        Route::HostToHost => "host to host",
        Route::ByKernel => "by HIP's kernels",
        Route::Fill => "fill",
    };
    match (key.from_bytes, SIZE_CLASSES.into_iter().find(|&next| next > key.from_bytes)) {
        (0, Some(next)) => format!("{direction}, under {}", bytes(next)),
        (from, Some(next)) => format!("{direction}, {} to {}", bytes(from), bytes(next)),
        (from, None) => format!("{direction}, from {}", bytes(from)),
    }
}

fn copies(report: &Report) -> Table {
    let row = |row: &CopyRow| {
        let rate = Cell::figure(format!("{:.2}", row.bytes_per_second / 1e9), row.bytes_per_second);
        times(&row.time, row.share, [Cell::bytes(row.bytes), rate, Cell::text(copy_label(row.key))])
    };
    Table::new(
        "Copies",
        &format!("{TIMES}|Bytes|GB/s|Direction and size"),
        report.copies.iter().map(row),
    )
}

fn calls(report: &Report) -> Table {
    let row = |row: &CallRow| {
        times(
            &row.time,
            row.share,
            [row.failed.map_or(Cell::text("-"), Cell::count), Cell::text(&row.name)],
        )
    };
    Table::new("Calls", &format!("{TIMES}|Failed|Function"), report.calls.iter().map(row))
}

fn ranges(report: &Report) -> Table {
    let row = |row: &RangeRow| {
        times(&row.time, row.share, [Cell::time(row.gpu_ns), Cell::text(&row.name)])
    };
    Table::new("Ranges", &format!("{TIMES}|GPU time|Range"), report.ranges.iter().map(row))
}

fn steps(report: &Report) -> Table {
    let row = |steps: &Steps| {
        let time = &steps.time;
        let mut outliers = Vec::from_iter(steps.outliers.iter().take(4).map(ToString::to_string));
        outliers.extend(
            steps.outliers.len().checked_sub(4).filter(|&n| n > 0).map(|n| format!("{n} more")),
        );
        vec![
            Cell::count(time.calls),
            Cell::time(time.mean_ns as u64),
            Cell::time(time.median_ns).roughly(time.approximate),
            Cell::time(time.p99_ns).roughly(time.approximate),
            spread(time),
            Cell::text(if outliers.is_empty() { "none".into() } else { outliers.join(", ") }),
            Cell::text(&report.processes[steps.process].label),
            Cell::text(match steps.warmup {
                0 => steps.name.clone(),
                warmup => format!("{} (after {warmup} of warm-up)", brief(&steps.name)),
            }),
        ]
    };
    let columns = "Count|Mean|Median|p99|Spread|Outliers|Process|Step";
    Table::new("Steps", columns, report.steps.iter().map(row))
}

fn ranks(report: &Report) -> Table {
    let mut ranks = Vec::from_iter(&report.ranks);
    ranks.sort_by_key(|rank| Reverse(rank.caused_ns));
    let row = |rank: &Rank| {
        vec![
            Cell::time(rank.caused_ns),
            Cell::figure(format!("{} of {}", rank.late, rank.collectives), rank.late as f64),
            Cell::time(rank.waited_ns),
            Cell::text(report.gpu_label(&report.gpus[rank.gpu])),
            Cell::text(rank.late_in.as_deref().unwrap_or("-")),
        ]
    };
    let columns = "Made others wait|Came last|Waited|GPU|Late in";
    Table::new("Who is late for collectives", columns, ranks.into_iter().map(row))
}
