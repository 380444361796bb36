//! The wheel and the tarball work far from the checkout, and on the oldest C library they claim.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::installed;
use crate::shell::{Run, command};
use crate::{debian, dist, runtimes};

pub fn run() -> Result<()> {
    runtimes::install()?;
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
        ensure!(root.join("share/man/man1/hsatrace-run.1").exists(), "a man page is missing");
        let home = root.with_extension("home");
        installed::traces_the_example(root, &home)?;
        installed::traces_under_old_glibc(root, &home)?;
    }
    Ok(())
}
