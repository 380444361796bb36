//! What a real capture holds, and what is left of it when it is cut or damaged.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hsatrace_capture::control::{Command, Request};
use hsatrace_capture::event::{Counts, Event, Outcome};
use hsatrace_capture::{Capture, Select};
use hsatrace_tests::{Run, Workload, newest_runtime};

const FILE_HEADER_BYTES: u64 = 32;
const PER_PHASE: u64 = 10;

/// Three phases of kernels, which share no block.
fn small_capture() -> (Run, PathBuf, File) {
    let workload = Workload::new(newest_runtime(), "phases.cpp paused 10 10 10");
    let mut running = workload.set("trace", "kernel").set("name", "app").spawn();
    let path = running.output().join("app_capture.htr");
    for _ in 0..3 {
        running.wait_for("done");
        let mut request = Request::send(&path, Command::Status).unwrap();
        running.wait_until("a flush", || request.reply().unwrap().is_some());
        running.send("");
    }
    let file = File::options().read(true).write(true).open(&path).unwrap();
    (running.finish().assert_success(), path, file)
}

/// With the tags of the kernels that have times.
fn read(path: &Path) -> (Capture, Vec<u32>, Counts) {
    let (capture, mut tags) = (Capture::open(path).unwrap(), Vec::new());
    let counts = capture.read(Select::ALL, |event| {
        if let Event::Dispatch(dispatch) = event
            && matches!(dispatch.outcome, Outcome::Timed(_))
        {
            tags.push(dispatch.grid[0]);
        }
        Ok(())
    });
    (capture, tags, counts.unwrap())
}

#[test]
fn a_cut_at_any_byte_costs_no_whole_record_and_is_reported() {
    let (_run, path, file) = small_capture();
    let mut later = read(&path).2;
    assert_eq!(later.kernels, 3 * PER_PHASE);
    for length in (FILE_HEADER_BYTES..file.metadata().unwrap().len()).rev() {
        file.set_len(length).unwrap();
        let (capture, tags, counts) = read(&path);
        assert!(capture.problems()[0].contains("cut short"), "at {length}");
        assert!(tags.into_iter().eq(1..=counts.kernels as u32), "at {length}");
        assert!(later.kernels - counts.kernels <= 1, "at {length}");
        later = counts;
    }
    assert_eq!(later, Counts::default());
}

#[test]
fn a_flipped_bit_in_any_byte_costs_one_block_at_most_and_is_reported() {
    let (_run, path, file) = small_capture();
    let kernels = read(&path).0.catalog().kernels.clone();
    for (at, byte) in (0..).zip(fs::read(&path).unwrap()) {
        file.write_all_at(&[byte ^ 1 << (at % 8)], at).unwrap();
        let (capture, _, counts) = read(&path);
        assert_eq!((counts.damaged_blocks, &capture.catalog().kernels), (1, &kernels), "at {at}");
        assert!(counts.kernels >= 2 * PER_PHASE, "at {at}");
        assert_eq!(counts.kernels + counts.unfinished + counts.lost, 3 * PER_PHASE, "at {at}");
        file.write_all_at(&[byte], at).unwrap();
    }
}

#[test]
fn no_file_holds_a_foreign_variable() {
    const SECRET: &str = "correct-horse-battery";
    let mut workload = Workload::new(newest_runtime(), "queues.cpp interactive 0");
    for name in ["HF_TOKEN", "HSA_SECRET", "SLURM_JWT", "OMPI_MCA_orte_precondition_transports"] {
        workload = workload.env(name, SECRET);
    }
    workload = workload.env("PMIX_NAMESPACE", "job");
    for workload in [workload.clone().env("HSATRACE_UNKNOWN", SECRET), workload.launched(&[])] {
        let assert_clean = |folder: &Path| {
            let files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
            assert!(files.len() > 1);
            for file in files {
                let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
                assert!(!text.contains(SECRET) && !text.contains("HF_TOKEN"), "{file:?}");
            }
        };
        let mut running = workload.spawn();
        running.wait_for("launched");
        assert_clean(&running.output());
        assert_clean(&running.finish().assert_success().output());
    }
}
