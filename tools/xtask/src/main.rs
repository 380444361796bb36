//! Development commands, run as `cargo xtask COMMAND`.

mod bench;
mod debian;
mod demo;
mod dist;
mod experimental;
mod generate;
mod lint;
mod runtimes;
mod shell;
mod slow;
mod test;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(about, bin_name = "cargo xtask")]
enum Task {
    /// Trace a HIP example on the simulated GPU, after installing the Debian packages that it needs
    Demo,
    /// Run the tests, after installing the Debian packages that they need
    Test(test::Options),
    /// Measure what tracing adds, beside the goals and any other tracers
    #[command(disable_help_flag = true)]
    Bench(bench::Options),
    /// Install ROCm 6.3.3 and 7.2.4 and Perfetto's trace processor into the tests' cache folder
    Runtimes,
    /// Build the wheel and the tarball, for glibc 2.17 and later, in target/dist
    Dist,
    /// Check the format of every source file, and run each language's linter
    Lint,
    /// Run the checks that take too long for every commit
    Slow(slow::Options),
    /// Write the description of the HSA functions from ROCm 7.2.4's headers
    Generate(generate::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Runtimes => runtimes::install(),
        Task::Dist => dist::build().map(drop),
        Task::Lint => lint::run(),
        Task::Slow(options) => slow::run(&options),
        Task::Generate(options) => generate::run(&options),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
