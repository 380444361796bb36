//! `hsatrace run`, `export` and `sim` around real programs.

use std::fs;

use hsatrace_tests::{Trace, Workload, build, compile, hsatrace, newest_runtime, on_every_runtime};

on_every_runtime! {
    fn run_traces_a_hip_program_and_ends_with_its_top_kernels(runtime) {
        let run = Workload::new(runtime, "hip.hip mixed").kernel_time("*step*=100us").launched(&[]).run();
        run.assert_trace_matches_log();
        assert!(run.trace().file("trace.json").exists());
        let line_of = |name| run.stderr.lines().position(|line| line.contains(name)).unwrap();
        assert!(line_of("step") < line_of("scale"));
        assert_eq!(run.stdout, "");
    }

    fn sim_and_run_need_nothing_but_the_program(runtime) {
        let program = compile::program(runtime, "hip.hip");
        let run = hsatrace(&[&"sim", &"--", &build().cli, &"run", &"--", &program, &"callbacks"]).assert_success();
        let trace = run.trace();
        assert!(trace.capture().starts_with(run.folder().join("hsatrace-out")));
        assert_eq!(trace.kernels().iter().filter(|row| row.text("Kernel_Name") == "step()").count(), 10);
    }
}

#[test]
fn run_passes_on_input_output_and_the_exit_status() {
    let mut running =
        Workload::new(newest_runtime(), "queues.cpp interactive 7").launched(&[]).spawn();
    running.wait_for("launched");
    running.send("");
    let run = running.finish();
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(7), "launched\n"));
    assert_eq!(run.trace().kernels().len(), 2);
}

#[test]
fn run_exports_the_trace_of_a_program_that_was_killed() {
    let mut running =
        Workload::new(newest_runtime(), "queues.cpp interactive 0").launched(&[]).spawn();
    running.wait_for("launched");
    running.signal_group(libc::SIGINT);
    let run = running.finish();
    assert_eq!(run.status.code(), Some(128 + libc::SIGINT));
    assert_eq!(run.trace().kernels().len(), 1);
    run.assert_trace_matches_log();
}

#[test]
fn flags_name_the_files_and_beat_the_variables() {
    let workload = Workload::new(newest_runtime(), "copies.cpp pipeline").set("name", "variable");
    let run = workload.launched(&["-d", "a folder", "-o", "flag", "-f", "csv"]).run();
    assert_eq!(run.trace().capture(), run.folder().join("a folder/flag_capture.htr"));
    assert!(!run.trace().file("trace.json").exists());
    run.assert_trace_matches_log();
}

#[test]
fn export_repeats_the_files_that_the_library_wrote() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").set("name", "app").run();
    let export = hsatrace(&[&"export", &run.output(), &"-f", &"csv", &"-d", &"."]).assert_success();
    for kind in ["kernel_trace", "memory_copy_trace", "hsa_api_trace", "agent_info"] {
        let name = format!("app_{kind}.csv");
        let [again, first] =
            [export.folder(), &run.output()].map(|folder| fs::read(folder.join(&name)).unwrap());
        assert!(again == first, "{name} differs");
    }
}

#[test]
fn a_second_run_with_the_same_name_keeps_the_first() {
    let named = |line| Workload::new(newest_runtime(), line).set("name", "app");
    let first = named("queues.cpp burst 3 64").run();
    named("queues.cpp burst 5 64").set("output", first.output()).run();
    let mut counts: Vec<_> =
        Trace::all_under(&first.output()).iter().map(|trace| trace.kernels().len()).collect();
    counts.sort();
    assert_eq!(counts, [3, 5]);
}
