//! One binary, so that the tests link once. Each topic is a module.

mod queues;

use hsatrace_tests::{Run, Workload};

/// With each front end and doorbell: this many kernels ran, the trace equals the log, and `check` holds.
#[track_caller]
fn trace_in_every_mode(workload: Workload, kernels: usize, check: impl Fn(&Run)) {
    for workload in workload.in_every_mode() {
        let run = workload.run();
        assert_eq!(run.log().dispatches().count(), kernels, "kernels that ran");
        run.assert_trace_matches_log();
        check(&run);
    }
}
