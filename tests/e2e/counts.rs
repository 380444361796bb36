//! With nothing to export, the exit line has the writer's own counts. They must equal a reader's.

use hsatrace_tests::{Workload, export_csv, newest_runtime};

#[track_caller]
pub fn assert_exit_counts_match_the_capture(workload: Workload) {
    let run = workload.set("format", "none").run();
    let export = export_csv(&run.output());
    let words = ["kernel", "cop", "call", "filtered", "unfinished", "unseen", "lost"];
    assert_eq!(words.map(|word| run.count(word)), words.map(|word| export.count(word)));
    assert_ne!(run.count("kernel") + run.count("cop") + run.count("unfinished"), 0);
}

#[test]
fn barriers_failures_and_missing_stamps_are_counted_alike() {
    for line in
        ["signals.cpp mixed", "copies.cpp entry_points", "copies.cpp refused", "hip.hip mixed"]
    {
        let spoil = |sim: &mut hsatrace_tests::SimOptions| {
            sim.odd_stamps = vec!["missing:7".parse().unwrap()]
        };
        let workload = Workload::new(newest_runtime(), line);
        assert_exit_counts_match_the_capture(if line.starts_with("signals") {
            workload.sim(spoil)
        } else {
            workload
        });
    }
}
