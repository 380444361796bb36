//! Export speed on a synthetic capture in which every launch is one call and one kernel.
//!
//! `cargo bench -p hsatrace-output`, under `taskset -c 0` for one core.

#[path = "../tests/common/mod.rs"]
mod common;

use hsatrace_config::Format::{self, Chrome, Csv};
use std::path::Path;
use std::time::{Duration, Instant};

const LAUNCHES: u64 = 1_000_000;
const SYMBOLS: [&str; 3] =
    ["_ZN2ns3addIfEEvPT_.kd", "_Z4axpyPDF16_PKDF16_i.kd", "_Z10reduce_sumILi256EEvPKfPfm.kd"];

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("bench_capture.htr");

    write_capture(&capture, LAUNCHES);
    let cases =
        [("CSV", &[Csv][..]), ("Chrome", &[Chrome]), ("both", &[Csv, Chrome]), ("counts", &[])];
    for (name, formats) in cases {
        let (elapsed, cpu, bytes) = median_export(&capture, formats, 9);
        let rate = |time: Duration| 2e-6 * LAUNCHES as f64 / time.as_secs_f64();
        println!(
            "{name}: {:.1} M records/s, {:.1} M per CPU second, {} bytes a record",
            rate(elapsed),
            rate(cpu),
            bytes / (2 * LAUNCHES)
        );
    }
    println!("peak memory: {} MiB", usage().1 >> 10);

    write_capture(&capture, 10);
    println!("10 launches, both: {:.0?} of CPU", median_export(&capture, &[Csv, Chrome], 101).1);
}

fn write_capture(path: &Path, launches: u64) {
    let mut builder = common::builder(path, "bench", &SYMBOLS);
    let store = common::function("hsa_signal_store_screlease");
    (1..=launches).for_each(|n| common::launch(&mut builder, store, n, SYMBOLS.len() as u64));
    builder.finish().unwrap();
}

/// The elapsed time, the CPU time and the bytes written.
fn median_export(capture: &Path, formats: &[Format], runs: usize) -> (Duration, Duration, u64) {
    let export = |_| {
        let (start, cpu_before) = (Instant::now(), usage().0);
        let files = common::export(capture, formats, None);
        let (elapsed, cpu) = (start.elapsed(), usage().0 - cpu_before);
        let bytes = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        files.iter().for_each(|file| std::fs::remove_file(file).unwrap());
        (elapsed, cpu, bytes)
    };
    let mut results: Vec<_> = (0..runs).map(export).collect();
    results.sort();
    results[runs / 2]
}

/// CPU time, and peak memory in KiB.
fn usage() -> (Duration, i64) {
    // SAFETY: all zeros is a valid `rusage`, and the pointer is valid for writing.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss)
}
