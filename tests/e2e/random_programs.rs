//! Random queue programs run the same work traced and untraced, and the trace equals the simulator's log.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose more of them, or others.

use std::env;

use hsatrace_tests::{Doorbell, Kind, Run, Runtime, Workload};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const VERBS: &[&str] = &[
    "launch",
    "side_by_side",
    "batch",
    "overtake",
    "barrier",
    "depend",
    "copy",
    "wait",
    "new_signal",
    "new_queue",
    "sleep",
];

fn step() -> impl Strategy<Value = String> {
    let count = prop_oneof![1..3, 1..30];
    (select(VERBS), 0..3, 0..4, count)
        .prop_map(|(verb, queue, signal, count)| format!("{verb} {queue} {signal} {count}"))
}

/// All that the program's own queues ran, in no order of time.
fn work(run: &Run) -> Vec<String> {
    let log = run.log();
    let own = log.entries.iter().filter(|entry| !entry.internal);
    let mut work: Vec<_> = own.map(|e| format!("{:?} {} {:?}", e.kind, e.name, e.grid)).collect();
    work.sort();
    work
}

fn seeded() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    config.max_shrink_time = 120_000;
    if env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (40, RngSeed::Fixed(4));
    }
    config
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_trace_is_what_ran_and_what_would_have_run(
        runtime in select(Vec::from_iter(Runtime::ALL.into_iter().filter(|it| it.is_installed()))),
        (front_end, slots) in select(&[("shadow", 64), ("shadow", 64), ("proxy", 8192)][..]),
        threads in 1..=3,
        [is_eager, out_of_order, late_read_index]: [bool; 3],
        steps in vec(step(), 1..60),
    ) {
        let line = format!("random.cpp steps {threads} {slots} {}", steps.join(" "));
        let workload = Workload::new(runtime, &line).kernel_time("beta=40us~90%").sim(|sim| {
            sim.doorbell = if is_eager { Doorbell::Eager } else { Doorbell::Strict };
            (sim.out_of_order, sim.late_read_index) = (out_of_order, late_read_index);
        });
        let untraced = workload.clone().untraced().run();
        let traced = workload.set("queues", front_end).set("format", "csv").run();

        assert_eq!(work(&traced), work(&untraced));
        traced.assert_trace_matches_log();
        let copies = steps.iter().filter(|step| step.starts_with("copy")).count();
        assert_eq!(traced.trace().copies().len(), threads as usize * copies);
        let log = traced.log();
        let barriers = log.entries.iter().filter(|it| it.kind == Kind::Barrier && !it.internal);
        assert_eq!(traced.trace().csv("barrier_trace").len(), barriers.count());
    }
}
