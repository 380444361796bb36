//! Coverage-guided fuzzing with libFuzzer, on the stable compiler.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

use crate::shell::{Run, TARGET, command, target_folder};

const SECONDS: u32 = 600;
const FLAGS: &str = "-Copt-level=2 -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

/// The corpus, and any input that fails, stay in `target/fuzz`.
pub fn run(target: &str) -> Result<()> {
    let folder = target_folder()?.join("fuzz");
    command("cargo build --locked -p hsatrace-fuzz --features libfuzzer --target")
        .args([TARGET, "--target-dir"])
        .arg(&folder)
        .env("RUSTFLAGS", FLAGS)
        .run()?;
    let (corpus, scratch) = (folder.join(target), TempDir::new()?);
    fs::create_dir_all(&corpus)?;
    command("nice -n 19")
        .arg(folder.join(TARGET).join("debug/fuzz"))
        .args([&format!("-max_total_time={SECONDS}"), "-timeout=120", "-max_len=16384", target])
        .args(["-verbosity=0", "-print_funcs=0", "-print_final_stats=1"])
        .current_dir(&folder)
        .env("FUZZ_TARGET", target)
        .env("FUZZ_CORPUS", corpus)
        .env("TMPDIR", scratch.path())
        .run()
}
