//! The reports on faults and hangs name the culprit, and the program ends as it would without them.

mod crashes;
mod hangs;

use std::fs;
use std::path::{Path, PathBuf};

use hsatrace_tests::{
    Row, Run, Running, Runtime, Workload, hsatrace, newest_runtime, on_every_runtime,
};
use serde_json::{Value, json};

use crate::markers::has_hip_calls;

/// A scenario of `faults.hip`, whose kernels access their second argument word.
fn buggy(runtime: Runtime, scenario: &str) -> Workload {
    let workload = Workload::new(runtime, &format!("faults.hip {scenario}")).set("name", "app");
    let workload = workload.kernel_time("*scale*=access:1:4").kernel_time("*normalise*=access:1:4");
    match Runtime::V7_2.is_installed() {
        true => workload.env("ROCTX", Runtime::V7_2.lib_dir().join("libroctx64.so.4")),
        false => workload,
    }
}

fn stuck(runtime: Runtime, scenario: &str) -> Workload {
    Workload::new(runtime, &format!("hangs.cpp {scenario}")).set("name", "app")
}

fn path_in(output: &Path, ending: &str) -> PathBuf {
    output.join(format!("app_{ending}"))
}

fn json_in(output: &Path, ending: &str) -> Option<Value> {
    serde_json::from_slice(&fs::read(path_in(output, ending)).ok()?).ok()
}

fn hex(rows: &[Row], field: &str) -> String {
    format!("{:#x}", rows[0].number(field))
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

fn wait_for_stderr(running: &mut Running, phrase: &str) -> String {
    let (path, mut text) = (running.folder().join("stderr"), String::new());
    running.wait_until(phrase, || {
        text = fs::read_to_string(&path).unwrap();
        text.contains(phrase)
    });
    text
}

fn kill(mut running: Running) -> Run {
    running.signal_group(libc::SIGKILL);
    running.finish()
}
