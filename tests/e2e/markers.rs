//! roctx markers, and the ranges, streams and graphs that work is tied to.

use std::collections::{BTreeMap, BTreeSet};

use hsatrace_tests::{
    Row, Run, Runtime, Workload, compile, newest_runtime, on_every_runtime, perfetto,
};

/// A scenario of `annotated.hip` under the launcher, with AMD's libroctx64, which comes with 7.2.4.
pub fn annotated(runtime: Runtime, scenario: &str) -> Workload {
    let workload = Workload::new(runtime, &format!("annotated.hip {scenario}")).launched(&[]);
    match Runtime::V7_2.is_installed() {
        true => workload.env("ROCTX", Runtime::V7_2.lib_dir().join("libroctx64.so.4")),
        false => with_sdk_roctx(workload, runtime),
    }
}

pub fn stand_in(workload: Workload, runtime: Runtime, variable: &str, library: &str) -> Workload {
    let register = compile::tool(runtime, "librocprofiler-register");
    workload.env("REGISTER", register).env(variable, compile::tool(runtime, library))
}

fn with_sdk_roctx(workload: Workload, runtime: Runtime) -> Workload {
    stand_in(workload, runtime, "ROCTX", "librocprofiler-sdk-roctx")
}

pub fn has_hip_calls(runtime: Runtime) -> bool {
    runtime != Runtime::V5_2
}

/// Without HIP's own, in order of submission.
pub fn own_kernels(run: &Run) -> Vec<Row> {
    let mut kernels = run.trace().kernels();
    kernels.retain(|kernel| !kernel.text("Kernel_Name").starts_with("__amd_rocclr_"));
    kernels.sort_by_key(|kernel| kernel.number("Dispatch_Id"));
    kernels
}

pub fn tags(kernels: &[Row]) -> Vec<u64> {
    kernels.iter().map(|kernel| kernel.number("Grid_Size_X")).collect()
}

fn by_id(run: &Run, file: &str) -> BTreeMap<u64, Row> {
    run.trace().csv(file).into_iter().map(|row| (row.number("Correlation_Id"), row)).collect()
}

fn check_steps(run: &Run) {
    run.assert_trace_matches_log();
    let (calls, markers) = (by_id(run, "hip_api_trace"), by_id(run, "marker_api_trace"));
    let threads = run.reports("thread").into_iter().map(|it| (it.number("index"), it.number("id")));
    let threads = BTreeMap::from_iter(threads);
    let (mut turns, mut streams) = (BTreeMap::<u64, u64>::new(), BTreeSet::new());
    for kernel in own_kernels(run) {
        let tag = kernel.number("Grid_Size_X");
        let (index, own_tag, turn) = (tag / 1000, tag % 1000, turns.entry(tag).or_default());
        *turn += 1;
        assert_eq!(kernel.text("Range_Path"), format!("thread {index} > step {turn}"));
        let (call, range) =
            (&calls[&kernel.number("Correlation_Id")], &markers[&kernel.number("Range_Id")]);
        assert_eq!(range.text("Function"), kernel.text("Range"));
        assert!(range.start() <= call.start() && call.end() <= range.end(), "{range:?}\n{call:?}");
        assert_eq!([&kernel, call, range].map(|row| row.number("Thread_Id")), [threads[&index]; 3]);
        if own_tag < 100 {
            assert!(call.text("Arguments").contains(&format!("numBlocks.x={tag},")), "{call:?}");
            streams.insert((index, own_tag % 2, kernel.number("Stream_Id")));
        } else {
            assert_eq!(call.text("Function"), "hipGraphLaunch");
            assert_eq!(
                ["Graph_Launch", "Graph_Position"].map(|it| kernel.number(it)),
                [*turn, own_tag - 100]
            );
            streams.insert((index, 0, kernel.number("Stream_Id")));
        }
    }
    assert_eq!(Vec::from_iter(turns.into_values()), [10; 6 * 30]);
    assert_eq!(streams.len(), 12);
    assert_eq!(BTreeSet::from_iter(streams.iter().map(|it| it.2)), BTreeSet::from_iter(1..=12));
    assert_eq!(markers.len(), 1 + 6 * 11);
}

