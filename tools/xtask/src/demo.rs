//! Traces the example on the simulated GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use hsatrace_test_runtimes::workspace;

use crate::debian;
use crate::shell::{Run, command, target_folder};

/// The simulator does not execute kernels, so it is told how long they take.
const KERNEL_TIMES: &str =
    "*gemm*=240us~6%,*attention*=150us~10%,*softmax*=45us~10%,*norm*=25us~10%,*=15us~15%";

pub fn run() -> Result<()> {
    debian::install(debian::ROCM)?;
    command("cargo build --release --locked -p hsatrace -p hsatrace-intercept -p hsatrace-sim")
        .run()?;
    let target = target_folder()?;
    let example = compile_example(&target.join("demo"))?;
    let mut trace = trace_command(&target.join("release/hsatrace"), &example);
    eprintln!("Running {trace:?}");
    trace.run()
}

pub fn compile_example(folder: &Path) -> Result<PathBuf> {
    const SOURCE: &str = "examples/inference.hip";
    eprintln!("Compiling {SOURCE}");
    fs::create_dir_all(folder)?;
    let program = folder.join("inference");
    command("hipcc -std=c++17 -O2 --offload-arch=gfx90a")
        .arg(workspace().join(SOURCE))
        .arg("-o")
        .arg(&program)
        // Clang leaves folders there.
        .env("TMPDIR", folder)
        .run()?;
    Ok(program)
}

pub fn trace_command(hsatrace: &Path, example: &Path) -> Command {
    let mut trace = Command::new(hsatrace);
    trace.args(["sim", "--kernel-time", KERNEL_TIMES, "--"]);
    trace.arg(hsatrace).args(["run", "--"]).arg(example);
    trace
}
