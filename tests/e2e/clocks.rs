//! Times stay true under drift and across suspends, and odd stamps are kept as they came.

use std::time::Duration;

use hsatrace_capture::clock::boot_ns;
use hsatrace_sim_options::Oddity;
use hsatrace_tests::{
    CLOCK_TOLERANCE_NS, Row, Run, Workload, export_csv, newest_runtime, times_agree,
};

const HOUR: Duration = Duration::from_secs(3600);

fn with_time_machine(line: &str) -> Workload {
    Workload::new(newest_runtime(), line).preloaded("time_machine")
}

#[test]
fn an_hour_of_drift_that_ends_in_a_death() {
    for (ppm, steps) in [(100.0, "360 10"), (-100.0, "1 3600")] {
        let workload = with_time_machine(&format!("phases.cpp long_run {steps}"));
        let run = workload.env("HIDE_TSC", "1").sim(|sim| sim.drift_ppm = vec![ppm]).run();
        export_csv(&run.output());
        run.assert_trace_matches_log();
        let kernels = run.trace().kernels();
        assert!(kernels.last().unwrap().start() - kernels[0].start() > HOUR.as_nanos() as u64);
    }
}

/// Each phase's wait lies within the phase, and so do its kernels.
#[track_caller]
fn assert_calls_and_kernels_stay_together(run: &Run) {
    // A time that is only extrapolated from a fresh sample is less exact.
    const TOLERANCE_NS: u64 = 100 * CLOCK_TOLERANCE_NS;
    run.assert_trace_matches_log();
    let (kernels, waits) =
        (run.trace().kernels(), run.trace().calls_to("hsa_signal_wait_scacquire"));
    let phases = run.reports("phase");
    assert_eq!(kernels.len(), 10 * phases.len());
    for (phase, kernels) in phases.iter().zip(kernels.chunks(10)) {
        let period = phase.number("start") - TOLERANCE_NS..phase.number("end") + TOLERANCE_NS;
        let is_within = |row: &Row| period.contains(&row.start()) && period.contains(&row.end());
        assert!(kernels.iter().all(is_within) && waits.iter().any(is_within), "{period:?}");
    }
}

#[test]
fn two_suspends_that_stop_the_host_counter_and_restart_the_gpus() {
    let resumes = [1, 2].map(|hours| boot_ns() / 1_000_000_000 + hours * HOUR.as_secs());
    let workload = with_time_machine(&format!("phases.cpp suspends {} {}", resumes[0], resumes[1]));
    let restarts = resumes.map(|resume| Duration::from_secs(resume - 1));
    assert_calls_and_kernels_stay_together(
        &workload.sim(|sim| sim.clock_restarts = restarts.into()).run(),
    );
}

#[test]
fn a_runtime_whose_clock_is_an_hour_off() {
    let workload = Workload::new(newest_runtime(), "phases.cpp suspends");
    assert_calls_and_kernels_stay_together(
        &workload.sim(|sim| sim.system_clock_offset = Some(HOUR)).run(),
    );
}

/// The seventh kernels have signals of the program's, and the others ours.
#[test]
fn inverted_and_overlapping_stamps_are_kept_and_missing_ones_are_counted() {
    let odd = ["inverted:5", "missing:4", "overlap:3"].map(|rule| rule.parse().unwrap());
    let workload = Workload::new(newest_runtime(), "queues.cpp launches 420 64");
    let run = workload.sim(|sim| sim.odd_stamps = odd.into()).launched(&[]).run();
    let (log, trace) = (run.log(), run.trace());
    let (missing, stamped): (Vec<_>, Vec<_>) =
        log.dispatches().partition(|entry| entry.odd == Some(Oddity::Missing));
    assert_eq!(
        (missing.len(), run.count("unfinished"), trace.csv("unfinished").len()),
        (84, 84, 84)
    );

    let mut rows = trace.kernels();
    rows.sort_by_cached_key(|row| row.number("Grid_Size_X"));
    assert_eq!(rows.len(), stamped.len());
    for (row, entry) in rows.iter().zip(stamped) {
        let is_inverted = entry.odd == Some(Oddity::Inverted);
        assert_eq!(row.text("Flags") == "INVERTED", is_inverted, "{row:?}");
        if entry.odd == Some(Oddity::Overlap) {
            assert!(row.start() < entry.start_ns + CLOCK_TOLERANCE_NS);
            let stamped_ns = 10 * (entry.end_ticks - entry.start_ticks);
            assert!((row.end() - row.start()).abs_diff(stamped_ns) <= 20 + stamped_ns / 1000);
        } else {
            let (start, end) =
                if is_inverted { (row.end(), row.start()) } else { (row.start(), row.end()) };
            assert!(times_agree(start, end, entry), "{row:?} for {entry:?}");
        }
    }
    assert_eq!(run.count("with the end before the start"), 84);
}
