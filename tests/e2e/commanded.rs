//! Drives `workloads/commanded.cpp` and `hsatrace ctl`, for the tests that act on a running program.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use hsatrace_tests::{Row, Run, Running, Trace, Workload, hsatrace, newest_runtime};

pub fn commanded() -> Workload {
    Workload::new(newest_runtime(), "commanded.cpp serve")
}

/// Returns when the program has carried out a line such as `bulk 1000`, with what it reports.
pub fn step(program: &mut Running, line: &str) -> Row {
    program.send(line);
    program.wait_for("done ").split(' ').filter_map(|pair| pair.split_once('=')).collect()
}

/// The lines that a successful `hsatrace ctl` prints.
#[track_caller]
pub fn ctl(target: impl AsRef<OsStr>, action: &str) -> Vec<String> {
    let run = hsatrace(&[&"ctl", &target, &action]).assert_success();
    assert_eq!(run.stderr, "");
    run.stdout.lines().map(String::from).collect()
}

/// Makes a dump of one process, and returns its path.
pub fn dump(program: &Running) -> PathBuf {
    ctl(program.pid().to_string(), "dump")[0].split_once("; wrote ").unwrap().1.into()
}

/// The CSV files of a capture or a dump, which last as long as the export's run.
pub fn export(capture: &Path) -> (Run, Trace) {
    let run = hsatrace(&[&"export", &capture, &"-f", &"csv", &"-d", &"."]).assert_success();
    let stem = capture.file_stem().unwrap().to_str().unwrap();
    let trace = Trace::named(&run.folder().join(stem.trim_end_matches("_capture")));
    (run, trace)
}

/// The numbers of the launches that a trace has, in rising order.
pub fn launches(trace: &Trace) -> Vec<u64> {
    let mut numbers = Vec::from_iter(trace.kernels().iter().map(|row| row.number("Grid_Size_X")));
    numbers.sort_unstable();
    numbers
}

/// The number before `word` in a summary, as in `3 filtered`.
#[track_caller]
pub fn count(summary: &str, word: &str) -> u64 {
    let before = summary
        .match_indices(&format!(" {word}"))
        .map(|(at, _)| &summary[..at])
        .collect::<Vec<_>>();
    let number = before.iter().find_map(|text| text.rsplit(' ').next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no count of {word} in {summary}"))
}
