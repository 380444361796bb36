//! Long runs end with exact counts, and hold no more at their end than near their start.

use std::env;
use std::time::Duration;

use hsatrace_tests::{Log, Row, Run, Workload, build, compile, newest_runtime};

use crate::commanded::ctl;

/// `cargo xtask slow soak` raises the number of dispatches through this.
const DISPATCHES_VARIABLE: &str = "HSA_TEST_SOAK_DISPATCHES";

/// Without a log of each kernel, an export, or a record of the calls that come with each launch.
fn long(line: &str) -> Workload {
    let neighbour = compile::tool(newest_runtime(), "neighbour");
    Workload::new(newest_runtime(), &format!("endurance.cpp {line}"))
        .env("HSA_TOOLS_LIB", format!("{} {}", neighbour.display(), build().library.display()))
        .env("NEIGHBOUR", "wrappers")
        .arg(neighbour)
        .kernel_time("*=0")
        .sim(|sim| sim.totals = Some("totals".into()))
        .set("format", "none")
        .set("api_exclude", "@polling,hsa_queue_add_*,hsa_signal_store_*")
}

#[track_caller]
fn assert_exact_counts(run: &Run, dispatches: u64) {
    let totals = Log::read(run.folder().join("totals")).unwrap().totals.unwrap();
    assert_eq!(totals.dispatches, dispatches);
    assert_eq!(run.count("kernels"), dispatches);
    assert_eq!(["filtered", "unfinished", "unseen", "lost"].map(|word| run.count(word)), [0; 4]);
}

#[test]
fn a_soak_with_queue_and_thread_churn() {
    let dispatches = env::var(DISPATCHES_VARIABLE).map_or(400_000, |text| text.parse().unwrap());
    let rounds: u64 = dispatches / 10_000;
    // In a short run, a backlog that the buffers allow could come late and pass for growth.
    let pauses = if rounds < 1000 { rounds } else { 0 };
    let workload = long("churn").arg(rounds.to_string()).arg(pauses.to_string());
    let mut program = workload.timeout(Duration::from_secs(90 + dispatches / 20_000)).spawn();
    for _ in 0..pauses {
        program.wait_for("round");
        ctl(program.output(), "status");
        program.send("");
    }
    let run = program.finish().assert_success();
    assert_exact_counts(&run, dispatches);

    let holdings = run.reports("holds");
    let (early, late) = holdings.split_at(holdings.len() / 4);
    // The writer and the collector hold a file for a moment, and a joined thread lingers for one.
    for (what, slack) in
        [("resident_kib", 8 << 10), ("signals", 4096), ("descriptors", 2), ("threads", 2)]
    {
        let most = |rows: &[Row]| rows.iter().map(|row| row.number(what)).max().unwrap();
        println!("{what}: at most {} in the first quarter, {} later", most(early), most(late));
        assert!(most(late) <= most(early) + slack, "{what} grew");
    }
    assert_eq!(run.reports("neighbour")[0].number("signals"), 0);
}

#[test]
fn a_graph_replayed_without_a_wait_needs_a_bounded_pool() {
    let run = long("replays").run();
    assert_exact_counts(&run, 400_000);
    assert!(run.reports("holds")[0].number("signals") < 4 * 16384);
}

#[test]
fn a_paused_tracer_leaves_large_batches_as_they_are() {
    let workload = Workload::new(newest_runtime(), "queues.cpp batches 6 3000 4096");
    let ran = |run: &Run| {
        Vec::from_iter(
            run.log().dispatches().map(|it| (it.index, it.grid, it.signal, it.interrupt)),
        )
    };
    let paused = workload.clone().set("start_paused", "true").run();
    assert_eq!(ran(&paused), ran(&workload.untraced().run()));
    assert_eq!((paused.count("kernels"), paused.count("filtered")), (0, 18_000));
}
