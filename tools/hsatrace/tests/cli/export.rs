//! What `export` reads, and what it says of files that it cannot.

use crate::sandbox::Sandbox;
use crate::synthetic::{builder, call, column, function, span};
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::Module;
use hsatrace_capture::event::{Call, Event};
use hsatrace_tests::wait_until;
use std::fs;
use std::time::UNIX_EPOCH;

fn with_capture(steps: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("HSATRACE_OUTPUT=out HSATRACE_NAME=app $APP pretend {steps}"));
    sandbox
}

#[test]
fn files_go_beside_the_capture_or_where_asked() {
    let sandbox = with_capture("kernels=2");

    sandbox.hsatrace("export out/app_capture.htr -f chrome").expect(0, "2 kernels");
    sandbox.hsatrace("export out -f csv chrome -d 'new/pl ace'").expect(0, "files: new/pl ace\n");

    assert_eq!(sandbox.files(".json"), ["new/pl ace/app_trace.json", "out/app_trace.json"]);
    assert_eq!(sandbox.files("_kernel_trace.csv"), ["new/pl ace/app_kernel_trace.csv"]);
}

#[test]
fn names_are_spelled_as_the_run_had_it_unless_chosen_anew() {
    let sandbox = Sandbox::new();
    sandbox.hsatrace("run -d out -o app --kernel-names short -f none -- $APP pretend kernels=2");
    for (flag, name) in [
        ("", "add"),
        ("--kernel-names full", "void ns::add<float>(float*)"),
        ("--kernel-names mangled", "_ZN2ns3addIfEEvPT_.kd"),
    ] {
        sandbox.hsatrace(&format!("export out {flag}")).expect(0, "");
        assert_eq!(column(&sandbox.path("out/app_kernel_trace.csv"), "Kernel_Name")[1], name);
    }
}

#[test]
fn only_the_latest_run_is_taken_unless_more_are_named() {
    let sandbox = Sandbox::new();
    let run = |id, kernels| format!("HSATRACE_RUN={id} $APP pretend kernels={kernels};");
    sandbox.shell(&[run("z-old", 10), run("a-new", 1), run("a-new", 2)].concat());

    sandbox.hsatrace("export").expect(0, "2 processes: 3 kernels").expect(0, "1 older run");
    assert!(sandbox.files(".csv").iter().all(|file| file.starts_with("hsatrace-out/a-new/")));

    sandbox.hsatrace("export hsatrace-out/z-old").expect(0, ": 10 kernels");
    sandbox.hsatrace("export hsatrace-out/* hsatrace-out").expect(0, "3 processes: 13 kernels");
}

#[test]
fn a_dump_is_exported_only_by_its_path() {
    let sandbox = with_capture("kernels=2");
    fs::copy(sandbox.path("out/app_capture.htr"), sandbox.path("out/app_dump1.htr")).unwrap();

    sandbox.hsatrace("export out -f chrome").expect(0, "hsatrace: 2 kernels");
    sandbox.hsatrace("export out/app_dump1.htr -f chrome").expect(0, "2 kernels");

    assert_eq!(sandbox.files(".json"), ["out/app_dump1_trace.json", "out/app_trace.json"]);
}

#[test]
fn a_running_program_is_read_and_later_its_remains() {
    let sandbox = Sandbox::new();
    let running = sandbox.start("HSATRACE_OUTPUT=out exec $APP pretend kernels=7 wait");
    running.wait_for("waiting");

    sandbox.hsatrace("export out").expect(0, "7 kernels").expect(0, "still being traced");
    running.signal(libc::SIGKILL);
    running.wait();
    let killed = sandbox.hsatrace("export out").expect(0, "7 kernels");

    assert!(!killed.stderr.contains("still"));
    assert_eq!(sandbox.files(".buffers"), [""; 0]);
}

#[test]
fn what_is_no_capture_gives_its_name_and_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.hsatrace("export").expect(1, "there is no run in");
    sandbox.shell("mkdir empty; mkfifo pipe; touch zero; seq 100 >text");
    for message in [
        "missing: No such file",
        "empty: there is no capture",
        "pipe: neither a file nor a folder",
        "zero: the capture was cut after 0 bytes",
        "text: not an hsatrace capture",
    ] {
        let (path, _) = message.split_once(':').unwrap();
        let run = sandbox.hsatrace(&format!("export {path}")).expect(1, message);
        assert_eq!(run.stderr.lines().count(), 1);
    }
}

