//! Runs every test of the workspace, and says which runtimes they used.

use std::fs;

use anyhow::{Result, ensure};
use hsatrace_test_runtimes::{
    Api, BUILD_VARIABLE, DBGAPI, PERFETTO, PYTHON_READERS, Runtime, TALLY_VARIABLE,
};
use tempfile::NamedTempFile;

use crate::debian;
use crate::shell::{Run, command, target_folder};

#[derive(clap::Args)]
pub struct Options {
    /// Fail unless the tests used every runtime, Perfetto and the Python readers
    #[arg(long)]
    pub require_all: bool,
    /// Test the optimised build
    #[arg(long)]
    pub release: bool,
    /// Run only the tests whose names contain one of these
    pub filters: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    debian::install(&[debian::ROCM, &["chromium", "nodejs", "openmpi-bin"]].concat())?;
    let (profile, folder) = if options.release { ("release", "release") } else { ("dev", "debug") };
    let cargo = |verb| command(&format!("cargo {verb} --workspace --locked --profile {profile}"));
    // `cargo test` builds no shared library. With `--tests` both commands choose the same features.
    cargo("build --lib --bins --tests").run()?;

    let tally = NamedTempFile::new()?;
    let outcome = cargo("test --no-fail-fast")
        .env(BUILD_VARIABLE, target_folder()?.join(folder))
        .env(TALLY_VARIABLE, tally.path())
        .arg("--")
        .args(&options.filters)
        .run();
    let missing = print_coverage(&fs::read_to_string(tally.path())?);
    outcome?;
    ensure!(missing.is_empty() || !options.require_all, "not covered: {}", missing.join(", "));
    Ok(())
}

/// Returns what no test used.
fn print_coverage(tally: &str) -> Vec<String> {
    let labels = [Api::Hsa, Api::Hip].map(|api| Runtime::ALL.map(|runtime| runtime.label(api)));
    let mut missing = Vec::new();
    println!("Covered, on the simulated GPU:");
    for label in
        labels.into_iter().flatten().chain([DBGAPI, PERFETTO, PYTHON_READERS].map(String::from))
    {
        match tally.lines().filter(|line| *line == label).count() {
            0 => missing.push(label),
            runs => println!("  {label:<26}{runs:>5} runs"),
        }
    }
    if !missing.is_empty() {
        println!("Not covered: {}.", missing.join(", "));
        println!("`cargo xtask runtimes` installs those that Debian 12 lacks.");
    }
    missing
}
