//! The Debian 12 packages that each command needs.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{Run, command, on_path};

/// ROCm 5.2.3 with its compiler.
pub const ROCM: &[&str] =
    &["g++", "clang-15", "hipcc", "libamdhip64-dev", "libhsa-runtime-dev", "rocm-device-libs"];

/// Installs those that are missing, after naming them.
pub fn install(packages: &[&str]) -> Result<()> {
    let missing: Vec<_> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(on_path("apt-get"), "this needs Debian 12 and its packages {names}");
    eprintln!("Installing these Debian packages and their dependencies with apt-get: {names}");
    let sudo = if command("id -u").read()?.trim() == "0" { "" } else { "sudo" };
    let apt = format!("{sudo} env DEBIAN_FRONTEND=noninteractive apt-get -qq");
    // One unreachable source fails the update, though ours may well be there.
    if let Err(error) = command(&format!("{apt} update")).run() {
        eprintln!("{error}");
    }
    command(&format!("{apt} install --yes --no-install-recommends {names}")).run()
}

/// For programs that people also get elsewhere: installs the package of each one not on `PATH`.
pub fn install_programs(programs_and_packages: &[(&str, &str)]) -> Result<()> {
    let missing = programs_and_packages.iter().filter(|(program, _)| !on_path(program));
    install(&missing.map(|(_, package)| *package).collect::<Vec<_>>())
}

fn is_installed(package: &str) -> bool {
    let query = Command::new("dpkg-query").args(["-W", "-f=${db:Status-Status}", package]).output();
    query.is_ok_and(|output| output.stdout.starts_with(b"installed"))
}
