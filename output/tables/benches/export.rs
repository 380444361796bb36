//! Export speed on a synthetic capture in which every launch is one call and one kernel.
//!
//! `cargo bench -p hsatrace-tables -- [RECORDS [FORMAT…]]`, under `taskset -c 0` for one core.

#[path = "../../tests/common/mod.rs"]
mod common;

use hsatrace_capture::Capture;
use hsatrace_config::{Format, KernelNames};
use hsatrace_output::Export;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

const SYMBOLS: [&str; 3] =
    ["_ZN2ns3addIfEEvPT_.kd", "_Z4axpyPDF16_PKDF16_i.kd", "_Z10reduce_sumILi256EEvPKfPfm.kd"];
const ALL: [&str; 8] = ["csv", "chrome", "perfetto", "json", "parquet", "rocpd", "rpd", "none"];
/// A smaller capture is exported several times.
const RECORDS_PER_CASE: u64 = 6_000_000;

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let records = words.first().map_or(2_000_000, |it| it.parse().expect("a number of records"));
    let chosen = Vec::from_iter(words.iter().skip(1).map(String::as_str));
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("bench_capture.htr");

    write_capture(&capture, records / 2);
    for &name in if chosen.is_empty() { &ALL[..] } else { &chosen } {
        let format = (name != "none").then(|| name.parse().expect("a format"));
        // This resets the peak of memory.
        fs::write("/proc/self/clear_refs", "5").unwrap();
        let runs = RECORDS_PER_CASE.div_ceil(records).min(9) as usize;
        let (cpu, elapsed, bytes) = median_export(&capture, format.as_slice(), runs);
        let rate = |time: Duration| 1e-6 * records as f64 / time.as_secs_f64();
        println!(
            "{name}: {:.2} M records per CPU second, {:.2} M/s, {} bytes a record, peak {} MiB",
            rate(cpu),
            rate(elapsed),
            bytes / records,
            peak_kib() >> 10
        );
    }

    write_capture(&capture, 10);
    let cpu = median_export(&capture, &[Format::Csv, Format::Chrome], 101).0;
    println!("10 launches, csv and chrome: {cpu:.0?} of CPU");
}

fn write_capture(path: &Path, launches: u64) {
    let mut builder = common::builder(path, "bench", &SYMBOLS);
    let store = common::function("hsa_signal_store_screlease");
    (1..=launches).for_each(|n| common::launch(&mut builder, store, n, SYMBOLS.len() as u64));
    builder.finish().unwrap();
}

/// The CPU time, the elapsed time and the bytes written.
fn median_export(capture: &Path, formats: &[Format], runs: usize) -> (Duration, Duration, u64) {
    let export = |_| {
        let (start, cpu_before) = (Instant::now(), cpu_time());
        let open_table = Some(hsatrace_tables::open as _);
        let export = Export { open_table, ..Export::new(formats, KernelNames::Full) };
        let files = export.write(&Capture::open(capture).unwrap()).unwrap().files;
        let (elapsed, cpu) = (start.elapsed(), cpu_time() - cpu_before);
        let bytes = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        files.iter().for_each(|file| fs::remove_file(file).unwrap());
        (cpu, elapsed, bytes)
    };
    let mut results: Vec<_> = (0..runs).map(export).collect();
    results.sort();
    results[runs / 2]
}

fn peak_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn cpu_time() -> Duration {
    // SAFETY: all zeros is a valid `rusage`, and the pointer is valid for writing.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    time(usage.ru_utime) + time(usage.ru_stime)
}
