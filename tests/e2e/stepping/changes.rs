//! The changes that a user asks for.

use super::*;

/// The marks in the trace.
fn marks(run: &Run) -> Vec<String> {
    run.trace().csv("marker_api_trace").iter().map(|row| row.text("Function").into()).collect()
}

#[test]
fn a_register_is_set_and_the_trace_says_so() {
    let program = numbered(once("gated"));
    // That lane then does its neighbour's work, and its own is left undone.
    step(&program, "--wave 0 --set V0[5]=6");
    let text = step(&program, "--wave 7 --set exec=0xffffffff --count 1");
    assert_has_line(&text, &["Changed: set exec=0xffffffff in wave 7"]);
    assert!(!steps(&text)[0].contains("exec=0x"), "{text}");

    let ((values, run), mut expected) = (results(program), of_gated());
    expected[5] = 0;
    expected[480..].fill(0);
    assert_eq!(values, expected);
    let marks = marks(&run).join("\n");
    assert_has_line(&marks, &["`hsatrace step` set v0[5]=0x6 in wave 0"]);
    assert_has_line(&marks, &["`hsatrace step` set exec=0xffffffff in wave 7"]);
    let report = hsatrace_tests::hsatrace(&[&"report", &run.output()]).assert_success().stdout;
    assert_has_line(&report, &["set v0[5]=0x6 in wave 0"]);
}

#[test]
fn lds_is_set_for_the_whole_workgroup() {
    let mut program = numbered(once("meet"));
    let command = await_break(
        &program,
        &format!("--break {} --wave 2 --set lds:0x1fc=999", line_of("the barrier")),
    );
    program.send("");
    command.finish().assert_success();
    let mut expected = of_meet();
    expected[128] = 999;
    assert_eq!(results(program).0, expected);
}

#[test]
fn private_memory_is_set_and_read_only_bits_are_kept() {
    let workload = Workload::new(newest_runtime(), "waves.cpp launch give_up");
    let mut program = numbered(workload.kernel_time("*=never"));
    step(
        &program,
        "--wave 3 --set private[9]:8=0xabc --set trapsts=0x0fc08200 --set status=0x100000 --set s20=7",
    );
    let core = core(&mut program, 8);
    let text = inspect(&core, "--wave 3 --regs --lane 9 --private 4:12");
    assert_has_line(&text, &["0x0004     00000000 00000abc 00000000"]);
    assert_has_line(&text, &["trapsts        00000000"]);
    assert_has_line(&text, &["status         00110460"]);
    assert_has_line(&text, &["s16        00000000 00000000 00000000 00000000 00000007"]);
    assert_has_line(&inspect(&core, "--wave 3 --lane 8 --private 8:4"), &["0x0008     00000000"]);
}

#[test]
fn ending_the_waves_that_spin_frees_their_queue() {
    let mut program = numbered(once("meet"));
    await_barrier(&mut program);
    for wave in [0, 2, 4, 6] {
        let text = step(&program, &format!("--wave {wave} --end"));
        assert!(text.ends_with(&format!("Wave {wave} has ended\n")), "{text}");
    }
    program.wait_for("drained");
    assert_fails(begin_step(&program, "--wave 0"), "there is no wave 0");

    let (values, run) = results(program);
    let survivors = of_meet().into_iter().map(|value| if value < 64 { value } else { 0 });
    assert_eq!(values, Vec::from_iter(survivors));
    assert_eq!(marks(&run).iter().filter(|mark| mark.contains("ended wave")).count(), 4);
}

#[test]
fn a_bad_request_changes_nothing() {
    let program = numbered(once("gated"));
    let cases = [
        ("", "--wave <N>"),
        ("--wave 8", "there is no wave 8"),
        ("--wave 0 --count 100001", "is not in 0..=100000"),
        ("--wave 0 --set s4", "expected one such as s4=1"),
        ("--wave 0 --set v0=9 --set s200=1", "cannot set s200=0x1: the wave has no such register"),
        ("--wave 0 --set v0[64]=1", "has lanes 0 to 63"),
        ("--wave 0 --set m0=0x100000000", "more than 32 bits"),
        ("--wave 0 --set lds:0=1", "LDS has only 0 bytes"),
        ("--wave 0 --set private[0]:0=1", "has no private memory"),
        ("--break absent", "no loaded kernel is named absent"),
        ("--break gated+0xc", "+0xc is inside the instruction at +0x8"),
        ("--break gated+0x1000", "gated has only"),
        ("--break absent.hip:3", "no loaded kernel has lines from absent.hip"),
        ("--break stepping.hip:1", "stepping.hip:1 has no instructions"),
        ("--break stepping.hip:1:15", "stepping.hip:1 has no instructions"),
    ];
    for (flags, cause) in cases {
        assert_fails(begin_step(&program, flags), cause);
    }
    let (values, run) = results(program);
    assert_eq!(values, of_gated());
    assert!(!run.stderr.contains("hsatrace step"));
}
