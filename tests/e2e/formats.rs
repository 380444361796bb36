//! Each format of real HIP programs, as other people's readers see it.

use std::path::Path;

use hsatrace_tests::readers::{self, Totals};
use hsatrace_tests::{Run, Trace, Workload, hsatrace, newest_runtime, perfetto};

use crate::markers::{annotated, own_kernels};

const ALL: &str = "csv,pftrace,rocpd,rpd,parquet,json";

/// By the CSV files, which other tests hold against the simulator's log.
fn expected(traces: &[Trace]) -> Totals {
    let totals = |files: &[&str]| {
        let rows = traces.iter().flat_map(|trace| files.iter().flat_map(|file| trace.csv(file)));
        rows.fold([0, 0], |[count, ns], row| [count + 1, ns + row.end() - row.start()])
    };
    Totals::from([
        ("kernels".into(), totals(&["kernel_trace"])),
        ("copies".into(), totals(&["memory_copy_trace"])),
        ("calls".into(), totals(&["hip_api_trace", "hsa_api_trace"])),
        ("markers".into(), totals(&["marker_api_trace"])),
    ])
}

fn assert_reads(reader: &str, path: &Path, expected: &Totals) {
    for (kind, found) in readers::totals(reader, path).unwrap_or_default() {
        assert_eq!(found, expected[&kind], "{kind} as {reader} reads them");
    }
}

fn assert_perfetto_reads(path: &Path, expected: &Totals) {
    let kinds = [
        ("kernels", "'kernel_dispatch'"),
        ("copies", "'memory_copy'"),
        ("calls", "'hip_api', 'hsa_api'"),
        ("markers", "'marker_api'"),
    ];
    let queries = kinds.map(|(_, categories)| {
        format!(
            "select count(*) n, ifnull(sum(dur), 0) ns from slice where category in ({categories})"
        )
    });
    let Some(results) = perfetto::query(path, queries.each_ref().map(String::as_str)) else {
        return;
    };
    for ((kind, _), rows) in kinds.into_iter().zip(results) {
        assert_eq!([rows[0].number("n"), rows[0].number("ns")], expected[kind], "{kind}");
    }
}

/// Three ranks: threads with streams and graphs, copies, and markers with awkward texts.
fn job(scenarios: &[&str]) -> (Run, Vec<Trace>) {
    let rank = |scenario, rank: usize| {
        let workload = annotated(newest_runtime(), scenario).set("format", ALL);
        workload.set("run", "job").env("RANK", rank.to_string()).env("WORLD_SIZE", "1")
    };
    let first = rank(scenarios[0], 0).run();
    for (at, scenario) in scenarios.iter().enumerate().skip(1) {
        rank(scenario, at).set("output", first.output()).run();
    }
    let traces = first.traces();
    (first, traces)
}

#[test]
fn every_reader_finds_the_counts_and_sums_of_a_job_and_of_its_processes() {
    let (run, traces) = job(&["steps", "transfers", "kinds return"]);
    let (all, merged) = (expected(&traces), Trace::named(&run.output().join("job")));
    assert!(traces.len() == 3 && all.values().all(|&[count, ns]| count > 0 && ns > 0));

    hsatrace(&[&"export", &run.output(), &"-f", &"perfetto", &"rocpd", &"rpd"]).assert_success();

    assert_perfetto_reads(&merged.file("results.pftrace"), &all);
    assert_reads("rocpd", &merged.file("results.db"), &all);
    assert_reads("rpd", &merged.file("results.rpd"), &all);
    assert_reads("duckdb", &run.output(), &all);
    assert_reads("pandas", &run.output(), &all);
    for trace in traces.chunks(1) {
        assert_perfetto_reads(&trace[0].file("results.pftrace"), &expected(trace));
        assert_reads("rocprof_json", &trace[0].file("results.json"), &expected(trace));
    }
}

/// `cargo xtask slow` names more readers, which take long to install.
#[test]
fn named_readers_find_the_counts_and_sums() {
    let names = std::env::var("HSA_TEST_READERS").unwrap_or_else(|_| "rocpd rpd".into());
    let (run, traces) = job(&["steps", "transfers"]);
    for reader in names.split(' ') {
        let file = match reader {
            "spark" => {
                assert_reads(reader, &run.output(), &expected(&traces));
                continue;
            }
            "tracelens" => "results.json",
            "rocpd" => "results.db",
            _ => "results.rpd",
        };
        traces.chunks(1).for_each(|it| assert_reads(reader, &it[0].file(file), &expected(it)));
    }
}

#[test]
fn the_library_alone_writes_what_it_can_and_names_the_command_for_the_rest() {
    let workload = Workload::new(newest_runtime(), "copies.cpp pipeline");
    let run = workload.set("format", "csv,perfetto,rocpd,parquet").set("stats", "on").run();
    let trace = run.trace();

    let command = format!("run: hsatrace export {} -f rocpd parquet", trace.capture().display());
    assert!(run.only_message().ends_with(&command), "{}", run.only_message());
    assert!(!trace.file("results.db").exists());
    assert_eq!(trace.csv("kernel_stats").iter().map(|it| it.number("Calls")).sum::<u64>(), 10);
    assert_perfetto_reads(&trace.file("results.pftrace"), &expected(&[trace]));
}

#[test]
fn a_command_line_of_rocprofv3_gives_its_files() {
    let line = "--sys-trace --hsa-amd-trace=no --stats -T --kernel-rename -A type-relative \
                --output-directory out/%hostname% --output-file app --output-format csv -S -u usec";
    let flags = Vec::from_iter(line.split_whitespace());
    let run = annotated(newest_runtime(), "replays 2 3").launched(&flags).run();

    let kernels = own_kernels(&run);
    let names = Vec::from_iter(kernels.iter().map(|kernel| kernel.text("Kernel_Name")));
    assert_eq!(names, [["replay 1"; 3], ["replay 2"; 3]].concat());
    assert!(kernels.iter().all(|kernel| kernel.text("Agent_Id") == "GPU 0"));
    let calls = run.trace().calls();
    assert!(!calls.is_empty() && calls.iter().all(|call| call.text("Domain") != "HSA_AMD_EXT_API"));
    assert!(run.trace().csv("hip_api_stats").iter().any(|it| it.text("Name") == "hipGraphLaunch"));
    assert!(run.stderr.contains("ROCPROFV3 SUMMARY:") && run.stderr.contains("DURATION (usec)"));
}
