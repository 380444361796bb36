//! One run of a workload: untraced, under hsatrace or under another tracer.

use crate::rows::Row;
use hsatrace_capture::{Capture, Select};
use hsatrace_tests::{Log, Run, Runtime, Workload, compile, output_of};
use std::path::Path;
use std::process::Command;

const TOTALS: &str = "totals";

#[derive(Clone)]
pub enum Tool {
    None,
    Ours,
    Peer(Peer),
}

#[derive(Clone)]
pub struct Peer {
    pub variables: Vec<(String, String)>,
    /// A shell command that prints how many dispatches it recorded.
    pub count: String,
}

pub struct Sample {
    pub operations: f64,
    pub wall_ns: f64,
    pub thread_ns: f64,
    /// Of all threads and processes, from start to exit, without the simulator's thread.
    pub process_cpu_ns: f64,
    pub peak_kib: f64,
    pub stored_bytes: f64,
    pub interrupts: f64,
    pub packets: f64,
    /// The share of the dispatches that the tool recorded, or counted as filtered.
    pub recorded: f64,
}

fn children_cpu_ns() -> u64 {
    // SAFETY: all zeros is a valid `rusage`, and the pointer is valid for writing.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|t| (t.tv_sec * 1_000_000 + t.tv_usec) as u64 * 1000)
        .iter()
        .sum()
}

fn bytes_under(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| bytes_under(&entry.unwrap().path())).sum(),
        Err(_) if [TOTALS, "stdout", "stderr"].iter().any(|name| path.ends_with(name)) => 0,
        Err(_) => path.metadata().unwrap().len(),
    }
}

impl Tool {
    fn apply(&self, workload: Workload, row: &Row) -> Workload {
        match self {
            Tool::None => workload.untraced(),
            Tool::Ours => {
                let settings =
                    row.settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
                let workload = settings
                    .fold(workload.set("format", "none"), |w, (key, value)| w.set(key, value));
                if row.is_launched { workload.launched(&[]) } else { workload }
            }
            Tool::Peer(peer) => peer
                .variables
                .iter()
                .fold(workload.untraced(), |w, (name, value)| w.env(name, value)),
        }
    }

    fn dispatches_recorded(&self, run: &Run) -> Option<u64> {
        match self {
            Tool::None => None,
            Tool::Ours => {
                let capture = Capture::open(&run.trace().capture()).unwrap();
                let counts = capture.read(Select::default(), |_| Ok(())).unwrap();
                assert_eq!(counts.lost + counts.unseen, 0, "{counts:?}");
                Some(counts.kernels + counts.filtered)
            }
            Tool::Peer(peer) => {
                let mut count = Command::new("sh");
                output_of(count.args(["-c", &peer.count]).current_dir(run.folder()))
                    .trim()
                    .parse()
                    .ok()
            }
        }
    }

    pub fn sample(&self, row: &Row, runtime: Runtime, scale: f64) -> Sample {
        let count = (row.count as f64 * scale).ceil();
        let line = format!("cost/{}", row.line.replace('#', &count.to_string()));
        let workload = Workload::new(runtime, &line)
            .kernel_time(row.kernel_time)
            .sim(|options| (options.totals, options.pin) = (Some(TOTALS.into()), Some(1)))
            .env("CODE_OBJECT_library", compile::code_object("../cost/library"))
            .env("ROCTX", Runtime::V7_2.lib_dir().join("libroctx64.so.4"))
            .timeout(std::time::Duration::from_secs(600));
        // Compiling comes before this, and the process is not reaped until `finish`.
        let running = self.apply(workload, row).spawn();
        let cpu_before = children_cpu_ns();
        let run = running.finish().assert_success();
        let cpu_ns = children_cpu_ns() - cpu_before;

        let totals = Log::read(run.folder().join(TOTALS)).unwrap().totals.unwrap();
        let report = |field| run.reports("cost")[0].number(field) as f64;
        let share = |recorded| (recorded as f64 / report("dispatches")).min(1.0);
        Sample {
            operations: report("operations"),
            wall_ns: report("wall_ns"),
            thread_ns: report("thread_ns"),
            process_cpu_ns: cpu_ns as f64 - totals.cpu_ns as f64,
            peak_kib: report("peak_kib"),
            stored_bytes: bytes_under(run.folder()) as f64,
            interrupts: totals.interrupts as f64,
            packets: totals.packets as f64,
            recorded: self.dispatches_recorded(&run).map_or(0.0, share),
        }
    }
}
