//! The time and memory of `hsatrace report`, beside DuckDB making only the kernel table from our CSV.
//!
//! `cargo bench --workspace --bench report`. `HSA_TEST_PYTHON` names a Python that has `duckdb`.

#[path = "../../../output/tests/common/mod.rs"]
mod synthetic;

use hsatrace_capture::Definition;
use hsatrace_capture::catalog::{NameId, Queue, QueueId};
use hsatrace_capture::event::*;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use synthetic::*;

const HSATRACE: &str = env!("CARGO_BIN_EXE_hsatrace");
const KERNELS: u64 = 200;
const LAUNCHES_PER_STEP: u64 = 2000;
const RUNS: usize = 3;
const KERNEL_TABLE: &str = "
    SELECT Kernel_Name, count(*), sum(ns) AS total, avg(ns), median(ns), quantile_disc(ns, 0.99), stddev(ns)
    FROM (SELECT Kernel_Name, End_Timestamp - Start_Timestamp AS ns FROM 'bench_kernel_trace.csv')
    GROUP BY 1 ORDER BY total DESC";

fn main() {
    let python = std::env::var("HSA_TEST_PYTHON").unwrap_or("python3".into());
    for (records, has_calls) in [(10_000_000, false), (10_000_000, true), (100_000_000, true)] {
        let folder = tempfile::tempdir().unwrap();
        let command = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(&folder).stdout(Stdio::null());
            command
        };
        let launches = if has_calls { records / 2 } else { records };
        write_capture(&folder.path().join("bench_capture.htr"), launches, has_calls);
        println!(
            "{} M records, {}:",
            records / 1_000_000,
            if has_calls { "half of them calls" } else { "all kernels" }
        );
        let ours = median("report", command(HSATRACE, &["report", "."]));
        if records <= 10_000_000 {
            measure(command(HSATRACE, &["export", ".", "-f", "csv"]).stderr(Stdio::null()));
            let script = "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()";
            let theirs = median("DuckDB", command(&python, &["-c", script, KERNEL_TABLE]));
            println!(
                "  {:.1} times as fast, with {:.1} times less CPU",
                theirs[0] / ours[0],
                theirs[1] / ours[1]
            );
        }
    }
}

/// 200 kernels of varying duration on two queues, in steps. The GPU is idle before many of them.
fn write_capture(path: &Path, launches: u64, has_calls: bool) {
    let symbols =
        Vec::from_iter((0..KERNELS).map(|n| format!("_ZN2nn4gemmIfLi{n}EEEvPKT_S3_PS1_.kd")));
    let mut builder = builder(path, "bench", &Vec::from_iter(symbols.iter().map(String::as_str)));
    let first = dispatch(0, 0, origin(0, 0), Outcome::Untimed);
    builder.define(Definition::Queue(Queue {
        id: QueueId(2),
        agent: first.agent,
        ..Queue::default()
    }));
    builder.define(Definition::Name(NameId(1), "step".into()));
    let store = function("hsa_signal_store_screlease");
    let (mut at, mut ends, mut random) = (0, [0; 2], 1_u64);
    for step in 0..launches / LAUNCHES_PER_STEP {
        let (id, start_ns) = (u64::MAX / 2 + step, START + at);
        let context = Context {
            ranges: [Range { id, name: NameId(1) }].into_iter().collect(),
            ..Context::default()
        };
        for n in step * LAUNCHES_PER_STEP + 1..=(step + 1) * LAUNCHES_PER_STEP {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            at += 4000 + (random >> 52);
            if has_calls {
                builder.add(Event::Call(&call(
                    store,
                    n,
                    span(at, at + 300 + (random >> 56)),
                    &[DOORBELL, n],
                )));
            }
            let (kernel, queue) = (n % KERNELS, (n % 5 / 4) as usize);
            let start = ends[queue].max(at + 3000);
            ends[queue] = start + 2000 + 30 * kernel + (random >> 32) % 1000;
            let plain = dispatch(n, 1 + kernel as u32, origin(n, at), timed(start, ends[queue]));
            let work =
                Dispatch { queue: QueueId(1 + queue as u32), context: context.clone(), ..plain };
            builder.add(Event::Dispatch(&work));
        }
        let (kind, end_ns) = (MarkerKind::Nested, Some(START + at));
        let marker = Marker {
            kind,
            text: "step",
            thread: THREAD,
            correlation: id,
            depth: 0,
            start_ns,
            end_ns,
        };
        builder.add(Event::Marker(&marker));
    }
    builder.finish().unwrap();
}

fn median(name: &str, mut command: Command) -> [f64; 3] {
    let runs = [(); RUNS].map(|()| measure(&mut command));
    let medians @ [elapsed, cpu, memory] = [0, 1, 2].map(|at| {
        let mut values = runs.map(|run| run[at]);
        values.sort_by(f64::total_cmp);
        values[RUNS / 2]
    });
    println!("  {name}: {elapsed:.2} s, {cpu:.2} s of CPU, {memory:.0} MiB");
    medians
}

/// Elapsed and CPU seconds, and peak memory in MiB.
fn measure(command: &mut Command) -> [f64; 3] {
    let (start, mut status) = (Instant::now(), 0);
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it, and tells what it used")]
    let child = command.spawn().unwrap();
    // SAFETY: all zeros is a valid `rusage`, and both pointers are valid for writing.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?}");
    let cpu = [usage.ru_utime, usage.ru_stime]
        .map(|time| time.tv_sec as f64 + 1e-6 * time.tv_usec as f64);
    [start.elapsed().as_secs_f64(), cpu[0] + cpu[1], usage.ru_maxrss as f64 / 1024.0]
}