#[test]
fn a_foreign_file_does_not_cost_its_neighbours() {
    let sandbox = with_capture("kernels=2");
    fs::write(sandbox.path("out/a_capture.htr"), "text").unwrap();

    let run = sandbox.hsatrace("export out");

    run.expect(1, "out/a_capture.htr: not an hsatrace capture").expect(1, "2 kernels");
}

#[test]
fn damage_is_an_error_and_the_rest_is_exported() {
    let sandbox = with_capture("kernels=20000");
    let path = sandbox.path("out/app_capture.htr");
    let mut bytes = fs::read(&path).unwrap();
    let middle = bytes.len() / 2;

    fs::write(&path, &bytes[..middle]).unwrap();
    sandbox.hsatrace("export out").expect(1, "out/app_capture.htr: the capture is cut short");
    bytes[middle] ^= 0xff;
    fs::write(&path, bytes).unwrap();
    sandbox.hsatrace("export out").expect(1, "out/app_capture.htr: the capture is damaged");

    assert!(column(&sandbox.path("out/app_kernel_trace.csv"), "Kind").len() > 10_000);
}

#[test]
fn a_long_file_is_the_same_on_any_number_of_cores_or_is_not_there() {
    let sandbox = with_capture("kernels=200000");

    let limited = sandbox.shell("ulimit -f 12000; $HSATRACE export out -f csv");
    limited.expect(1, "cannot write out/app_kernel_trace.csv: File too large");
    assert_eq!(sandbox.files(""), ["out", "out/app_capture.htr"]);

    sandbox.hsatrace("export out -f csv -d many").expect(0, "200000 kernels");
    let one_core = "taskset -c $(awk '/Cpus_allowed_list/ {print $2 + 0}' /proc/self/status)";
    sandbox.shell(&format!("{one_core} $HSATRACE export out -f csv -d one")).expect(0, "");
    sandbox.shell("cmp {one,many}/app_kernel_trace.csv").expect(0, "");
}

#[test]
fn an_interrupted_export_leaves_no_partial_file() {
    let sandbox = with_capture("calls=2000000");
    let running = sandbox.start_hsatrace("export out");
    wait_until(|| fs::read_dir(sandbox.path("out")).unwrap().count() > 1);

    running.signal(libc::SIGINT);

    running.wait().expect(1, "interrupted");
    assert_eq!(sandbox.files(""), ["out", "out/app_capture.htr"]);
}

/// Prints a return address in `inner`, which is inlined into `main`. It is loaded where it is linked.
const CALLER: &str = r#"#include <stdio.h>
__attribute__((noinline)) void show(void) { printf("%lu", (unsigned long)__builtin_return_address(0)); }
__attribute__((always_inline)) static inline void inner(void) {
    show();
}
int main(void) {
    inner();
}"#;

#[test]
fn call_stacks_get_functions_files_and_lines_unless_the_program_changed() {
    const BIAS: u64 = 0x5500_0000_0000;
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("app.c"), CALLER).unwrap();
    let shown = sandbox.shell("cc -g -no-pie app.c -o app && ./app").expect(0, "").stdout;
    let modified = sandbox.path("app").metadata().unwrap().modified().unwrap();
    let mut builder = builder(&sandbox.path("app_capture.htr"), "run", &[]);
    builder.define(Definition::Module(Module {
        path: sandbox.path("app").display().to_string(),
        bias: BIAS,
        start: BIAS,
        end: 2 * BIAS,
        modified_ns: modified.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64,
        seen_ns: 0,
    }));
    let stack = &[BIAS + shown.parse::<u64>().unwrap(), 0x1001];
    builder.add(Event::Call(&Call { stack, ..call(function("hsa_init"), 1, span(1, 2), &[]) }));
    builder.finish().unwrap();
    let frames = |name| column(&sandbox.path("app_backtrace.csv"), name);

    sandbox.hsatrace("export .").expect(0, "1 call");
    assert_eq!(frames("Caller"), ["inner", "main", ""]);
    assert_eq!(frames("Line"), ["4", "7", ""]);
    assert!(frames("File")[0].ends_with("/app.c"));
    assert!(fs::read_to_string(sandbox.path("app_trace.json")).unwrap().contains("[\"inner at /"));

    sandbox
        .shell("touch -d tomorrow app; $HSATRACE export .")
        .expect(0, "has changed since the run");
    assert_eq!(frames("Caller"), ["", ""]);
    assert_eq!(frames("Address")[1], "0x0000000000001000");
}
