//! The manual's examples, on the simulated GPU. `cargo xtask slow` runs the ways to install.

use std::fs;

use hsatrace_tests::{compile, newest_runtime, shell, workspace};

/// Defines the programs that the examples name. Only mpirun is the real one.
const STAND_INS: &str = r#"
    define() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
    for name in app python vllm; do define $name 'exec "$APP" callbacks'; done
    define torchrun 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 python; done'
    define srun 'for rank in 0 1; do
        SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$rank SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 "$@" & done; wait'
    export PATH=$PWD:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_plm_rsh_agent=false
"#;
const INSTALLERS: [&str; 4] = ["pip ", "tar ", "cargo ", "docker "];

/// Runs a page's `sh` blocks in order, each in a shell of its own, and returns how many captures they left.
fn captures_from(page: &str) -> usize {
    let text = fs::read_to_string(workspace().join("docs").join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let blocks = blocks.filter(|block| !INSTALLERS.iter().any(|it| block.starts_with(it)));
    let examples = String::from_iter(blocks.map(|block| format!("(\n{block})\n")));
    let script = format!("{STAND_INS}\nhsatrace sim -- bash -exc \"$EXAMPLES\"");
    let app = compile::program(newest_runtime(), "hip.hip");
    let run = shell(&script, &[("APP", &app), ("EXAMPLES", &examples)]).assert_success();
    assert!(!run.stderr.contains("nothing was recorded"));
    run.traces().len()
}

#[test]
fn a_first_trace() {
    assert_eq!(captures_from("first-trace.md"), 2);
}

#[test]
fn pytorch_and_vllm() {
    assert_eq!(captures_from("pytorch.md"), 5);
}

#[test]
fn slurm_and_mpi() {
    assert_eq!(captures_from("clusters.md"), 7);
}

#[test]
fn troubleshooting() {
    assert_eq!(captures_from("troubleshooting.md"), 1);
}
