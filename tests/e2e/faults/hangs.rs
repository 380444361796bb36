//! `hang_timeout`, `hsatrace snapshot`, and `hsatrace report` after a kill.

use hsatrace_capture::Capture;

use super::*;

const DEADLOCK: &str = "Deadlock: queue 1 waits for queue 2, which waits for queue 1.";

fn until_stuck(workload: Workload) -> Running {
    let mut running = workload.spawn();
    running.wait_for("stuck");
    running
}

/// The first snapshot that has `phrase`. A thread's wait shows only once it has begun.
fn snapshot_with(running: &mut Running, phrase: &str) -> String {
    let (pid, mut text) = (running.pid().to_string(), String::new());
    running.wait_until(phrase, || {
        text = hsatrace(&[&"snapshot", &pid]).assert_success().stdout;
        text.contains(phrase)
    });
    text
}

fn wait_for_hang_report(running: &mut Running) -> (String, Value) {
    (wait_for_stderr(running, "app_hang.json"), json_in(&running.output(), "hang.json").unwrap())
}

/// Kills it once its capture has a standstill in which a thread waits.
fn report_after_a_kill(mut running: Running) -> String {
    let capture = path_in(&running.output(), "capture.htr");
    running.wait_until("a standstill", || {
        let state = Capture::open(&capture).unwrap().catalog().standstill.clone();
        state.is_some_and(|state| !state.threads.is_empty())
    });
    hsatrace(&[&"report", &kill(running).output()]).assert_success().stdout
}

on_every_runtime! {
    fn an_endless_kernel(runtime) {
        let workload = buggy(runtime, "correct").kernel_time("*scale*=never");
        let mut running = workload.set("hang_timeout", "1s").set("keep_last", "1").spawn();
        let (stderr, report) = wait_for_hang_report(&mut running);
        assert_says(&stderr, &["hang on GPU 0", "=> scale(float const*, float*, int) has not finished"]);
        assert_says(&stderr, &[&format!("`hsatrace snapshot {}` reads them", running.pid())]);
        assert_eq!(report["running"][0]["grid"], json!([1 << 20, 1, 1]));
        assert!(report["queues"][0]["still_ns"].as_u64().unwrap() >= 1_000_000_000);
        assert!(running.output().join(report["window"].as_str().unwrap()).exists());
        let wait = &report["threads"][0];
        if has_hip_calls(runtime) {
            assert_eq!(wait["call"], "hipDeviceSynchronize");
        }
        assert_eq!(wait["waits_on"][0]["completed_by"][0]["queue"], report["queue"], "{report:#}");
        assert_says(&report_after_a_kill(running), &["=> scale(float const*, float*, int) ha"]);
    }

    fn a_deadlock_of_two_queues_is_reported_once_and_left_alone(runtime) {
        for front_end in ["shadow", "proxy"] {
            let workload = stuck(runtime, "deadlock 1").set("queues", front_end);
            let mut running = until_stuck(workload.set("hang_timeout", "1s"));
            let (stderr, report) = wait_for_hang_report(&mut running);
            assert_says(&stderr, &[DEADLOCK, "(multi-producer)", "due from packet 1 of queue 2: beta"]);
            assert_eq!((&report["cycles"], &report["running"]), (&json!([[1, 2]]), &json!([])));
            assert_says(&snapshot_with(&mut running, "In hsa_signal_wait_scacquire"), &[DEADLOCK]);

            let run = running.finish().assert_success();
            assert_eq!(run.stderr.matches("hsatrace: hang").count(), 1);
            let awaited = &report["threads"][0]["waits_on"][0];
            assert_eq!(awaited["handle"], hex(&run.reports("first_done"), "handle"));
            assert_eq!(awaited["completed_by"][0]["name"], "alpha");
            assert_eq!(run.log().dispatches().count(), 3);
        }
    }

    fn a_snapshot_leaves_a_healthy_program_unchanged(runtime) {
        let mut running = stuck(runtime, "healthy").kernel_time("alpha=1ms").spawn();
        running.wait_for("busy");
        let text = snapshot_with(&mut running, "running: alpha");
        assert!(!text.contains("Deadlock"), "{text}");
        let run = running.finish().assert_success();
        assert_eq!(run.count("kernels"), run.reports("ran")[0].number("kernels"));
        assert_eq!(run.stderr.lines().filter(|line| line.contains("snapshot")).count(), 0);
        run.assert_trace_matches_log();
    }
}

