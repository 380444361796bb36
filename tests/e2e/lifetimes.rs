//! Runtimes, processes, threads, queues, signals and descriptors come and go, and no kernel is lost.

use std::fs;
use std::path::Path;

use hsatrace_tests::{
    Run, Workload, assert_kernels_match, compile, export_csv, newest_runtime, on_every_runtime,
};

fn workload(scenario: &str) -> Workload {
    Workload::new(newest_runtime(), &format!("lifetimes.cpp {scenario}"))
}

#[track_caller]
fn traced(workload: &Workload, kernels: usize) -> Run {
    let run = workload.run();
    assert_eq!(run.log().dispatches().count(), kernels);
    run.assert_trace_matches_log();
    run
}

on_every_runtime! {
    fn a_runtime_that_is_started_again_adds_to_the_same_capture(runtime) {
        Workload::new(runtime, "lifetimes.cpp restarted").verify(300, |run| {
            let trace = run.trace();
            assert_eq!((trace.gpus().len(), trace.copies().len()), (1, 3));
            assert_eq!(trace.calls_to("hsa_queue_create").len(), 3);
            assert_eq!(run.stderr.matches(" unseen, ").count(), 1);
        });
    }

    fn kernels_launched_by_destructors_and_exit_handlers(runtime) {
        for shuts_down in ["0", "1"] {
            let workload = Workload::new(runtime, "lifetimes.cpp teardown");
            traced(&workload.arg(compile::tool(runtime, "relay")).arg(shuts_down), 90);
        }
    }

    fn forked_children_leave_the_capture_alone(runtime) {
        traced(&Workload::new(runtime, "lifetimes.cpp forks"), 2000).only_message();
    }

    fn signals_destroyed_the_moment_that_they_complete(runtime) {
        traced(&Workload::new(runtime, "lifetimes.cpp short_signals"), 900);
    }
}

#[test]
fn a_child_or_successor_that_uses_a_gpu_has_a_capture_of_its_own() {
    for scenario in ["fork_and_exec", "fork_after_shutdown", "exec"] {
        let run = workload(scenario).set("name", "app").run();
        export_csv(&run.output());
        let mut counts: Vec<_> = run.traces().iter().map(|trace| trace.kernels().len()).collect();
        counts.sort();
        assert_eq!(counts, [15, 20], "{scenario}");
    }
}

#[test]
fn a_child_that_lives_on_delays_neither_the_tracer_nor_the_launcher() {
    for workload in [workload("lingering_child"), workload("lingering_child").launched(&[])] {
        let run = traced(&workload, 1000);
        let child = run.reports("child")[0].number("pid");
        assert!(Path::new(&format!("/proc/{child}/cwd")).exists());
        assert!(!run.stderr.contains("still being traced"));
    }
}

#[test]
fn thousands_of_short_threads() {
    for kernel in traced(&workload("short_threads 2000"), 2000).trace().kernels() {
        assert_eq!(kernel.number("Thread_Id"), kernel.number("Grid_Size_X"));
    }
}

#[test]
fn thousands_of_short_queues() {
    for front_end in ["shadow", "proxy"] {
        let run = traced(&workload("short_queues 2000").set("queues", front_end), 4000);
        assert_eq!(run.trace().csv("queue_info").len(), 2001);
    }
}

#[test]
fn thousands_of_short_code_objects() {
    let run = traced(&workload("short_code_objects 2000"), 2000);
    assert_eq!(run.trace().csv("code_object_info").len(), 2001);
}

#[test]
fn the_work_of_a_destroyed_queue_stays_unfinished_and_completes_no_signal() {
    for workload in workload("abandoned_queue").in_every_mode() {
        let run = workload.run();
        assert_kernels_match(&run.trace(), &run.log());
        assert_eq!((run.count("kernels"), run.count("unfinished")), (100, 3));
    }
}

#[test]
fn a_batch_submitted_under_a_lock_that_handlers_take() {
    traced(&workload("handler_takes_the_lock"), 50 * 300);
}

#[test]
fn a_program_that_changes_directory_and_reuses_our_descriptors() {
    let run = traced(&workload("daemon 1").set("output", "relative"), 1000);
    for file in 0..20 {
        assert_eq!(fs::read(run.folder().join(format!("own{file}"))).unwrap(), b"");
    }
}

#[test]
fn a_program_that_prints_to_streams_that_it_closed() {
    let run = traced(&workload("daemon 0"), 1000);
    assert_eq!(export_csv(&run.output()).count("kernels"), 1000);
}

#[test]
fn a_program_whose_main_thread_ends_first_exits_with_its_last_thread() {
    let run = Workload::new(newest_runtime(), "stand_in.cpp main_ends_first 3 2 2 584").run();
    assert_eq!((run.stdout.as_str(), run.count("kernels")), ("the last thread ends\n", 0));
}
