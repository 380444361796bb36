//! `keep_last`. `capture/tests/window.rs` has the cases that would take days here.

use std::fs;
use std::path::Path;

use hsatrace_sim_options::Log;
use hsatrace_tests::{CLOCK_TOLERANCE_NS, Row, Running, Trace, Workload, assert_kernels_match};

use crate::commanded::{commanded, count, ctl, dump, export, launches, step};

const WINDOW: u64 = 1 << 20;

fn recorder() -> Workload {
    commanded().set("keep_last", "1").set("format", "none")
}

fn capture_of(program: &Running) -> std::path::PathBuf {
    Trace::all_under(&program.output())[0].capture()
}

/// The capture holds the newest of the first `launched` kernels, with no gap and with their true
/// names and times, and counts the others. Returns how many it holds.
#[track_caller]
fn assert_newest(capture: &Path, log: &Log, launched: u64) -> u64 {
    let (run, trace) = export(capture);
    let numbers = launches(&trace);
    let oldest = numbers[0];
    assert!(oldest > 1, "nothing was dropped");
    assert!(
        numbers.iter().copied().eq(oldest..=launched),
        "{} from {oldest} to {launched}",
        numbers.len()
    );
    let is_kept = |number: u32| (oldest..=launched).contains(&number.into());
    let entries = log.dispatches().filter(|entry| is_kept(entry.grid[0])).cloned().collect();
    assert_kernels_match(&trace, &Log { entries, totals: None });
    let counts = ["filtered", "unfinished", "lost"].map(|word| count(&run.stderr, word));
    assert_eq!(counts, [oldest - 1, 0, 0]);
    assert!(run.stderr.contains("keep_last"));

    // The calls too reach the end without a gap.
    let calls = trace.calls_to("hsa_executable_get_symbol_by_name");
    let number_in =
        |call: &Row| call.text("Arguments").split("after_").nth(1)?.split('_').next()?.parse().ok();
    let called = Vec::<u32>::from_iter(calls.iter().filter_map(number_in));
    let bulk =
        log.dispatches().filter(|it| it.name == "alpha" && u64::from(it.grid[0]) <= launched);
    let made = Vec::from_iter(bulk.flat_map(|entry| [entry.grid[0]; 4]));
    assert!(made.ends_with(&called) && called.len() >= 1000, "{} calls", called.len());
    numbers.len() as u64
}

#[test]
fn a_dump_and_every_kind_of_end_keep_the_newest_window() {
    for ending in ["return", "exit", "_exit", "abort", "kill"] {
        let mut program = recorder().spawn();
        // A late writer could otherwise put the first launch into a block with the newest.
        step(&mut program, "bulk 100");
        ctl(capture_of(&program), "status");
        let early = step(&mut program, "bulk 1900").number("launched");
        // This also makes sure that the writer has come as far as dropping records.
        let dumped = dump(&program);
        let launched = step(&mut program, "bulk 1500").number("launched");
        match ending {
            "return" => {}
            "kill" => program.signal(libc::SIGKILL),
            _ => program.send(&format!("{ending} 1")),
        }
        let run = program.finish();
        let (capture, log) = (run.trace().capture(), run.log());
        // A launch and its calls take a little over 1 KiB.
        assert!(assert_newest(&capture, &log, launched) > 400, "{ending}");
        if ending == "return" {
            assert!(assert_newest(&dumped, &log, early) > 400);
            for file in [capture, dumped] {
                assert!(file.metadata().unwrap().len() < WINDOW + WINDOW / 4);
            }
        }
        let names = fs::read_dir(run.output()).unwrap().map(|entry| entry.unwrap().path());
        assert!(names.into_iter().all(|name| name.extension().unwrap() == "htr"), "{ending}");
    }
}

#[test]
fn a_hang_that_began_long_before_the_window_is_in_it() {
    let mut program = recorder().spawn();
    let blocked = step(&mut program, "block 1");
    let capture = capture_of(&program);
    program.wait_until("the wait", || export(&capture).1.csv("unfinished").len() == 2);
    let launched = step(&mut program, "bulk 8000").number("launched");

    let (run, trace) = export(&dump(&program));
    let unfinished = trace.csv("unfinished");
    let mut names = Vec::from_iter(unfinished.iter().map(|row| row.text("Name")));
    names.sort_unstable();
    assert_eq!(names, ["beta", "hsa_signal_wait_scacquire"]);
    let kernel = unfinished.iter().find(|row| row.text("Name") == "beta").unwrap();
    let submitted = blocked.number("before")..blocked.number("after") + CLOCK_TOLERANCE_NS;
    assert!(submitted.contains(&kernel.number("Submit_Timestamp")));
    let [kernels, filtered] = ["kernels", "filtered"].map(|word| count(&run.stderr, word));
    assert!(filtered > 2000);
    assert_eq!(kernels + filtered + 1, launched);

    step(&mut program, "release 1");
    let run = program.finish().assert_success();
    let (_files, trace) = export(&run.trace().capture());
    assert_eq!((launches(&trace)[0], trace.csv("unfinished")), (1, vec![]));
}

#[test]
fn disk_and_memory_stay_bounded_while_threads_queues_and_code_objects_come_and_go() {
    let mut program = recorder().spawn();
    step(&mut program, "nothing 1");
    let capture = capture_of(&program);
    let mut resident = Vec::new();
    for _ in 0..6 {
        step(&mut program, "churn 60");
        resident.push(step(&mut program, "bulk 300").number("resident"));
        // It answers after a flush, so that there is no backlog.
        ctl(&capture, "status");
        assert!(capture.metadata().unwrap().len() < 2 * WINDOW);
    }
    assert!(resident[5] < resident[2] + 4 * WINDOW, "{resident:?}");
    let run = program.finish().assert_success();
    assert!(assert_newest(&capture, &run.log(), 2160) > 300);
    let (_files, trace) = export(&capture);
    for kind in ["queue_info", "code_object_info"] {
        assert!((3..300).contains(&trace.csv(kind).len()), "{kind}");
    }
    let queues = trace.csv("queue_info");
    let is_listed = |id: &str| queues.iter().any(|queue| queue.text("Queue_Id") == id);
    assert!(trace.kernels().iter().all(|kernel| is_listed(kernel.text("Queue_Id"))));
}

#[test]
fn a_paused_recorder_keeps_its_window_and_its_size() {
    let mut program = recorder().spawn();
    let recorded = step(&mut program, "bulk 2000").number("launched");
    let capture = capture_of(&program);
    ctl(&capture, "pause");
    let launched = step(&mut program, "churn 100").number("launched");
    let run = program.finish().assert_success();
    assert!(capture.metadata().unwrap().len() < WINDOW + WINDOW / 4);
    let numbers = launches(&export(&capture).1);
    assert!(numbers.len() > 400 && numbers.last() == Some(&recorded));
    assert_eq!(count(run.only_message(), "filtered") + numbers.len() as u64, launched);
}
