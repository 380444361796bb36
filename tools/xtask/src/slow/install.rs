//! `cargo install` keeps only the executable, which must then carry both libraries.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use hsatrace_test_runtimes::workspace;
use tempfile::TempDir;

use super::installed;
use crate::debian;
use crate::shell::{Run, command};

pub fn run() -> Result<()> {
    debian::install(debian::ROCM)?;
    let directory = TempDir::with_prefix("hsatrace-install-")?;
    let [checkout, target, cargo_home, root, home] =
        ["checkout", "target", "cargo", "my root", "home"].map(|name| directory.path().join(name));
    command("git clone --quiet").arg(workspace()).arg(&checkout).run()?;
    // Cargo makes a checkout of its own in its home, and that one must go too.
    let users_cargo_home = (env::var_os("CARGO_HOME").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .context("HOME is not set")?;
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

    installed::traces_the_example(&root, &home)
}
