//! However a process ends, it ends as it would untraced, and its finished work is in the capture.

use hsatrace_tests::{
    Row, Run, Runtime, Workload, assert_kernels_match, build, compile, export_csv, newest_runtime,
    on_every_runtime,
};

fn unfinished(run: &Run, kind: &str) -> Vec<Row> {
    run.trace().csv("unfinished").into_iter().filter(|row| row.text("Kind") == kind).collect()
}

/// Ends the workload untraced and traced, and returns the traced run, exported.
#[track_caller]
fn survives(runtime: Runtime, how: &str, beta: &str) -> Run {
    let workload = Workload::new(runtime, &format!("deaths.cpp after_kernels {how}"));
    let workload = workload.kernel_time(&format!("beta={beta}"));
    let (untraced, run) = (workload.clone().untraced().spawn().finish(), workload.spawn().finish());
    assert_ne!(run.status.code(), Some(99), "a check of the workload failed");
    assert_eq!(run.status, untraced.status, "{how}");
    if run.messages().iter().all(|message| message.contains("memory fault")) {
        assert_eq!(export_csv(&run.output()).count("lost"), 0);
    }
    assert_eq!(run.trace().kernels().len(), 1500, "{how}");
    assert_kernels_match(&run.trace(), &run.log());
    run
}

on_every_runtime! {
    fn an_exit_writes_the_files_itself(runtime) {
        for how in ["return", "exit", "exit_on_a_thread"] {
            assert_eq!(survives(runtime, how, "0").count("kernels"), 1500);
        }
    }

    fn a_gpu_fault(runtime) {
        let run = survives(runtime, "wait_for_beta", "fault");
        assert!(!run.status.success() && run.stderr.contains("Memory access fault"));
        assert_eq!(unfinished(&run, "KERNEL_DISPATCH")[0].text("Name"), "beta");
    }

    fn an_exit_with_a_kernel_that_never_ends(runtime) {
        for how in ["exit_during_beta", "return_during_beta"] {
            let run = survives(runtime, how, "never");
            assert_eq!(unfinished(&run, "KERNEL_DISPATCH")[0].text("Name"), "beta");
            assert_eq!(run.count("unfinished"), 1);
        }
    }

    fn an_exit_while_other_threads_launch(runtime) {
        let run = Workload::new(runtime, "deaths.cpp exit_while_busy").spawn().finish();
        assert_eq!(run.status.code(), Some(3));
        assert_eq!(alphas(&run), 1500);
    }
}

fn alphas(run: &Run) -> usize {
    run.trace().kernels().iter().filter(|row| row.text("Kernel_Name") == "alpha").count()
}

#[test]
fn an_end_that_runs_no_code_of_ours() {
    for how in ["_exit", "quick_exit", "abort", "SIGSEGV", "SIGTERM", "SIGKILL", "exec"] {
        let run = survives(newest_runtime(), how, "0");
        assert_eq!(run.trace().csv("unfinished"), [], "{how}");
        assert_eq!(run.trace().calls_to("hsa_queue_add_write_index_screlease").len(), 1500);
    }
}

/// The interrupted thread holds its queue's lock, and the program's destructors shut the runtime down.
#[test]
fn an_exit_from_a_signal_handler_that_interrupts_a_launch() {
    let neighbour = compile::tool(newest_runtime(), "neighbour");
    let workload = Workload::new(newest_runtime(), "deaths.cpp exit_in_a_handler")
        .env("HSA_TOOLS_LIB", format!("{} {}", neighbour.display(), build().library.display()))
        .env("NEIGHBOUR", "wrappers");
    let run = workload.spawn().finish();
    assert_eq!(run.status.code(), Some(3));
    assert!(run.only_message().contains("hsatrace export"));
    export_csv(&run.output());
    assert_eq!(alphas(&run), 1500);
}

#[test]
fn the_launcher_exports_after_any_death_and_passes_the_status_on() {
    for (how, status) in [("_exit", 5), ("SIGKILL", 128 + 9), ("wait_for_beta", 128 + 6)] {
        let workload = Workload::new(newest_runtime(), &format!("deaths.cpp after_kernels {how}"));
        let run = workload.kernel_time("beta=fault").launched(&["-f", "csv"]).spawn().finish();
        assert_eq!((run.status.code(), run.count("kernels")), (Some(status), 1500));
        assert_kernels_match(&run.trace(), &run.log());
    }
}

#[test]
fn a_capture_can_be_exported_while_it_is_written() {
    let mut running = Workload::new(newest_runtime(), "deaths.cpp unwatched").spawn();
    let output = running.output();
    running.wait_for("launched");
    let first = export_csv(&output);
    assert!(first.stderr.contains("is still being traced"));
    assert_eq!(first.count("kernel") + first.count("unfinished"), 1500);
    running
        .wait_until("work that nobody waits for", || export_csv(&output).count("kernel") == 1500);
    running.send("");
    running.wait_for("finished");
    assert_eq!(export_csv(&output).count("kernels"), 1510);
    running.finish().assert_success().assert_trace_matches_log();
}

#[test]
fn an_exit_right_after_the_last_kernel_never_loses_one() {
    let workload =
        Workload::new(newest_runtime(), "signals.cpp exit_at_once").set("format", "none");
    for _ in 0..100 {
        assert_eq!(workload.run().count("kernels"), 400);
    }
}
