//! `cargo install` keeps only the executable, which must then carry both libraries.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use hsatrace_test_runtimes::workspace;
use tempfile::TempDir;

use crate::shell::{Run, command};
use crate::{debian, demo};

pub fn run() -> Result<()> {
    debian::install(debian::ROCM)?;
    let directory = TempDir::with_prefix("hsatrace-install-")?;
    let [checkout, target, cargo_home, root, home] =
        ["checkout", "target", "cargo", "my root", "home"].map(|name| directory.path().join(name));
    command("git clone --quiet").arg(workspace()).arg(&checkout).run()?;
    // Cargo makes a checkout of its own in its home, and that one must go too.
    let users_cargo_home = PathBuf::from(env::var("CARGO_HOME")?);
    fs::create_dir(&cargo_home)?;
    for shared in ["registry", "config.toml"] {
        symlink(users_cargo_home.join(shared), cargo_home.join(shared))?;
    }
    command("cargo install --locked hsatrace --git")
        .arg(format!("file://{}", checkout.display()))
        .arg("--root")
        .arg(&root)
        .arg("--target-dir")
        .arg(&target)
        .env("CARGO_HOME", &cargo_home)
        .current_dir(&directory)
        .run()?;
    [checkout, target, cargo_home].iter().try_for_each(fs::remove_dir_all)?;

    check_installation(&root, &home)
}

/// Traces the example with what is installed under `root`, for a user whose folder is `home`.
pub fn check_installation(root: &Path, home: &Path) -> Result<()> {
    let example = demo::compile_example(home)?;
    let mut trace = demo::trace_command(&root.join("bin/hsatrace"), &example);
    trace.current_dir(home).env_clear().env("HOME", home);
    trace.env("HSATRACE_OUTPUT", "out").env("HSATRACE_NAME", "demo").run()?;
    let kernels = fs::read_to_string(home.join("out/demo_kernel_trace.csv"))?;
    ensure!(kernels.contains("nn::gemm<"), "the example's kernels are not in the trace");
    Ok(())
}
