//! Embeds the two libraries in a release executable that is built without them, as by
//! `cargo install`, which keeps nothing but executables.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The constant to define, the package and its file.
const LIBRARIES: [(&str, &str, &str); 2] = [
    ("TRACER", "hsatrace-intercept", "libtrace"),
    ("SIMULATOR", "hsatrace-sim", "libhsatrace_sim"),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out_dir = PathBuf::from(variable("OUT_DIR"));
    // Cargo merges features within one build, so this is set when libtrace.so is part of it.
    let built_beside = env::var_os("DEP_HSATRACE_OUTPUT_AT_EXIT").is_some();
    let is_lint = env::var_os("CLIPPY_ARGS").is_some();
    let embed = variable("PROFILE") == "release" && !built_beside && !is_lint;
    let built = embed.then(|| build_libraries(&out_dir.join("libraries")));

    let constants = LIBRARIES.map(|(constant, _, stem)| {
        let value = built.as_ref().map_or("None".into(), |folder| embedded(&folder.join(stem)));
        format!("const EMBEDDED_{constant}: Option<Embedded> = {value};\n")
    });
    fs::write(out_dir.join("embedded.rs"), constants.concat()).expect("OUT_DIR is writable");
}

fn build_libraries(target_dir: &Path) -> PathBuf {
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--lib", "--target", &target])
        .args(LIBRARIES.map(|(_, package, _)| format!("--package={package}")))
        // The outer build holds the lock on its own folders.
        .env("CARGO_TARGET_DIR", target_dir)
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the libraries failed to build");
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    target_dir.join(target).join("release")
}

fn embedded(stem: &Path) -> String {
    let rule = fs::read_to_string(stem.with_extension("d")).expect("cargo lists the sources");
    let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
    for source in sources.split_whitespace() {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    let path = stem.with_extension("so");
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&path).expect("the library was built"));
    format!("Some(Embedded {{ hash: {:#x}, bytes: include_bytes!({path:?}) }})", hasher.finish())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
