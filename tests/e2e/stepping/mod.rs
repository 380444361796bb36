//! `hsatrace step`, on kernels that the simulator runs instruction by instruction.

mod changes;
mod dbgapi;
mod ids;
mod image;
mod moving;
mod restoring;

use std::process::Command;
use std::time::Duration;

use hsatrace_tests::{Run, Running, Runtime, Workload, build, newest_runtime};

use crate::waves::{assert_has_line, inspect, line_in, snapshot};

/// `line` is a scenario of `stepping.cpp` and its arguments.
fn workload(runtime: Runtime, line: &str) -> Workload {
    Workload::new(runtime, &format!("stepping.cpp {line}")).kernel_time("*=run")
}

fn once(kernel: &str) -> Workload {
    workload(newest_runtime(), &format!("once {kernel}"))
}

fn launched(workload: Workload) -> Running {
    let mut program = workload.spawn();
    program.wait_for("launched");
    program
}

/// With ids 0 to 7 for its waves, in order of their work-items.
fn numbered(workload: Workload) -> Running {
    let mut program = launched(workload);
    snapshot(&mut program, 8);
    program
}

/// The path of a new snapshot of these many waves.
fn core(program: &mut Running, waves: u64) -> std::path::PathBuf {
    snapshot(program, waves)["waves"]["snapshot"].as_str().unwrap().into()
}

/// Until the second wave of each workgroup of `meet` is there, and the first at the gate.
fn await_barrier(program: &mut Running) {
    assert!((0..100).any(|_| inspect(&core(program, 8), "").contains("4 waves, at a barrier")));
}

fn line_of(text: &str) -> String {
    line_in("stepping.hip", text)
}

fn begin_step(program: &Running, flags: &str) -> Running {
    Running::start(Duration::from_secs(90), |_| {
        let mut command = Command::new(&build().cli);
        command.args(["step", &program.pid().to_string()]).args(flags.split_whitespace());
        if !flags.contains("--timeout") {
            command.args(["--timeout", "80s"]);
        }
        command
    })
}

/// Returns once the breakpoint is in place.
fn await_break(program: &Running, flags: &str) -> Running {
    let mut command = begin_step(program, flags);
    command.wait_for("Waiting");
    command
}

#[track_caller]
fn step(program: &Running, flags: &str) -> String {
    begin_step(program, flags).finish().assert_success().stdout
}

#[track_caller]
fn assert_fails(command: Running, cause: &str) -> Run {
    let run = command.finish();
    assert!(matches!(run.status.code(), Some(1 | 2)), "{cause}: {}", run.stdout);
    assert_has_line(&run.stderr, &[cause]);
    run
}

/// Opens the gate. The program checks its own code before it ends.
#[track_caller]
fn results(program: Running) -> (Vec<u64>, Run) {
    let run = program.finish().assert_success();
    (run.reports("result").iter().map(|row| row.number("value")).collect(), run)
}

fn of_gated() -> Vec<u64> {
    (0..512).map(|item| 27 * item + 5).collect()
}

fn of_meet() -> Vec<u64> {
    (0..512).map(|item| 127 - item % 128).collect()
}

/// Each step's offset, instruction, source line and changes.
fn steps(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.starts_with("  ")).map(str::trim_start).collect()
}
