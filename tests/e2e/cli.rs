//! The launcher in odd places, and what `export` makes of real programs.

use hsatrace_tests::{Trace, Workload, build, hsatrace, newest_runtime, perfetto};

#[test]
fn the_runtime_loads_the_library_from_a_path_with_spaces_and_quotes() {
    let folder = tempfile::TempDir::with_prefix(r#"my "odd" \ folder"#).unwrap();
    std::os::unix::fs::symlink(&build().library, folder.path().join("libtrace.so")).unwrap();
    let workload = Workload::new(newest_runtime(), "queues.cpp burst 5 64").launched(&[]);
    let run =
        workload.env("HSATRACE_LIBRARY", folder.path()).env("HSA_TOOLS_LIB", &build().library);
    run.run().assert_trace_matches_log();
}

#[test]
fn export_shows_what_a_hung_program_waits_for_and_recovers_it_once_killed() {
    let workload = Workload::new(newest_runtime(), "queues.cpp interactive 0");
    let mut running = workload.kernel_time("beta=never").spawn();
    running.wait_for("launched");
    running.send("");
    let output = running.output();
    let unfinished = || {
        hsatrace(&[&"export", &output]).assert_success();
        let rows = Trace::all_under(&output)[0].csv("unfinished");
        Vec::from_iter(
            rows.iter().map(|row| format!("{} {}", row.text("Status"), row.text("Name"))),
        )
    };
    let is_hung = |rows: Vec<String>| {
        let waits = |row: &String| row.starts_with("NEVER_RETURNED hsa_signal_wait");
        rows.contains(&"UNFINISHED beta".into()) && rows.iter().any(waits)
    };

    running.wait_until("the hang to show", || is_hung(unfinished()));
    running.signal(libc::SIGKILL);
    let run = running.finish();

    assert!(is_hung(unfinished()));
    assert_eq!(run.trace().kernels().len(), 1);
    let query = "select name from slice where category = 'unfinished'";
    if let Some([marks]) = perfetto::query(&run.trace().file("trace.json"), [query]) {
        assert_eq!(marks.len(), run.trace().csv("unfinished").len());
    }
}

#[test]
fn export_resolves_the_call_stacks_that_the_library_leaves_as_addresses() {
    let workload = Workload::new(newest_runtime(), "queues.cpp burst 1 64");
    let run = workload.set("backtrace", "hsa_queue_create").run();
    let frames = || run.trace().csv("backtrace");
    assert_eq!((frames()[0].text("Function"), frames()[0].text("File")), ("hsa_queue_create", ""));

    hsatrace(&[&"export", &run.output()]).assert_success();

    let frames = frames();
    let caller =
        frames.iter().find(|frame| frame.text("File").ends_with("hsa_workload.h")).unwrap();
    let source = include_str!("../workloads/hsa_workload.h");
    let line = source.lines().nth(caller.number("Line") as usize - 1).unwrap();
    assert!(line.contains("hsa_queue_create("), "{caller:?}");
    assert!(frames.iter().any(|frame| frame.text("Caller") == "main"));
}
