mod common;

use common::*;
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::{Queue, QueueId};
use hsatrace_capture::event::*;
use hsatrace_config::EXPORT_SUFFIXES;
use hsatrace_config::Format::{Chrome, Csv};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn one_of_everything(path: &Path) {
    let mut builder = builder(path, "run", &["_ZN2ns3addIfEEvPT_.kd", "copy_rows.kd"]);
    let store = function("hsa_signal_store_screlease");
    builder.add(Event::Call(&call(store, 1, span(1_000, 3_000), &[DOORBELL, 7])));
    let batch = origin(1, 1_000);
    builder.add(Event::Dispatch(&dispatch(1, 1, batch, timed(10_000, 20_250))));
    let overlapping = dispatch(2, 2, batch, timed(20_223, 30_000));
    builder.add(Event::Dispatch(&Dispatch { grid: [64, 32, 2], ..overlapping }));
    builder.add(Event::Dispatch(&dispatch(3, 2, batch, timed(33_000, 32_000))));
    builder.add(Event::Dispatch(&dispatch(4, 2, batch, Outcome::Untimed)));
    builder.add(Event::Barrier(&barrier(5, batch, timed(34_000, 36_000))));
    builder.add(Event::Barrier(&barrier(6, batch, Outcome::Untimed)));
    builder.add(Event::Dispatch(&dispatch(7, 1, batch, Outcome::Unfinished)));

    let refused = call(function("hsa_signal_destroy"), 2, span(4_000, 4_500), &[0]);
    builder.add(Event::Call(&Call { result: 0x1001, ..refused }));
    let untraced_call = Origin { has_call: false, ..origin(3, 5_000) };
    builder.add(Event::Copy(&upload(5 << 30, untraced_call, timed(6_000, 9_000))));
    builder.add(Event::Copy(&upload(1, untraced_call, Outcome::Failed(0x1001))));
    for operation in
        [MemoryOperation::Allocate, MemoryOperation::Free, MemoryOperation::ScratchAllocate]
    {
        builder.add(Event::Memory(&memory(operation, span(5_100, 5_200))));
    }
    let arguments = [0x9080, 2, 1, u64::MAX, 0];
    let wait = call(function("hsa_signal_wait_scacquire"), 4, span(7_000, 0), &arguments);
    builder.add(Event::Call(&Call { end_ns: None, ..wait }));
    builder.finish().unwrap();
}

fn names(files: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let name = |file: PathBuf| file.file_name().unwrap().to_str().unwrap().to_owned();
    let mut names: Vec<_> = files.into_iter().map(name).collect();
    names.sort();
    names
}

fn listing(folder: &Path) -> Vec<String> {
    names(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()))
}

fn timeline(file: &Path) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    serde_json::from_value(trace["traceEvents"].take()).unwrap()
}

fn beside_tests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

fn snapshot_of(file: &Path) -> PathBuf {
    beside_tests("snapshots").join(file.file_name().unwrap())
}

#[track_caller]
fn assert_equal_snapshots(files: Vec<PathBuf>) {
    for file in &files {
        assert_eq!(
            fs::read_to_string(file).unwrap(),
            fs::read_to_string(snapshot_of(file)).unwrap()
        );
    }
    assert_eq!(names(files), listing(&beside_tests("snapshots")));
}

/// `UPDATE_SNAPSHOTS=1` rewrites them.
#[test]
fn every_file_matches_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("app_capture.htr");
    one_of_everything(&capture);

    let files = export(&capture, &[Csv, Chrome], None);

    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        files.iter().for_each(|file| _ = fs::copy(file, snapshot_of(file)).unwrap());
    }
    assert_eq!(listing(folder.path()).len(), files.len() + 1, "a temporary file is left");
    for name in names(files.clone()) {
        assert!(EXPORT_SUFFIXES.contains(&&name[3..]), "another run could overwrite {name}");
    }
    assert_equal_snapshots(files);
}

/// The stored file is `one_of_everything` as that version wrote it. It is never made anew.
#[test]
fn a_capture_of_format_version_1_opens_whole() {
    let stored = beside_tests("stored/version_1/app_capture.htr");
    let folder = tempfile::tempdir().unwrap();
    assert_equal_snapshots(export(&stored, &[Csv, Chrome], Some(folder.path())));
}

#[test]
fn awkward_names_pass_strict_parsers_and_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("app_capture.htr");
    let symbols = ["a\"b,c\r\nd\\\u{1}\u{fffd}", "=1+2", "+a", "-a", "@a", " =a", "\ta"];
    let mut builder = builder(&capture, "run", &symbols);
    for n in 1..=symbols.len() as u64 {
        builder.add(Event::Dispatch(&dispatch(n, n as u32, origin(n, 0), timed(n, n + 1))));
    }
    builder.finish().unwrap();

    export(&capture, &[Csv, Chrome], None);

    let in_csv = column(&folder.path().join("app_kernel_trace.csv"), "Kernel_Name");
    assert_eq!(in_csv, [symbols[0], "'=1+2", "'+a", "'-a", "'@a", "' =a", "'\ta"]);
    let events = timeline(&folder.path().join("app_trace.json"));
    let in_json: Vec<_> = events.iter().filter(|e| e["ph"] == "X").map(|e| &e["name"]).collect();
    assert_eq!(in_json, symbols);
}

