//! Runs `tools/generate` on the newest headers.

use anyhow::{Result, ensure};
use hsatrace_test_runtimes::Runtime;

use crate::debian;
use crate::shell::{Run, command};

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if the description is out of date
    #[arg(long)]
    pub check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(Runtime::V7_2.is_installed(), "the headers are missing: run `cargo xtask runtimes`");
    debian::install(&["g++", "libclang1-15", "libclang-common-15-dev"])?;
    command("cargo run --quiet --package hsatrace-generate --")
        .arg(Runtime::V7_2.include_dir())
        .arg("hsa/src/api/generated")
        .args(options.check.then_some("--check"))
        .run()
}
