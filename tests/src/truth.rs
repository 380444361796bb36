//! Compares a trace with the simulator's log of what really ran.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use hsatrace_sim_options::{Entry, Log};

use crate::process::output_of;
use crate::{Row, Trace};

const TICK_NS: u64 = 10;
/// How far a time in a trace may lie from the truth.
pub const CLOCK_TOLERANCE_NS: u64 = 2_000;

/// Whether the start is within 2 µs of the truth, and the duration within two ticks or 0.1%.
pub fn times_agree(start_ns: u64, end_ns: u64, truth: &Entry) -> bool {
    let duration = |start, end| i128::from(end) - i128::from(start);
    let true_duration = duration(truth.start_ns, truth.end_ns);
    let tolerance = (true_duration / 1000).max(i128::from(2 * TICK_NS));
    start_ns.abs_diff(truth.start_ns) <= CLOCK_TOLERANCE_NS
        && (duration(start_ns, end_ns) - true_duration).abs() <= tolerance
}

/// Launches that only their times tell apart.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Launch<'a> {
    name: &'a str,
    agent: &'a str,
    grid: [u32; 3],
    workgroup: [u32; 3],
}

/// Each finished dispatch outside ROCr's own queues is in the kernel CSV exactly once, with its
/// name, GPU, queue, sizes and times, and nothing else is.
#[track_caller]
pub fn assert_kernels_match(trace: &Trace, log: &Log) {
    let (rows, gpus, names) = (trace.kernels(), trace.gpus(), demangled_names(log));
    let entries: Vec<_> = log.dispatches().filter(|entry| entry.finished).collect();
    assert_eq!(rows.len(), entries.len(), "kernels in the trace (left) and in the log (right)");

    let are_mangled = rows.iter().any(|row| row.text("Kernel_Name").ends_with(".kd"));
    let mut launches = BTreeMap::<Launch, (Vec<&Row>, Vec<&Entry>)>::new();
    for row in &rows {
        let (name, agent) = (row.text("Kernel_Name").trim_end_matches(".kd"), row.text("Agent_Id"));
        let (grid, workgroup) = (row.xyz("Grid_Size"), row.xyz("Workgroup_Size"));
        launches.entry(Launch { name, agent, grid, workgroup }).or_default().0.push(row);
    }
    for entry in &entries {
        let name = if are_mangled { &entry.name } else { &names[entry.name.as_str()] };
        let agent = &gpus[entry.gpu as usize];
        let launch = Launch { name, agent, grid: entry.grid, workgroup: entry.workgroup };
        launches.entry(launch).or_default().1.push(entry);
    }
    for (launch, (mut traced, mut ran)) in launches {
        assert_eq!(traced.len(), ran.len(), "traced (left) and run (right): {launch:?}");
        traced.sort_by_cached_key(|row| (row.start(), row.end()));
        ran.sort_by_key(|entry| (entry.start_ticks, entry.end_ticks));
        for (row, entry) in traced.iter().zip(ran) {
            let (start, end) = (row.start(), row.end());
            assert!(times_agree(start, end, entry), "traced from {start} to {end}: {entry:?}");
        }
    }

    assert_eq!(
        sorted_counts(rows.iter().map(|row| row.number("Queue_Id"))),
        sorted_counts(entries.iter().map(|entry| entry.queue.into())),
        "kernels on each queue, traced (left) and run (right)"
    );
    let ids: BTreeSet<_> = rows.iter().map(|row| row.number("Dispatch_Id")).collect();
    assert_eq!(ids.len(), rows.len(), "distinct dispatch ids");
}

/// Each copy that a GPU made matches one entry of the log in bytes and times. The log also holds
/// the runtime's own copies, so whether one is missing is for the test to say.
#[track_caller]
pub fn assert_copies_match(trace: &Trace, log: &Log) {
    let timed_on_host: BTreeSet<_> = (trace.calls().iter())
        .filter(|call| matches!(call.text("Function"), "hsa_memory_copy" | "hsa_amd_memory_fill"))
        .map(|call| call.number("Correlation_Id"))
        .collect();
    let mut unmatched: Vec<_> = log.entries.iter().filter(|entry| entry.bytes > 0).collect();
    for row in trace.copies() {
        if row.text("Direction") == "MEMORY_COPY_HOST_TO_HOST"
            || timed_on_host.contains(&row.number("Correlation_Id"))
        {
            continue;
        }
        let (bytes, start, end) = (row.number("Bytes"), row.start(), row.end());
        let same = |entry: &&Entry| entry.bytes == bytes && times_agree(start, end, entry);
        let Some(position) = unmatched.iter().position(same) else {
            let nearest = unmatched.iter().min_by_key(|entry| entry.start_ns.abs_diff(start));
            panic!("this copy is not in the log: {row:?}\nthe nearest is {nearest:?}");
        };
        unmatched.remove(position);
    }
}

/// Only copies that the runtime refused lack times. HIP 7.2 asks a gfx90a's first DMA engine for
/// downloads, which ROCr forbids, and then uses a kernel.
#[track_caller]
pub fn assert_nothing_unfinished(trace: &Trace) {
    for row in trace.csv("unfinished") {
        let refused = trace.calls_to("hsa_amd_memory_async_copy_on_engine").iter().any(|call| {
            call.text("Correlation_Id") == row.text("Correlation_Id")
                && call.text("Result") == row.text("Error")
        });
        // A HIP call stands for the HSA calls within it, so there the kernel is the evidence.
        let redone = |kernel: &Row| {
            kernel.text("Correlation_Id") == row.text("Correlation_Id")
                && kernel.text("Operation") == "COPY"
                && row.text("Error") == "HSA_STATUS_ERROR_INVALID_ARGUMENT"
        };
        assert!(refused || trace.kernels().iter().any(redone), "unfinished: {row:?}");
    }
}

fn sorted_counts(keys: impl Iterator<Item = u64>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort();
    counts
}

/// By binutils, so that the product's demangler does not check itself.
fn demangled_names(log: &Log) -> BTreeMap<&str, String> {
    let mangled: BTreeSet<_> = log.dispatches().map(|entry| entry.name.as_str()).collect();
    let demangled = output_of(Command::new("c++filt").args(&mangled));
    mangled.into_iter().zip(demangled.lines().map(String::from)).collect()
}
