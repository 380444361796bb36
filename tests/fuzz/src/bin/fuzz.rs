//! Runs the target that `FUZZ_TARGET` names under libFuzzer, after adding its seeds to `FUZZ_CORPUS`.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use hsatrace_fuzz::{Scratch, TARGETS, Target};

static CHOSEN: LazyLock<(&Target, Scratch)> = LazyLock::new(|| {
    let [name, corpus] = ["FUZZ_TARGET", "FUZZ_CORPUS"].map(|name| env::var(name).expect(name));
    let target = TARGETS.iter().find(|target| target.name == name).expect("a known target");
    for (number, seed) in (target.seeds)().into_iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
    }
    (target, Scratch::default())
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHOSEN); }, |input: &[u8]| {
    CHOSEN.0.check(&CHOSEN.1, input);
});