#[test]
fn a_capture_large_enough_for_threads_is_exported_whole() {
    const LAUNCHES: usize = 26_000;
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("app_capture.htr");
    let mut builder = builder(&capture, "run", &["a", "b"]);
    let store = function("hsa_signal_store_screlease");
    (1..=LAUNCHES as u64).for_each(|n| launch(&mut builder, store, n, 2));
    builder.finish().unwrap();

    export(&capture, &[Csv, Chrome], None);

    let ids: Vec<_> = (1..=LAUNCHES).map(|n| n.to_string()).collect();
    for file in ["app_kernel_trace.csv", "app_hsa_api_trace.csv"] {
        assert!(column(&folder.path().join(file), "Correlation_Id") == ids, "{file}");
    }
    let events = timeline(&folder.path().join("app_trace.json"));
    let count = |phase: &str| events.iter().filter(|event| event["ph"] == phase).count();
    assert_eq!(["X", "s", "f"].map(count), [2 * LAUNCHES, LAUNCHES, LAUNCHES]);
}

#[test]
fn tracks_sort_by_queue_whatever_ran_first_and_no_two_share_an_id() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("app_capture.htr");
    let mut builder = builder(&capture, "run", &["a"]);
    let gpu = dispatch(1, 1, origin(1, 0), timed(1, 2)).agent;
    builder.define(Definition::Queue(Queue { id: QueueId(2), agent: gpu, ..Queue::default() }));
    builder.add(Event::Copy(&upload(1, origin(1, 0), timed(1, 2))));
    for (id, queue) in (1..).zip([2].into_iter().chain([1; 300])) {
        let side_by_side = dispatch(id, 1, origin(1, 0), timed(1, 2));
        builder.add(Event::Dispatch(&Dispatch { queue: QueueId(queue), ..side_by_side }));
    }
    builder.finish().unwrap();

    let events = timeline(&export(&capture, &[Chrome], None)[0]);

    let named = events.iter().filter(|event| event["name"] == "thread_name");
    let tracks: BTreeMap<_, _> = named
        .map(|event| (event["tid"].as_u64(), event["args"]["name"].as_str().unwrap()))
        .collect();
    assert_eq!(tracks.len(), 302);
    let first_lanes: Vec<_> = tracks.into_values().filter(|name| !name.contains("lane")).collect();
    assert_eq!(first_lanes, ["Queue 1", "Queue 2", "Copies host to device"]);
}

fn one_kernel(path: &Path, run: &str, outcome: Outcome) {
    let mut builder = builder(path, run, &[run]);
    builder.add(Event::Dispatch(&dispatch(1, 1, origin(1, 0), outcome)));
    builder.finish().unwrap();
}

#[test]
fn exporting_again_replaces_the_captures_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("app_capture.htr");
    let exists = |name| folder.path().join(name).exists();
    one_kernel(&capture, "run", Outcome::Unfinished);
    export(&capture, &[Csv], None);
    assert_eq!(["app_unfinished.csv", "app_kernel_trace.csv"].map(exists), [true, false]);

    one_kernel(&capture, "run", timed(1, 2));
    export(&capture, &[Csv], Some(folder.path()));

    assert_eq!(["app_unfinished.csv", "app_kernel_trace.csv"].map(exists), [false, true]);
}

#[test]
fn runs_with_one_name_keep_their_own_files_in_a_shared_folder() {
    let [first, second, shared] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let foreign = shared.path().join("app_kernel_trace.csv");
    fs::write(&foreign, "another tool's").unwrap();
    let captures = [(&first, "first"), (&second, "second")].map(|(folder, run)| {
        let capture = folder.path().join("app_capture.htr");
        one_kernel(&capture, run, timed(1, 2));
        capture
    });

    for capture in captures.iter().chain(&captures) {
        export(capture, &[Csv], Some(shared.path()));
    }

    assert_eq!(fs::read_to_string(foreign).unwrap(), "another tool's");
    assert_eq!(column(&shared.path().join("app-2_kernel_trace.csv"), "Kernel_Name"), ["first"]);
    assert_eq!(column(&shared.path().join("app-3_kernel_trace.csv"), "Kernel_Name"), ["second"]);
    assert!(!shared.path().join("app-4_kernel_trace.csv").exists());
}

#[test]
fn an_unrelated_file_does_not_take_the_name() {
    let [home, project] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(project.path().join("app_main.cpp"), "").unwrap();
    let capture = home.path().join("app_capture.htr");
    one_kernel(&capture, "run", timed(1, 2));

    assert_eq!(names(export(&capture, &[Chrome], Some(project.path()))), ["app_trace.json"]);
}

#[test]
fn a_cut_capture_says_so_on_the_timeline() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("app_capture.htr");
    one_of_everything(&capture);
    let bytes = fs::read(&capture).unwrap();
    fs::write(&capture, &bytes[..bytes.len() - 5]).unwrap();

    let events = timeline(&export(&capture, &[Chrome], None)[0]);

    let warning = events.iter().find(|event| event["cat"] == "hsatrace").unwrap();
    assert!(warning["name"].as_str().unwrap().starts_with("Incomplete trace"));
    assert!(warning["args"]["notes"].as_str().unwrap().contains("cut short"));
}
