//! A busy program is killed at 200 seeded moments. Each capture holds all that the program knew.

use std::collections::BTreeMap;
use std::time::Duration;

use hsatrace_tests::{Row, Run, Workload, export_csv, newest_runtime, times_agree};

/// Most kills come early, where they are cheap. The latest come after several blocks were written.
const LONGEST_LIFE: Duration = Duration::from_millis(400);

fn kill_at_random_moments(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut most_seen = 0;
    for _ in 0..100 {
        let mut running = Workload::new(newest_runtime(), "deaths.cpp busy").spawn();
        running.wait_for("started");
        std::thread::sleep(LONGEST_LIFE.mul_f64(0.002_f64.powf(random.f64())));
        running.signal(libc::SIGKILL);
        most_seen = most_seen.max(check_remains(&running.finish()));
    }
    assert!(most_seen > 0, "the program never got to work");
}

/// Returns how many kernels the program had seen complete.
fn check_remains(run: &Run) -> u64 {
    let export = export_csv(&run.output());
    assert_eq!((export.count("lost"), export.count("unseen")), (0, 0));
    let (trace, logs) = (run.trace(), run.logs());
    let ran = logs.iter().flat_map(|(_, log)| log.dispatches());
    let ran: BTreeMap<_, _> = ran.map(|entry| (entry.grid, entry)).collect();
    let (kernels, copies, unfinished) = (trace.kernels(), trace.copies(), trace.csv("unfinished"));
    let calls = trace.calls_to("hsa_system_get_info");
    for row in &kernels {
        assert!(times_agree(row.start(), row.end(), ran[&row.xyz("Grid_Size")]), "{row:?}");
    }

    let bytes = std::fs::read(run.folder().join("progress")).unwrap();
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let mut all_seen = 0;
    for &[thread, submitted, seen, copies_seen, calls_returned] in words.as_chunks().0 {
        let is_own = |row: &&Row| row.number("Thread_Id") == thread;
        // The kill can fall between an event and the program's note of it.
        let assert_holds = |what, found: usize, known| {
            assert!((known..=known + 1).contains(&(found as u64)), "{found} of {known} {what}");
        };
        let mut timed: Vec<_> =
            kernels.iter().filter(is_own).map(|row| row.number("Grid_Size_X")).collect();
        timed.sort();
        assert!(timed.iter().copied().take(seen as usize).eq(1..=seen), "{seen} seen: {timed:?}");
        let pending = unfinished.iter().filter(is_own);
        let pending = pending.filter(|row| row.text("Kind") == "KERNEL_DISPATCH").count();
        assert_holds("submissions", timed.len() + pending, submitted);
        assert_holds("copies", copies.iter().filter(is_own).count(), copies_seen);
        assert_holds("calls", calls.iter().filter(is_own).count(), calls_returned);
        all_seen += seen;
    }
    let mut waits = unfinished.iter().filter(|row| row.text("Name") == "hsa_signal_wait_scacquire");
    assert!(waits.any(|row| row.number("Thread_Id") == u64::from(run.pid)));
    all_seen
}

#[test]
fn a_hundred_kills() {
    kill_at_random_moments(1);
}

#[test]
fn a_hundred_more() {
    kill_at_random_moments(2);
}
