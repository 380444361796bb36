//! Memory faults, queue errors and resets.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::commanded::export;

const SCALE: &str = "scale(float const*, float*, int)";

/// The run and its report, once it has ended as it does untraced.
#[track_caller]
fn crash(workload: Workload) -> (Run, Value) {
    let (untraced, run) = (workload.clone().untraced().spawn().finish(), workload.spawn().finish());
    assert_ne!(run.status.code(), Some(99), "a check of the workload failed");
    assert_eq!(run.status, untraced.status);
    assert!(!run.status.success());
    assert_eq!(run.stderr.matches("The whole report is in").count(), 1);
    let report = json_in(&run.output(), "fault.json").expect("a fault report");
    (run, report)
}

on_every_runtime! {
    fn a_use_after_free(runtime) {
        let (run, report) = crash(buggy(runtime, "use_after_free"));
        let values = hex(&run.reports("values"), "address");
        assert_eq!(report["address"], values);
        assert_eq!(report["reasons"], json!(["page not present"]));
        assert_eq!(report["gpu"]["name"], "gfx90a");
        let [running] = &report["running"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!((&running["name"], &running["grid"]), (&json!(SCALE), &json!([1 << 20, 1, 1])));
        let arguments = running["arguments"].as_array().unwrap().iter().map(|it| &it["value"][0]);
        let factors = hex(&run.reports("factors"), "address");
        assert_eq!(json!(Vec::from_iter(arguments)), json!([factors, values, "0x100000"]));

        let allocation = &report["allocations"][0];
        assert_eq!(allocation["relation"], "held_until_freed");
        assert_eq!((&allocation["address"], &allocation["bytes"]), (&json!(values), &json!(4 << 20)));
        assert_eq!(allocation["arguments"][0]["index"], 1);
        if has_hip_calls(runtime) {
            assert_eq!(running["launched_by"]["call"], "hipLaunchKernel");
            assert_eq!(allocation["allocated"]["call"], "hipMalloc");
            assert_eq!(allocation["freed"]["call"], "hipFree");
        }
        let finding = format!("use after free: the address was in the 4 MiB at {values}, which argument 1 of {SCALE}");
        assert_says(&run.stderr, &[&finding, "app_fault.json"]);
        assert!(run.stderr.split("app_fault.json").next().unwrap().lines().count() <= 35);
    }

    fn an_overrun(runtime) {
        let (run, report) = crash(buggy(runtime, "overrun"));
        let allocation = &report["allocations"][0];
        assert_eq!(allocation["relation"], "ends_before");
        assert_eq!(allocation["address"], hex(&run.reports("values"), "address"));
        assert_says(&run.stderr, &["Likely an overrun", &format!("argument 1 of {SCALE}")]);
    }

    fn a_device_assert(runtime) {
        let (run, report) = crash(buggy(runtime, "correct").kernel_time("*scale*=assert"));
        assert_eq!(report["status"], "HSA_STATUS_ERROR_EXCEPTION");
        assert_eq!(report["running"][0]["name"], SCALE);
        assert_says(&run.stderr, &["device assert", &format!("Likely in {SCALE}")]);
    }

    fn a_queue_without_a_callback_ends_in_the_runtimes_words(runtime) {
        let workload = stuck(runtime, "queue_error 0").kernel_time("beta=illegal");
        let last_words = |run: &Run| run.stderr.split_once(" inactivated due to").unwrap().1.to_owned();
        let untraced = workload.clone().untraced().spawn().finish();
        let (run, report) = crash(workload);
        assert_eq!(last_words(&run), last_words(&untraced));
        assert_eq!(report["reasons"], json!(["a kernel met an illegal instruction"]));
    }

    fn a_queues_own_callback_still_decides(runtime) {
        for front_end in ["shadow", "proxy"] {
            let workload = stuck(runtime, "queue_error 1").kernel_time("beta=aperture");
            let run = workload.set("queues", front_end).run();
            assert_eq!(run.reports("callback")[0].number("status"), 41);
            let report = json_in(&run.output(), "fault.json").unwrap();
            assert_eq!((&report["queue"], &report["running"][0]["grid"]), (&json!(2), &json!([3, 1, 1])));
        }
    }

    fn a_reset(runtime) {
        if runtime == Runtime::V5_2 {
            return;
        }
        for (failure, reason) in [("reset", "the GPU hung"), ("ecc", "ECC error")] {
            let (run, report) = crash(stuck(runtime, "queue_error 0").kernel_time(&format!("beta={failure}")));
            assert_eq!((&report["kind"], &report["reasons"]), (&json!("reset"), &json!([reason])));
            assert_says(&run.stderr, &["Likely in beta", "missing because the reset", "HW Exception"]);
        }
    }
}

#[test]
fn any_number_of_queue_callbacks_get_a_report_and_their_own_data() {
    let run = stuck(newest_runtime(), "many_callbacks").kernel_time("beta=aperture").run();
    assert_eq!(run.reports("callback")[0].number("nth"), 11);
    assert_eq!(json_in(&run.output(), "fault.json").unwrap()["running"][0]["name"], "beta");
}

#[test]
fn a_correct_program_leaves_no_report() {
    let run = buggy(newest_runtime(), "correct").run();
    assert!(run.only_message().contains("0 unfinished"));
    assert!(!path_in(&run.output(), "fault.json").exists());
}

#[test]
fn a_null_pointer_and_a_pointer_within_a_struct() {
    let run = buggy(newest_runtime(), "null_pointer").spawn().finish();
    assert_says(&run.stderr, &[&format!("null pointer: argument 1 of {SCALE} is null")]);
    let run = buggy(newest_runtime(), "freed_within_a_struct").spawn().finish();
    assert_says(&run.stderr, &["Likely a use after free", "argument 0 of normalise(Tensor)"]);
}

#[test]
fn under_the_launcher_it_names_the_ranges_and_marks_the_timeline() {
    let run = buggy(newest_runtime(), "use_after_free").launched(&[]).spawn().finish();
    assert!(matches!(run.status.code(), Some(3 | 134)), "{}", run.status);
    let report = json_in(&run.output(), "fault.json").unwrap();
    if Runtime::V7_2.is_installed() {
        assert_eq!(report["running"][0]["launched_by"]["ranges"], json!(["clean up", "step 7"]));
        assert_eq!(report["allocations"][0]["freed"]["ranges"], json!(["clean up"]));
    }
    let timeline = fs::read_to_string(path_in(&run.output(), "trace.json")).unwrap();
    assert!(timeline.contains("hsatrace: memory fault on GPU 0"));
    let file = path_in(&run.output(), "fault.json").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);

    let page = run.folder().join("report.html");
    let text = hsatrace(&[&"report", &run.output(), &"--html", &page]).assert_success().stdout;
    let page = fs::read_to_string(page).unwrap();
    assert_says(&text, &["Likely a use after free", "argument 2: 1048576"]);
    assert!(page.contains("Likely a use after free") && !page.contains("argument 2:"));

    let diff = hsatrace(&[&"diff", &run.output(), &run.output(), &"--fail-above=5%"]);
    assert_eq!(diff.status.code(), Some(1));
    assert_says(&diff.stdout, &["Note, after: memory fault on GPU 0"]);
    assert_says(&diff.stderr, &["had a GPU fault"]);
}