on_every_runtime! {
    fn every_kernel_has_its_call_range_stream_and_place_in_a_graph(runtime) {
        for workload in annotated(runtime, "steps").in_every_mode().filter(|_| has_hip_calls(runtime)) {
            check_steps(&workload.run());
        }
    }

    fn replays_that_run_later_keep_their_own_ranges(runtime) {
        let run = annotated(runtime, "replays 32 575").kernel_time("*=20us").run();
        let kernels = own_kernels(&run);
        assert_eq!(kernels.len(), 18_400);
        for (at, kernel) in (0..).zip(&kernels) {
            assert_eq!(kernel.text("Range"), format!("replay {}", at / 575 + 1));
            if has_hip_calls(runtime) {
                let place = ["Graph_Exec_Id", "Graph_Launch", "Graph_Position"].map(|it| kernel.number(it));
                assert_eq!(place, [1, at / 575 + 1, at % 575]);
            }
        }
    }
}

fn check_kinds(run: &Run) {
    let (long, odd) = ("x".repeat(100_000), "'=1+1,\"\n\u{fffd}");
    let kernels = own_kernels(run);
    let ranges = Vec::from_iter(kernels.iter().map(|kernel| kernel.text("Range")));
    assert!(ranges == ["never closed", "request", "never closed", odd, &long, "", "40"]);
    assert_eq!(kernels[1].text("Range_Path"), "never closed > request");
    assert!(kernels[6].text("Range_Path").ends_with(" > 25 > 26 > 40"));

    let markers = by_id(run, "marker_api_trace");
    let of_kind = |kind| {
        let found = markers.values().filter(|marker| marker.text("Kind") == kind);
        Vec::from_iter(found.map(|marker| marker.text("Function")))
    };
    assert_eq!(of_kind("MARK"), ["before any GPU", ""]);
    assert_eq!(of_kind("START_STOP"), ["request"]);
    assert_eq!(of_kind("UNMATCHED"), ["roctxRangeStop", "roctxRangePop"]);
    assert!(of_kind("PUSH_POP")[..4] == [odd, &long, "", "1"] && of_kind("PUSH_POP").len() == 43);
    assert!(run.stderr.contains("the ranges are unbalanced"));
    let [open] = &run.trace().csv("unfinished")[..] else { panic!("one range is left open") };
    assert_eq!((open.text("Status"), open.text("Name")), ("NEVER_CLOSED", "never closed"));
    assert_eq!(open.text("Correlation_Id"), kernels[0].text("Range_Id"));
    assert!(markers[&1].start() <= open.number("Submit_Timestamp"));
    assert!(open.number("Submit_Timestamp") < run.trace().calls()[0].start());
}

#[test]
fn both_libraries_give_every_kind_of_marker_even_after_a_kill() {
    let runtime = newest_runtime();
    check_kinds(&annotated(runtime, "kinds kill").spawn().finish());
    let run = with_sdk_roctx(annotated(runtime, "kinds return"), runtime).run();
    check_kinds(&run);
    assert_eq!(run.reports("registered")[0].number("roctx"), 3);
}

#[test]
fn a_long_prelude_keeps_its_open_ranges() {
    let run = annotated(newest_runtime(), "long_prelude").run();
    assert_eq!(own_kernels(&run)[0].text("Range_Path"), "late");
    assert!((1000..20_000).contains(&run.trace().csv("marker_api_trace").len()));
    assert!(run.stderr.contains("only the first MiB") && !run.stderr.contains("unbalanced"));
}

