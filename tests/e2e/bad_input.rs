//! Bad input costs one clear line, and never the program or a panic.

use std::fs;

use hsatrace_tests::{Run, Workload, hsatrace, newest_runtime, on_every_runtime};

/// The program ran to its end, and exactly one of our lines holds `words`.
#[track_caller]
fn assert_ran_on_and_said(run: &Run, words: &[&str]) {
    assert_eq!(run.log().dispatches().count(), 10);
    let lines = run.messages();
    let saying = lines.iter().filter(|line| words.iter().all(|word| line.contains(word)));
    assert_eq!(saying.count(), 1, "lines with {words:?}");
}

on_every_runtime! {
    fn an_unwritable_folder(runtime) {
        let run = Workload::new(runtime, "copies.cpp pipeline").set("output", "/dev/null/out").run();
        assert_ran_on_and_said(&run, &["/dev/null/out", "Not a directory"]);
        run.only_message();
    }
}

#[test]
fn a_bad_setting() {
    for (key, value) in [("queues", "shaddow"), ("format", "xml"), ("config", "missing.toml")] {
        let run = Workload::new(newest_runtime(), "copies.cpp pipeline").set(key, value).run();
        assert_ran_on_and_said(&run, &[value]);
    }
}

#[test]
fn an_unknown_table_layout_is_left_alone() {
    // A later root, core or amd_ext table, and a size that no 5.x release had.
    for versions in ["4 2 2 584", "3 3 2 584", "3 2 3 584", "1 1 1 440"] {
        let line = format!("stand_in.cpp unknown_layout {versions}");
        let run = Workload::new(newest_runtime(), &line).run();
        assert!(run.only_message().contains("tables are not those of ROCm 5.2 to 7.x"));
        assert!(!run.output().exists());
    }
}

#[test]
fn a_process_that_uses_no_gpu_leaves_nothing() {
    let run = Workload::new(newest_runtime(), "stand_in.cpp no_gpu").run();
    assert_eq!((run.stderr.as_str(), run.output().exists()), ("", false));
}

#[test]
fn a_foreign_or_unreadable_capture_is_an_error_that_names_the_file_and_the_cause() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").run();
    let capture = fs::read(run.trace().capture()).unwrap();
    // The reader mends a single wrong byte of the header, so these change four.
    let changed = |at: usize| [&capture[..at], &[7; 4], &capture[at + 4..]].concat();
    let cases = [
        (fs::read(run.trace().file("trace.json")).unwrap(), "not an hsatrace capture"),
        (capture[..20].to_vec(), "cut after 20 bytes"),
        (changed(8), "has format version"),
        (changed(20), "header is damaged"),
    ];
    for (bytes, cause) in cases {
        let path = run.folder().join("bad_capture.htr");
        fs::write(&path, bytes).unwrap();
        let export = hsatrace(&[&"export", &path, &"-f", &"csv"]);
        assert_eq!(export.status.code(), Some(1));
        let message = export.only_message();
        assert!(message.contains("bad_capture.htr") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_capture_damaged_or_cut_anywhere_is_reported() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").run();
    let capture = fs::read(run.trace().capture()).unwrap();
    for at in (40..capture.len()).step_by(capture.len() / 12) {
        let mut flipped = capture.clone();
        flipped[at] ^= 0xFF;
        for bytes in [&flipped, &capture[..at]] {
            let path = run.folder().join("bad_capture.htr");
            fs::write(&path, bytes).unwrap();
            let export = hsatrace(&[&"export", &path, &"-f", &"csv", &"chrome", &"-d", &"."]);
            assert!(matches!(export.status.code(), Some(0 | 1)), "{}", export.status);
            let says = |word| export.stderr.contains(word);
            assert!(says("bad_") && (says("damaged") || says("cut short")), "at byte {at}");
        }
    }
}
