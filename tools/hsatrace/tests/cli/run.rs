//! What `run` records, exports and says.

use crate::sandbox::Sandbox;
use crate::synthetic::column;

#[test]
fn it_exports_and_ends_with_the_top_kernels() {
    let sandbox = Sandbox::new();

    let run = sandbox.hsatrace("run -d out -o app -- $APP pretend kernels=3 exit=7");

    let summary = "     Total  Share     Calls       Mean        Max  Kernel
   2.54 us  66.7%         2    1.27 us    1.27 us  scale
   1.27 us  33.3%         1    1.27 us    1.27 us  ns::add<float>(float*)
hsatrace: 3 kernels, 0 copies, 3 calls; 0 filtered, 0 unfinished, 0 unseen, 0 lost
hsatrace: files: out
hsatrace: timeline: out/app_trace.json (open it in ui.perfetto.dev)
hsatrace: where the time went: hsatrace report out
";
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (Some(7), "", summary));
    assert_eq!(column(&sandbox.path("out/app_kernel_trace.csv"), "Dispatch_Id"), ["1", "2", "3"]);
}

#[test]
fn a_killed_programs_capture_is_sealed_and_exported() {
    let sandbox = Sandbox::new();

    let run = sandbox.hsatrace("run -d out -o app -- $APP pretend kernels=1000 raise=9");

    run.expect(137, "SIGKILL").expect(137, "1000 kernels");
    assert_eq!(column(&sandbox.path("out/app_kernel_trace.csv"), "Kind").len(), 1000);
    assert_eq!(sandbox.files(".buffers"), [""; 0]);
}

#[test]
fn ctrl_c_twice_still_gives_the_whole_trace() {
    let sandbox = Sandbox::new();
    let running = sandbox.start_hsatrace("run -d out -o app -- $APP pretend kernels=30000 wait");
    running.wait_for("waiting");

    running.signal_group(libc::SIGINT);
    hsatrace_tests::wait_until(|| !sandbox.path("out/app_capture.htr.buffers").exists());
    running.signal_group(libc::SIGINT);

    running.wait().expect(130, "30000 kernels");
    assert_eq!(column(&sandbox.path("out/app_kernel_trace.csv"), "Kind").len(), 30_000);
}

#[test]
fn a_traced_child_that_lives_on_is_not_waited_for() {
    let sandbox = Sandbox::new();
    let script =
        "exec 3<&0; $APP pretend kernels=2 wait <&3 >log & until [ -s log ]; do sleep 0.01; done";

    let running = sandbox.start_hsatrace(&format!("run -- bash -c '{script}'"));

    running.wait().expect(0, "2 kernels").expect(0, "is still being traced");
    running.finish();
}

#[test]
fn another_run_in_the_same_folder_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.hsatrace("run -d out -o app -f none -- $APP pretend kernels=5").expect(0, "5 kernels");

    sandbox.hsatrace("run -d out -o app -- $APP pretend kernels=2").expect(0, ": 2 kernels");

    assert_eq!(sandbox.files("_capture.htr").len(), 2);
    assert_eq!(sandbox.files("_kernel_trace.csv").len(), 1);
}

#[test]
fn captures_are_found_under_keys_that_differ_between_processes() {
    let sandbox = Sandbox::new();
    let two = "bash -c '$APP pretend kernels=1; cd /; $APP pretend kernels=2'";

    let run = sandbox.hsatrace(&format!("run -d 'o ut/%tag%/%pid%' -o %hostname%/app -- {two}"));

    run.expect(0, "2 processes: 3 kernels");
    assert_eq!(sandbox.files("/app_trace.json").len(), 2);
}

#[test]
fn a_large_capture_gets_the_command_instead() {
    let sandbox = Sandbox::new();

    let run = sandbox.hsatrace("run -d 'o ut' -o app -- $APP pretend kernels=1 calls=2000000");

    let command = "to export, run: hsatrace export 'o ut/app_capture.htr' -f csv chrome\n";
    run.expect(0, "over 2 M records").expect(0, "scale\n").expect(0, command);
    assert_eq!(sandbox.files(""), ["o ut", "o ut/app_capture.htr"]);
}

#[test]
fn a_failed_export_keeps_the_summary_and_the_exit_status() {
    let sandbox = Sandbox::new();
    let script = "$APP pretend kernels=1; mkdir out/app_kernel_trace.csv";

    let run = sandbox.hsatrace(&format!("run -d out -o app -- bash -c '{script}'"));

    run.expect(0, "1 kernel,").expect(0, "Is a directory").expect(0, "to export, run:");
}

#[test]
fn bad_settings_are_refused_before_the_program_starts() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("my.toml"), "\nformt = 'csv'").unwrap();
    for (script, message) in [
        ("$HSATRACE run --trace kernal", "did you mean kernel?"),
        ("$HSATRACE run --api-include hsa_int", "hsa_init"),
        ("$HSATRACE run --config my.toml", "my.toml:2"),
        ("HSATRACE_DELAY=soon $HSATRACE run", "HSATRACE_DELAY"),
    ] {
        let run = sandbox.shell(&format!("{script} -- echo started")).expect(2, message);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn an_unwritable_folder_costs_one_line_and_the_program_runs() {
    let sandbox = Sandbox::new();

    let run = sandbox.shell("touch file; $HSATRACE run -d file/out -- bash -c 'exit 3'");

    assert_eq!(run.expect(3, "file/out: Not a directory").stderr.lines().count(), 1);
}

#[test]
fn it_says_why_nothing_was_recorded() {
    let sandbox = Sandbox::new();

    sandbox.hsatrace("run true").expect(0, "nothing was recorded: no process loaded");
    sandbox.hsatrace("run --ranks 2-3 true").expect(0, "among the ranks 2-3");
    assert_eq!(sandbox.files(""), [""; 0]);
    let paused = sandbox.hsatrace("run --start-paused -- $APP pretend");
    paused.expect(0, "no kernel, copy or call under start_paused=on");
}

#[test]
fn the_tracer_joins_the_other_tools() {
    let sandbox = Sandbox::new();
    let show = "printenv HSA_TOOLS_LIB HSA_TOOLS_ROCPROFILER_V1_TOOLS HSATRACE_TRACE";

    let run = sandbox.shell(&format!("HSA_TOOLS_LIB=other.so $HSATRACE run --trace copy {show}"));

    let folder = sandbox.libraries.path().to_str().unwrap().replace(' ', "\\ ");
    assert_eq!(run.stdout, format!("{folder}/libtrace.so other.so\n1\ncopy\n"));
}

#[test]
fn a_missing_library_is_named() {
    let run = Sandbox::new().shell("HSATRACE_LIBRARY=/no/libtrace.so $HSATRACE run echo started");
    assert_eq!(run.expect(1, "HSATRACE_LIBRARY: /no/libtrace.so does not exist").stdout, "");
}
