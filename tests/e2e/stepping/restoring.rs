//! The program goes on as it would have, whatever becomes of a session.

use std::os::unix::process::ExitStatusExt;

use super::*;

/// Keeps every wave of `gated` passing a breakpoint at its load, from a copy.
const BUSY: &str = "--break gated+0x38 --skip 1000000000";

fn with_fault(kernel: &str, fault: &str) -> Workload {
    once(kernel).sim(|options| options.debug_fault = Some(fault.parse().unwrap()))
}

#[test]
fn after_a_timeout_ctrl_c_or_a_kill() {
    let program = numbered(once("gated"));
    assert_fails(
        begin_step(&program, &format!("{BUSY} --timeout 300ms")),
        "stopped no wave within 300ms",
    );
    for flags in [BUSY, "--wave 2 --count 100000"] {
        for signal in [libc::SIGINT, libc::SIGKILL] {
            let mut command = begin_step(&program, flags);
            command.wait_for(if flags == BUSY { "Waiting" } else { "  " });
            command.signal(signal);
            match signal {
                libc::SIGINT => {
                    drop(assert_fails(command, "interrupted, since the command was ended"))
                }
                _ => assert_eq!(command.finish().status.signal(), Some(signal)),
            }
        }
    }
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn a_kill_leaves_no_breakpoint_for_later_waves() {
    let mut program = numbered(once("gated"));
    let mut command = await_break(&program, &format!("--break {} --end", line_of("the rounds")));
    let pid = program.pid().to_string();
    let snapshot = || hsatrace_tests::hsatrace(&[&"snapshot", &pid]).stdout;
    assert_has_line(&snapshot(), &["Waves are missing because `hsatrace step` is under way"]);
    command.signal(libc::SIGKILL);
    program.wait_until("the session to end", || snapshot().contains("Found 8 waves"));
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn after_a_step_that_never_advances() {
    let program = numbered(with_fault("gated", "stall"));
    assert_fails(
        begin_step(&program, "--wave 0 --timeout 200ms"),
        "its instruction does not complete",
    );
    assert_fails(begin_step(&program, &format!("{BUSY} --timeout 200ms")), "stopped no wave");
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn a_driver_or_gpu_that_will_not_do_is_named() {
    let cases = [
        ("attached", "a debugger is attached"),
        ("busy", "refused to enable debugging"),
        ("refuse", "refused to suspend the queues"),
        ("partial", "could not suspend queue"),
        ("rdna", "waves of gfx1100 cannot be stepped"),
    ];
    for (fault, cause) in cases {
        let program = launched(with_fault("gated", fault));
        let run = assert_fails(begin_step(&program, "--break gated+0x38"), cause);
        assert_eq!((run.stdout.as_str(), results(program).0), ("", of_gated()));
    }
}

#[test]
fn a_trap_that_is_still_on_its_way_never_reaches_the_runtime() {
    let program = numbered(with_fault("gated", "late"));
    assert_fails(begin_step(&program, &format!("{BUSY} --timeout 200ms")), "stopped no wave");
    step(&program, "--break gated+0x38 --skip 9 --count 1");
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn after_a_driver_has_failed_for_a_while() {
    let program = numbered(with_fault("gated", "hiccup"));
    for flags in [BUSY, "--wave 2 --count 100"] {
        let run = assert_fails(begin_step(&program, flags), "could not suspend queue");
        assert!(!run.stdout.is_empty() && !run.stderr.contains("restored"), "{}", run.stderr);
    }
    assert_eq!(results(program).0, of_gated());
}

#[test]
fn a_driver_that_fails_for_good_is_named_with_the_danger() {
    let program = numbered(with_fault("gated", "broken"));
    let run = assert_fails(begin_step(&program, BUSY), "may hang or abort");
    assert_has_line(&run.stderr, &["refused to suspend the queues"]);
}

#[test]
fn the_program_can_destroy_the_queue_and_unload_the_code() {
    for flags in [BUSY, "--wave 2 --count 100000"] {
        let mut program = numbered(workload(newest_runtime(), "abandoned gated"));
        let mut command = begin_step(&program, flags);
        command.wait_for(if flags == BUSY { "Waiting" } else { "  " });
        program.send("");
        program.wait_for("unloaded");
        program.send("");
        program.wait_for("launched");
        if flags == BUSY {
            command.signal(libc::SIGINT);
            assert_fails(command, "interrupted, since the command was ended");
        } else {
            assert!(command.finish().assert_success().stdout.ends_with("Wave 2 has ended\n"));
        }
        assert_eq!(results(program).0, of_gated());
    }
}

/// The kernel meets its trap while one wave is stepped, or while another kernel has a breakpoint.
fn meet_trap(kernel: &str) -> impl Iterator<Item = (Running, Running)> {
    ["--wave 0 --count 100000", "--break gated"].into_iter().map(move |flags| {
        let mut program = numbered(once(kernel));
        let mut command = begin_step(&program, flags);
        command.wait_for(if flags.contains("break") { "Waiting" } else { "Stopped" });
        program.send("");
        (program, command)
    })
}

#[test]
fn a_debug_trap_is_skipped_as_it_is_without_us() {
    for (mut program, _command) in meet_trap("debugs") {
        program.wait_for("drained");
        assert_eq!(results(program).0, [1; 512]);
    }
}

#[test]
fn any_other_trap_reaches_the_runtime() {
    for (kernel, state) in [
        ("breaks", " breakpoint, at breaks+"),
        ("traps", " trap, at traps+"),
        ("aborts", " assert or abort, at aborts+"),
    ] {
        for (program, command) in meet_trap(kernel) {
            assert_eq!(command.finish().status.code(), Some(1));
            let run = program.finish();
            assert_eq!(run.status.signal(), Some(libc::SIGABRT));
            assert_has_line(&run.stderr, &[state]);
        }
    }
}

#[test]
fn a_late_trap_that_is_not_ours_reaches_the_runtime() {
    let mut program = numbered(with_fault("traps", "late"));
    let command = await_break(&program, "--break gated");
    program.send("");
    assert_fails(command, "has stopped by itself (trap)");
    assert_eq!(program.finish().status.signal(), Some(libc::SIGABRT));
}

#[test]
fn the_program_can_end_during_a_session() {
    for (line, cause) in
        [("idle gated", "the program is exiting"), ("idle gated shut", "shut the runtime down")]
    {
        let mut program = launched(workload(newest_runtime(), line));
        let command = await_break(&program, "--break gated");
        program.send("");
        assert_fails(command, cause);
        program.finish().assert_success();
    }
}

#[test]
fn a_second_session_is_refused() {
    let program = launched(workload(newest_runtime(), "idle gated"));
    let _first = await_break(&program, "--break gated");
    assert_fails(begin_step(&program, "--break meet"), "another `hsatrace step` is under way");
}
