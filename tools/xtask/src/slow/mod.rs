//! Checks that take too long for every commit. To add one, give it a row in `CHECKS`.

mod dist;
mod fuzz;
mod install;
mod installed;
mod readers;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValue;

use crate::shell::{Run, command};
use crate::{debian, runtimes, test};

struct Check {
    name: &'static str,
    about: &'static str,
    run: fn() -> Result<()>,
}

const CHECKS: &[Check] = &[
    Check {
        name: "fuzz-parsers",
        about: "Ten minutes of fuzzing find no fault in the parsers of settings and filters",
        run: || fuzz::run("parsers"),
    },
    Check {
        name: "fuzz-reader",
        about: "Ten minutes of fuzzing find no fault in the capture reader",
        run: || fuzz::run("reader"),
    },
    Check {
        name: "fuzz-waves",
        about: "Ten minutes of fuzzing find no fault in the reader and decoder of snapshots",
        run: || fuzz::run("waves"),
    },
    Check {
        name: "dbgapi",
        about: "AMD's dbgapi agrees with our decoder and our edits on 100 random snapshots of each GPU",
        run: || scaled_up("dbgapi::", "HSA_TEST_WAVE_SEEDS", "100"),
    },
    Check {
        name: "loom",
        about: "The buffers and the signal hand-over hold under more preemptions than the tests try",
        run: || {
            command("cargo test --locked --lib -p hsatrace-capture -p hsatrace-collector model::")
                .env("LOOM_MAX_PREEMPTIONS", "3")
                .run()
        },
    },
    Check {
        name: "install",
        about: "`cargo install --git` of the last commit traces the example with the checkout gone",
        run: install::run,
    },
    Check {
        name: "dist",
        about: "The wheel and the tarball trace from a path with a space, with the checkout gone and under glibc 2.17",
        run: dist::run,
    },
    Check {
        name: "readers",
        about: "Spark, TraceLens and rpd2tracing.py find the counts and sums of a trace",
        run: readers::run,
    },
    Check {
        name: "release",
        about: "The tests pass on the optimised build, whose timing differs",
        run: || test::run(&test::Options { require_all: false, release: true, filters: vec![] }),
    },
    Check {
        name: "third-party",
        about: "Debian's rocRAND and hipRAND tests match the simulator's log, and its RCCL is traced",
        run: || {
            debian::install(debian::ROCM)?;
            runtimes::install()?;
            runtimes::install_third_party()?;
            command("cargo test --locked -p hsatrace-tests --test third_party -- --nocapture").run()
        },
    },
    Check {
        name: "soak",
        about: "100 million dispatches with queue and thread churn: exact counts, and nothing grows",
        run: || scaled_up("a_soak_with", "HSA_TEST_SOAK_DISPATCHES", "100000000"),
    },
    Check {
        name: "random",
        about: "1000 new random queue programs match the simulator's log, traced and untraced",
        run: || scaled_up("random_programs::", "PROPTEST_CASES", "1000"),
    },
];

#[derive(clap::Args)]
pub struct Options {
    /// The checks to run; all, if none is named
    #[arg(value_name = "NAME", value_parser = CHECKS.iter().map(Check::choice).collect::<Vec<_>>())]
    names: Vec<String>,
}

impl Check {
    fn choice(&self) -> PossibleValue {
        PossibleValue::new(self.name).help(self.about)
    }
}

/// Runs an end-to-end test on the optimised build, at the size that `variable` gives it.
fn scaled_up(test: &str, variable: &str, size: &str) -> Result<()> {
    debian::install(debian::ROCM)?;
    command("cargo test --release --locked -p hsatrace-tests --test e2e -- --nocapture")
        .arg(test)
        .env(variable, size)
        .run()
}

pub fn run(options: &Options) -> Result<()> {
    let chosen = |check: &&Check| {
        options.names.is_empty() || options.names.iter().any(|name| name == check.name)
    };
    let mut failed = Vec::new();
    for check in CHECKS.iter().filter(chosen) {
        println!("{}: {}", check.name, check.about);
        let start = Instant::now();
        match (check.run)() {
            Ok(()) => println!("{}: passed in {:.0?}", check.name, start.elapsed()),
            Err(error) => {
                println!("{}: FAILED: {error:#}", check.name);
                failed.push(check.name);
            }
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}
