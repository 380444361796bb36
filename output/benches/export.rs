//! Export speed on a synthetic capture in which every launch is one call and one kernel.
//!
//! `cargo bench -p hsatrace-output`, under `taskset -c 0` for one core.

#[path = "../tests/common/mod.rs"]
mod common;

use hsatrace_config::Format;
use std::time::{Duration, Instant};

const LAUNCHES: u64 = 1_000_000;
const SYMBOLS: [&str; 3] =
    ["_ZN2ns3addIfEEvPT_.kd", "_Z4axpyPDF16_PKDF16_i.kd", "_Z10reduce_sumILi256EEvPKfPfm.kd"];

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("bench_capture.htr");
    let mut builder = common::builder(&capture, "bench", &SYMBOLS);
    let store = common::function("hsa_signal_store_screlease");
    (1..=LAUNCHES).for_each(|n| common::launch(&mut builder, store, n, SYMBOLS.len() as u64));
    builder.finish().unwrap();

    for format in [Format::Csv, Format::Chrome] {
        let mut runs = [(); 5].map(|()| {
            let (start, cpu_before) = (Instant::now(), usage().0);
            let files = common::export(&capture, &[format], None);
            let times = (start.elapsed(), usage().0 - cpu_before);
            let bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
            files.iter().for_each(|file| std::fs::remove_file(file).unwrap());
            (times, bytes)
        });
        runs.sort();
        let ((elapsed, cpu), bytes) = runs[runs.len() / 2];
        let rate = |time: Duration| 2e-6 * LAUNCHES as f64 / time.as_secs_f64();
        println!(
            "{format:?}: {:.1} M records/s, {:.1} M per CPU second, {} bytes a record",
            rate(elapsed),
            rate(cpu),
            bytes / (2 * LAUNCHES)
        );
    }
    println!("peak memory: {} MiB", usage().1 >> 10);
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
