//! How `sim` starts the program.

use crate::sandbox::Sandbox;
use std::fs;

#[test]
fn it_adds_the_simulator_and_its_options() {
    let sandbox = Sandbox::new();
    let show = "bash -c 'echo $HSATRACE_SIM_GPUS; echo $LD_PRELOAD; exit 6'";

    let run = sandbox.shell(&format!("LD_PRELOAD=libm.so.6 $HSATRACE sim --gpus 2 -- {show}"));

    let stdout = run.expect(6, "").stdout;
    let simulator = stdout.strip_prefix("2\nlibm.so.6:").unwrap().trim_end();
    assert!(!simulator.contains(' '), "the loader would split {simulator}");
    let expected = sandbox.libraries.path().join("libhsatrace_sim.so");
    assert_eq!(fs::read_link(simulator).unwrap(), expected);
}

#[test]
fn a_bad_option_or_program_is_named() {
    let sandbox = Sandbox::new();
    sandbox.hsatrace("sim --gpus 0 -- true").expect(2, "--gpus");
    sandbox.hsatrace("sim ./missing").expect(127, "cannot run ./missing");
}
