//! The harness notices each kind of error in a trace, and clears up after a run.

use std::panic::catch_unwind;

use hsatrace_tests::{
    Entry, Kind, Workload, assert_copies_match, assert_kernels_match, buffers_for, newest_runtime,
};

#[test]
fn a_trace_that_differs_from_the_log_fails() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").run();
    run.assert_trace_matches_log();
    let later: fn(&mut Entry) = |entry| {
        entry.start_ns += 5000;
        entry.end_ns += 5000;
    };
    let changes = [
        (Kind::Dispatch, later),
        (Kind::Dispatch, |entry| entry.end_ns += 50),
        (Kind::Dispatch, |entry| entry.name = "beta".into()),
        (Kind::Dispatch, |entry| entry.grid[1] = 2),
        (Kind::Dispatch, |entry| entry.queue += 100),
        (Kind::Dispatch, |entry| entry.finished = false),
        (Kind::Copy, later),
        (Kind::Copy, |entry| entry.bytes += 100),
    ];
    for (number, (kind, change)) in changes.into_iter().enumerate() {
        let (trace, mut log) = (run.trace(), run.log());
        change(log.entries.iter_mut().rfind(|entry| entry.kind == kind).unwrap());
        let compare = if kind == Kind::Copy { assert_copies_match } else { assert_kernels_match };
        assert!(catch_unwind(|| compare(&trace, &log)).is_err(), "change {number} went unnoticed");
    }
}

#[test]
fn the_buffers_of_a_killed_program_go_with_its_folder() {
    // With no room beside the capture, they are in shared memory.
    let workload =
        Workload::new(newest_runtime(), "phases.cpp paused 1").set("disk_reserve", "1PiB");
    let mut running = workload.spawn();
    let folder = running.folder().to_owned();
    running.wait_for("done");
    running.wait_until("its buffers", || !buffers_for(&folder).is_empty());
    let buffers = buffers_for(&folder);
    drop(running);
    assert!(!folder.exists() && !buffers[0].exists());
}
