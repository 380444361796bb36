//! The manual's examples, on the simulated GPU. `cargo xtask slow` runs the ways to install.

use std::ffi::OsStr;
use std::fs;

use hsatrace_tests::{build, compile, newest_runtime, shell, workspace};

/// Defines the programs that the examples name. Only mpirun is the real one.
const STAND_INS: &str = r#"
    define() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
    for name in app python vllm; do define $name 'exec "$APP" callbacks'; done
    define torchrun 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 python; done'
    define srun 'for rank in 0 1; do
        SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$rank SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 "$@" & done; wait'
    echo "$SETTINGS" >trace.toml
    export PATH=$PWD:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_plm_rsh_agent=false
"#;
const INSTALLERS: [&str; 3] = ["pip ", "tar ", "cargo "];

fn blocks<'a>(text: &'a str, fence: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(fence).skip(1).map(|rest| rest.split_once("```").unwrap().0)
}

/// Runs a page's `sh` blocks in order, each in a shell of its own, with its `toml` block in
/// `trace.toml`. Returns how many captures they left.
fn captures_from(page: &str) -> usize {
    let text = fs::read_to_string(workspace().join(page)).unwrap();
    let examples = String::from_iter(blocks(&text, "```sh\n").map(|block| {
        let is_run = |line: &&str| !INSTALLERS.iter().any(|it| line.starts_with(it));
        format!("(:\n{}\n)\n", Vec::from_iter(block.lines().filter(is_run)).join("\n"))
    }));
    let script = format!("{STAND_INS}\nhsatrace sim -- bash -exc \"$EXAMPLES\"");
    let variables: [(_, &dyn AsRef<OsStr>); _] = [
        ("APP", &compile::program(newest_runtime(), "hip.hip")),
        ("EXAMPLES", &examples),
        ("SETTINGS", &String::from_iter(blocks(&text, "```toml\n"))),
        ("LD_LIBRARY_PATH", &build().library.parent().unwrap()),
    ];
    let run = shell(&script, &variables).assert_success();
    assert!(!run.stderr.contains("nothing was recorded"));
    run.traces().len()
}

#[test]
fn the_readme() {
    assert_eq!(captures_from("README.md"), 1);
}

#[test]
fn settings() {
    assert_eq!(captures_from("docs/settings.md"), 3);
}

#[test]
fn a_first_trace() {
    assert_eq!(captures_from("docs/first-trace.md"), 2);
}

#[test]
fn pytorch_and_vllm() {
    assert_eq!(captures_from("docs/pytorch.md"), 5);
}

#[test]
fn slurm_and_mpi() {
    assert_eq!(captures_from("docs/clusters.md"), 7);
}

#[test]
fn troubleshooting() {
    assert_eq!(captures_from("docs/troubleshooting.md"), 1);
}
