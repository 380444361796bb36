//! The wheel and the tarball work far from the checkout, and on the oldest C library they claim.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::install::check_installation;
use crate::debian;
use crate::dist::{self, LIBRARIES, OldGlibc};
use crate::shell::{Run, command, target_folder};

pub fn run() -> Result<()> {
    debian::install(&[debian::ROCM, &["python3-venv"]].concat())?;
    let packages = dist::build()?;
    let directory = TempDir::with_prefix("hsatrace dist ")?;
    let [unpacked, environment] = ["tarball", "wheel"].map(|name| directory.path().join(name));

    fs::create_dir(&unpacked)?;
    let mut unpack = command("tar --extract --strip-components=1 --file");
    unpack.arg(packages.tarball).current_dir(&unpacked).run()?;
    command("/usr/bin/python3 -m venv").arg(&environment).run()?;
    let mut pip = Command::new(environment.join("bin/pip"));
    pip.args(["install", "--quiet", "--no-index"]).arg(packages.wheel).run()?;

    for root in [&unpacked, &environment] {
        check_installation(root, &root.with_extension("home"))?;
        check_independence(root)?;
        ensure!(root.join("share/man/man1/hsatrace-run.1").exists(), "a man page is missing");
        check_old_glibc(root)?;
    }
    Ok(())
}

/// The build's folder is still there, so nothing may lead to it.
fn check_independence(root: &Path) -> Result<()> {
    let variables = Command::new(root.join("bin/hsatrace")).arg("env").env_clear().read()?;
    let files = LIBRARIES.map(|name| format!("lib/{name}"));
    let mut readelf = command("readelf --dynamic bin/hsatrace");
    let links = readelf.args(files).current_dir(root).read()?;
    let build = target_folder()?.display().to_string();
    ensure!(!variables.contains(&build), "it uses the build's library:\n{variables}");
    ensure!(!links.contains("RPATH") && !links.contains("RUNPATH"), "a search path:\n{links}");
    Ok(())
}

/// Every symbol is bound at once, so that a missing one shows.
fn check_old_glibc(root: &Path) -> Result<()> {
    let OldGlibc { sysroot, gcc_libraries } = OldGlibc::install()?;
    for library in LIBRARIES {
        let output = Command::new(sysroot.join("lib64/ld-linux-x86-64.so.2"))
            .args(["--inhibit-cache", "--library-path"])
            .arg(std::env::join_paths([&sysroot.join("lib64"), &gcc_libraries])?)
            .args(["bin/hsatrace", "--version"])
            .current_dir(root)
            .env_clear()
            .env("LD_BIND_NOW", "1")
            .env("LD_PRELOAD", format!("lib/{library}"))
            .output()?;
        // The loader only warns of a library that it cannot preload.
        let is_clean = output.status.success() && output.stderr.is_empty();
        ensure!(is_clean, "hsatrace with {library} under glibc 2.17: {output:?}");
    }
    Ok(())
}
