//! Runs every test of the workspace, and says which runtimes they used.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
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
    let outcome = run_tests(
        cargo("test --no-fail-fast")
            .env(BUILD_VARIABLE, target_folder()?.join(folder))
            .env(TALLY_VARIABLE, tally.path())
            .arg("--")
            .args(&options.filters),
    );
    let missing = print_coverage(&fs::read_to_string(tally.path())?);
    outcome?;
    ensure!(missing.is_empty() || !options.require_all, "not covered: {}", missing.join(", "));
    Ok(())
}

/// The error repeats what the failed tests printed, which would lie far up in a long log.
fn run_tests(cargo: &mut Command) -> Result<()> {
    let mut child = cargo.stdout(Stdio::piped()).spawn()?;
    let (mut failures, mut is_failure) = (String::new(), false);
    for line in BufReader::new(child.stdout.take().context("no stdout")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        is_failure = line == "failures:" || (is_failure && !line.starts_with("test result:"));
        if is_failure {
            failures.extend([&line, "\n"]);
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "the tests ended with {status}\n{failures}");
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