#[test]
fn a_killed_programs_capture_shows_the_same_deadlock() {
    let report = report_after_a_kill(until_stuck(stuck(newest_runtime(), "deadlock 1")));
    assert_says(&report, &[DEADLOCK, "due from packet 1 of queue 2: beta", "In hsa_signal_wait"]);
}

#[test]
fn the_records_alone_show_a_deadlock_of_barriers() {
    let run = kill(until_stuck(stuck(newest_runtime(), "deadlock 0")));
    let report = hsatrace(&[&"report", &"--json", &run.output()]).assert_success().stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["hangs"][0]["cycles"], json!([[1, 2]]));
    let page = run.folder().join("report.html");
    hsatrace(&[&"report", &run.output(), &"--html", &page]).assert_success();
    assert!(fs::read_to_string(page).unwrap().contains(DEADLOCK));
}

#[test]
fn a_run_that_ended_well_has_no_hang() {
    let run = stuck(newest_runtime(), "forgotten_signal").run();
    assert!(!hsatrace(&[&"report", &run.output()]).assert_success().stdout.contains("Unfinished"));
}

#[test]
fn a_signal_that_nobody_completes_and_one_that_a_copy_does() {
    let mut running = until_stuck(stuck(newest_runtime(), "forgotten_signal"));
    let text = snapshot_with(&mut running, "waiting: alpha");
    let gate = hex(&running.finish().assert_success().reports("gate"), "handle");
    assert_says(&text, &[&format!("Queue 1 waits for signal {gate}, which no submitted work")]);

    let mut running = until_stuck(stuck(newest_runtime(), "waits_for_a_copy"));
    let text = snapshot_with(&mut running, "Copying 4 KiB");
    assert_says(&text, &["(now 1), due from a copy on GPU 0"]);
    running.finish().assert_success();
}

#[test]
fn a_slot_that_is_never_filled() {
    for front_end in ["shadow", "proxy"] {
        let runtime =
            Some(Runtime::V6_3).filter(|it| it.is_installed()).unwrap_or(newest_runtime());
        let workload = stuck(runtime, "unfilled").set("queues", front_end);
        let mut running = until_stuck(workload.set("hang_timeout", "500ms"));
        let finding = format!("Packet 2 of queue 1 was reserved by thread {}", running.pid());
        assert_says(&wait_for_hang_report(&mut running).0, &[&finding, "never filled"]);
        let text = snapshot_with(&mut running, "never filled");
        assert_says(&text, &[&finding, "packet 3, waiting: beta"]);
        assert_says(&report_after_a_kill(running), &[&finding, "never filled"]);
    }
}

/// A proxy, since the other front end passes such a packet on after two seconds.
#[test]
fn a_slot_that_is_never_rung() {
    if Runtime::V6_3.is_installed() {
        let workload = stuck(Runtime::V6_3, "unrung").set("queues", "proxy");
        let mut running = until_stuck(workload.set("hang_timeout", "500ms"));
        let (stderr, _) = wait_for_hang_report(&mut running);
        assert_says(&stderr, &["its doorbell was never rung", "packet 0, never rung: beta"]);
        running.finish().assert_success();
    }
}

#[test]
fn by_default_a_missing_doorbell_is_made_good_and_told() {
    let mut running = until_stuck(stuck(newest_runtime(), "unrung"));
    let capture = path_in(&running.output(), "capture.htr");
    running.wait_until("the note", || {
        Capture::open(&capture).is_ok_and(|it| !it.catalog().notes.is_empty())
    });
    let run = running.finish().assert_success();
    assert_says(&run.stderr, &["waited for a doorbell that never came"]);
    let report = hsatrace(&[&"report", &run.output()]).assert_success().stdout;
    assert!(report.contains("never came") && !report.contains("calls are missing"), "{report}");
}

#[test]
fn the_rank_that_did_not_enter_the_collective() {
    let folder = tempfile::tempdir().unwrap();
    let start = |rank: u32| {
        let workload = Workload::new(newest_runtime(), "hangs.cpp collective 1");
        let workload = workload.kernel_time("*Kernelf=never").set("output", folder.path());
        until_stuck(workload.env("RANK", rank.to_string()).set("run", "job"))
    };
    let ranks = [0, 1, 2].map(start);
    let findings = [
        "=> rank 1 did not enter the collective: it has no work in flight; its last collective was ncclKernel(int).",
        "=> In ncclKernel(float): rank 0, rank 2.",
    ];
    assert_says(&hsatrace(&[&"snapshot", &folder.path()]).assert_success().stdout, &findings);
    drop(ranks.map(kill));
    assert_says(&hsatrace(&[&"report", &folder.path()]).assert_success().stdout, &findings);
}