#[test]
fn a_crash_of_the_disassembler_leaves_the_exit_status_and_the_source_line() {
    let rocm = tempfile::tempdir().unwrap();
    fs::create_dir(rocm.path().join("lib")).unwrap();
    let comgr = hsatrace_tests::compile::tool(newest_runtime(), "crashes_when_loaded");
    fs::copy(comgr, rocm.path().join("lib/libamd_comgr.so.3")).unwrap();
    let workload = stuck(newest_runtime(), "claims_the_fault").kernel_time("beta=fault");
    let run = workload.env("ROCM_PATH", rocm.path()).launched(&[]).spawn().finish();
    assert_eq!(run.status.code(), Some(7));
    assert_says(&run.stderr, &["stopped (page fault)", "in beta"]);
}

#[test]
fn the_culprit_is_named_while_paused_and_through_a_proxy() {
    for (key, value) in [("start_paused", "on"), ("kernel_exclude", "*scale*"), ("queues", "proxy")]
    {
        let runtime =
            Some(Runtime::V6_3).filter(|it| it.is_installed()).unwrap_or(newest_runtime());
        let run = buggy(runtime, "use_after_free").set(key, value).spawn().finish();
        assert_says(&run.stderr, &["Likely a use after free", &format!("argument 1 of {SCALE}")]);
    }
}

#[test]
fn a_fault_saves_the_flight_recorders_window() {
    let (run, report) = crash(buggy(newest_runtime(), "use_after_free").set("keep_last", "1"));
    let (_files, window) = export(&run.output().join(report["window"].as_str().unwrap()));
    assert!(window.csv("unfinished").iter().any(|row| row.text("Name") == SCALE));
}

#[test]
fn the_programs_own_handler_can_claim_a_fault() {
    let (run, _) = crash(stuck(newest_runtime(), "claims_the_fault").kernel_time("beta=fault"));
    assert_eq!(run.status.code(), Some(7));
    assert_says(&run.stderr, &["at 0xdead000", "No known allocation"]);
}

#[test]
fn without_its_folder_it_still_names_the_kernel() {
    let mut running = stuck(newest_runtime(), "claims_the_fault").kernel_time("beta=fault").spawn();
    running.wait_for("ready");
    fs::remove_dir_all(running.output()).unwrap();
    let run = running.finish();
    assert_eq!(run.status.code(), Some(7));
    assert_says(
        &run.stderr,
        &["Running on queue 1: beta", "calls and ranges are missing", "could not be saved"],
    );
}

fn fault_on_a_stalled_disk(is_stalled_from_the_start: bool) {
    let folder = tempfile::tempdir().unwrap();
    let (disk, faults) = (folder.path().join("disk"), folder.path().join("faults"));
    let stall = fs::File::create(&faults).unwrap();
    let begin_stall = || {
        stall.lock().unwrap();
        fs::write(&faults, "stalled").unwrap();
    };
    is_stalled_from_the_start.then(begin_stall);
    let workload = stuck(newest_runtime(), "claims_the_fault").kernel_time("beta=fault");
    let workload = workload.preloaded("faulty_disk").set("output", &disk);
    let mut running = workload.env("DISK_FOLDER", &disk).env("DISK_FAULTS", &faults).spawn();
    running.wait_for("ready");
    begin_stall();
    let run = running.finish();
    hsatrace(&[&"export", &disk, &"-f", &"none"]);
    assert_eq!(run.status.code(), Some(7));
    assert_says(&run.stderr, &["Running on queue 1: beta", "the disk is stalled"]);
}

#[test]
fn a_stalled_disk_delays_the_end_only_for_a_while() {
    fault_on_a_stalled_disk(false);
}

#[test]
fn a_fault_before_the_capture_exists_waits_a_while_for_it() {
    fault_on_a_stalled_disk(true);
}
