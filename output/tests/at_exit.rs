mod common;

use common::*;
use hsatrace_capture::event::{Event, Outcome};
use hsatrace_capture::{Builder, Definition};
use hsatrace_config::Settings;
use hsatrace_output::{MOST_RECORDS_BY_DEFAULT, export_at_exit};
use std::fs;
use tempfile::TempDir;

const COUNTS: &str = "2 kernels, 0 copies, 2 calls; 0 filtered, 1 unfinished, 0 unseen, 0 lost";

fn small_capture(adjust: impl FnOnce(&mut Builder)) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut builder = builder(&folder.path().join("app_capture.htr"), "run", &["_Z1kv.kd"]);
    (1..=2).for_each(|n| launch(&mut builder, function("hsa_signal_store_screlease"), n, 1));
    builder.add(Event::Dispatch(&dispatch(3, 1, origin(3, 9000), Outcome::Unfinished)));
    adjust(&mut builder);
    builder.finish().unwrap();
    folder
}

/// With the folder spelled `DIR`.
fn exit_line(folder: &TempDir, settings: &[(&str, &str)]) -> String {
    let mut chosen = Settings::default();
    settings.iter().for_each(|(key, value)| chosen.set(key, value).unwrap());
    let line = export_at_exit(&folder.path().join("app_capture.htr"), &chosen, None);
    line.replace(folder.path().to_str().unwrap(), "DIR")
}

#[test]
fn the_line_names_the_files_and_the_counts() {
    let folder = small_capture(|_| {});

    assert_eq!(exit_line(&folder, &[]), format!("wrote DIR/app_*: {COUNTS}"));

    assert!(folder.path().join("app_trace.json").exists());
    assert_eq!(column(&folder.path().join("app_kernel_trace.csv"), "Kernel_Name"), ["k()"; 2]);
}

#[test]
fn the_settings_choose_formats_and_names() {
    let folder = small_capture(|_| {});

    let line = exit_line(&folder, &[("format", "none")]);
    assert_eq!(line, format!("wrote DIR/app_capture.htr: {COUNTS}"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    exit_line(&folder, &[("format", "csv"), ("kernel_names", "mangled")]);
    assert!(!folder.path().join("app_trace.json").exists());
    assert_eq!(column(&folder.path().join("app_kernel_trace.csv"), "Kernel_Name"), ["_Z1kv.kd"; 2]);
}

#[test]
fn a_cap_is_mentioned_only_if_it_was_reached() {
    for (cap, reached) in [("2", true), ("3", false)] {
        let folder = small_capture(|builder| {
            let mut process = process("run");
            process.settings.insert("max_api_calls".into(), cap.into());
            builder.define(Definition::Process(process));
        });
        assert_eq!(exit_line(&folder, &[]).contains("max_api_calls (2) was reached"), reached);
    }
}

#[test]
fn notes_stay_on_the_one_line() {
    let folder = small_capture(|builder| builder.define(Definition::Note("a\nb".into())));
    assert!(exit_line(&folder, &[]).ends_with("0 lost; a\u{fffd}b"));
}

#[test]
fn a_large_capture_gets_the_command_instead() {
    let folder = small_capture(|builder| {
        let init = call(function("hsa_init"), 4, span(0, 1), &[]);
        (0..MOST_RECORDS_BY_DEFAULT).for_each(|_| builder.add(Event::Call(&init)));
    });

    let line = exit_line(&folder, &[]);

    assert!(line.contains("2000002 calls"), "{line}");
    assert!(line.ends_with("run: hsatrace export DIR/app_capture.htr -f csv chrome"), "{line}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_failed_export_still_gives_the_counts() {
    let folder = small_capture(|_| {});
    fs::create_dir(folder.path().join("app_kernel_trace.csv")).unwrap();

    let line = exit_line(&folder, &[]);

    assert!(line.starts_with(&format!("wrote DIR/app_capture.htr: {COUNTS}")), "{line}");
    assert!(line.contains("cannot write DIR/app_kernel_trace.csv: Is a directory"), "{line}");
}

#[test]
fn a_foreign_file_gives_its_name_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app_capture.htr"), "Kind,Agent_Id").unwrap();
    assert_eq!(exit_line(&folder, &[]), "DIR/app_capture.htr: not an hsatrace capture");
}
