//! Builds the product as users do, and runs the cost benchmark on it.

use anyhow::Result;
use hsatrace_test_runtimes::BUILD_VARIABLE;

use crate::debian;
use crate::shell::{Run, command, target_folder};

#[derive(clap::Args)]
pub struct Options {
    /// Passed on to the benchmark; see --help
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    debian::install(debian::ROCM)?;
    command("cargo build --release --locked").run()?;
    if options.arguments.is_empty() {
        command("cargo bench --locked -p hsatrace-test-waves --bench mi300x").run()?;
    }
    command("cargo bench --locked -p hsatrace-tests --bench cost --")
        .args(&options.arguments)
        .env(BUILD_VARIABLE, target_folder()?.join("release"))
        .run()
}
