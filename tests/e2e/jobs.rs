//! Jobs of several processes keep a capture each, and get one summary.

use std::fs;

use hsatrace_tests::{
    Run, Trace, Workload, assert_kernels_match, build, export_csv, newest_runtime,
};

const MPIRUN: [&str; 7] =
    ["mpirun", "--allow-run-as-root", "--oversubscribe", "--host", "localhost:8", "-n", "8"];

fn eight_ranks() -> Workload {
    let workload = Workload::new(newest_runtime(), "jobs.cpp rank").sim(|sim| sim.gpus = 8);
    workload.env_remove("HSATRACE_OUTPUT")
}

/// Rank R ran 100 + R kernels on GPU R.
#[track_caller]
fn assert_each_rank_has_its_trace(run: &Run) {
    let (mut traces, mut logs) = (run.traces(), run.logs());
    assert_eq!((traces.len(), logs.len()), (8, 8));
    traces.sort_by_cached_key(|trace| trace.kernels().len());
    logs.sort_by_key(|(_, log)| log.dispatches().count());
    for (trace, (_, log)) in traces.iter().zip(&logs) {
        assert_kernels_match(trace, log);
        assert_eq!(trace.capture().parent(), traces[0].capture().parent());
    }
}

#[track_caller]
fn assert_one_summary(run: &Run) {
    assert_eq!(run.stderr.matches(" unseen, ").count(), 1);
    assert_eq!(run.count("kernels"), (100..108).sum::<u64>());
}

#[test]
fn mpirun_under_the_launcher() {
    let run = eight_ranks().wrapped(&MPIRUN).launched(&["-o", "app"]).run();
    assert_each_rank_has_its_trace(&run);
    assert_one_summary(&run);
}

#[test]
fn a_launcher_for_each_rank_under_mpirun() {
    let launcher = [build().cli.to_str().unwrap(), "run", "-o", "app", "--"];
    let run = eight_ranks().untraced().wrapped(&[&MPIRUN[..], &launcher].concat()).run();
    assert_each_rank_has_its_trace(&run);
    assert_one_summary(&run);
}

#[test]
fn the_library_alone_under_mpirun() {
    let run = eight_ranks().set("name", "app").wrapped(&MPIRUN).run();
    assert_each_rank_has_its_trace(&run);
    assert_one_summary(&export_csv(&run.folder().join("hsatrace-out")));
}

#[test]
fn equal_pids_in_different_containers() {
    let contained = |line| {
        let unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
        Workload::new(newest_runtime(), line).wrapped(&unshare)
    };
    let mut first = contained("queues.cpp interactive 0").spawn();
    first.wait_for("launched");
    let second = contained("queues.cpp burst 5 64").set("output", first.output()).run();
    let first = first.finish().assert_success();
    assert_eq!((first.logs()[0].0, second.logs()[0].0), (1, 1));
    let mut traces = Trace::all_under(&first.output());
    traces.sort_by_cached_key(|trace| trace.kernels().len());
    assert_kernels_match(&traces[0], &first.log());
    assert_kernels_match(&traces[1], &second.log());
}

#[test]
fn workers_that_are_terminated_and_killed() {
    let workload = Workload::new(newest_runtime(), "jobs.cpp workers").sim(|sim| sim.gpus = 4);
    assert_eq!(workload.clone().launched(&["-f", "csv"]).run().count("kernels"), 4000);
    let run = workload.env_remove("HSATRACE_OUTPUT").run();
    export_csv(&run.folder().join("hsatrace-out"));
    let counts: Vec<_> = run.traces().iter().map(|trace| trace.kernels().len()).collect();
    assert_eq!(counts, [1000; 4]);
}

#[test]
fn ctrl_c_with_a_worker_that_ignores_it() {
    let workload = Workload::new(newest_runtime(), "jobs.cpp stubborn_worker");
    let mut running = workload.launched(&["-f", "csv"]).spawn();
    running.wait_for("worker");
    running.signal_group(libc::SIGINT);
    let run = running.finish();
    let worker = run.reports("worker")[0].number("pid");
    assert_eq!(fs::read_link(format!("/proc/{worker}/cwd")).unwrap(), run.folder());
    // SAFETY: it is still the worker's id, as its folder has just shown.
    unsafe { libc::kill(worker as i32, libc::SIGKILL) };
    assert_eq!((run.status.code(), run.count("kernels")), (Some(128 + libc::SIGINT), 2000));
}