#[test]
fn a_setting_records_only_inside_matching_ranges() {
    let run = annotated(newest_runtime(), "phases").launched(&["--range-include", "dec*"]).run();
    assert_eq!(tags(&run.trace().kernels()), [3, 4]);
    let markers = run.trace().csv("marker_api_trace");
    assert_eq!(Vec::from_iter(markers.iter().map(|it| it.text("Function"))), ["decode, 1"]);
    let filtered = run.log().dispatches().count() - 2;
    assert!(run.stderr.contains(&format!("{filtered} filtered")), "{}", run.stderr);
}

#[test]
fn the_program_can_pause_and_name_its_threads() {
    let runtime = newest_runtime();
    let workload = with_sdk_roctx(annotated(runtime, "control"), runtime);
    let run = workload.run();
    assert_eq!(tags(&own_kernels(&run)), [1, 3]);
    let timeline = std::fs::read_to_string(run.trace().file("trace.json")).unwrap();
    assert!(timeline.contains("a name longer than Linux allows"));
    assert_eq!(tags(&own_kernels(&workload.launched(&["--start-paused"]).run())), [3]);
}

#[test]
fn without_the_launcher_a_note_names_the_markers_that_are_missed() {
    let runtime = newest_runtime();
    let workload = with_sdk_roctx(Workload::new(runtime, "annotated.hip control"), runtime);
    let register = compile::tool(runtime, "librocprofiler-register");
    let preload = format!("{}:{}", hsatrace_tests::build().simulator.display(), register.display());
    let run = workload.env("LD_PRELOAD", preload).run();
    assert_eq!(tags(&own_kernels(&run)), [1, 2, 3]);
    assert!(run.only_message().contains("are not traced: that takes hsatrace run"));
}

#[test]
fn a_process_without_a_gpu_finds_no_new_functions_and_leaves_nothing() {
    let run = annotated(newest_runtime(), "no_gpu").run();
    assert_eq!(run.traces(), []);
}

#[test]
fn the_timeline_has_streams_and_projected_ranges() {
    let runtime = newest_runtime();
    if !has_hip_calls(runtime) {
        return;
    }
    let run = annotated(runtime, "steps").run();
    let queries = [
        "include perfetto module slices.with_context;
         select thread_name, name, count(*) as count from thread_slice
         where category = 'kernel_dispatch' and name = 'step()' group by thread_name",
        "select count(*) as count from slice call join slice range on call.parent_id = range.id
         where call.name = 'hipGraphLaunch' and range.name like 'step %'",
        "select range.thread_name, range.ts = min(work.ts) and range.ts + range.dur = max(work.ts + work.dur) as fits
         from thread_slice range join thread_slice work on work.category = 'kernel_dispatch'
         and range.thread_name like 'Stream ' || extract_arg(work.arg_set_id, 'args.stream') || ' ranges, depth 1%'
         and extract_arg(work.arg_set_id, 'args.range_id') = extract_arg(range.arg_set_id, 'args.range_id')
         where range.category = 'gpu_range' group by range.id",
    ];
    let Some([streams, nested, projected]) =
        perfetto::query(&run.trace().file("trace.json"), queries)
    else {
        return;
    };
    assert!(streams.iter().all(|track| track.text("thread_name").starts_with("Stream ")));
    assert_eq!(streams.iter().map(|track| track.number("count")).sum::<u64>(), 1800);
    assert_eq!(nested[0].number("count"), 60);
    assert_eq!(Vec::from_iter(projected.iter().map(|range| range.number("fits"))), [1; 120]);

    let run = annotated(runtime, "kinds return").run();
    let query = "select name from slice where name in ('request', 'before any GPU') or category = 'unfinished'";
    let [odd] = perfetto::query(&run.trace().file("trace.json"), [query]).unwrap();
    let odd = BTreeSet::from_iter(odd.iter().map(|slice| slice.text("name")));
    assert_eq!(odd, ["before any GPU", "never closed (never closed)", "request"].into());
}
