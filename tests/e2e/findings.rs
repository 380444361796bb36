//! Each finding, from a workload that plants its problem and a twin that does not.

use crate::reports::report;
use hsatrace_tests::{Runtime, Workload, newest_runtime, on_every_runtime};
use serde_json::Value;

fn workload(scenario: &str, is_planted: bool) -> Workload {
    let line = format!("findings.cpp {scenario} {}", u8::from(is_planted));
    Workload::new(newest_runtime(), &line).set("format", "none").set("kernel_names", "short")
}

fn findings(workload: &Workload) -> Vec<Value> {
    report(&workload.run().output(), &[])["findings"].as_array().unwrap().clone()
}

/// Returns the evidence.
#[track_caller]
fn only_the_planted_has(kind: &str, prepare: impl Fn(Workload) -> Workload) -> String {
    assert_eq!(findings(&prepare(workload(kind, false))), [] as [Value; 0], "in the twin");
    let found = findings(&prepare(workload(kind, true)));
    assert!(found.len() == 1 && found[0]["kind"] == kind, "{found:#?}");
    assert!(found[0]["remedy"].as_str().unwrap().ends_with('.'));
    format!("{}: {}", found[0]["title"], found[0]["evidence"])
}

#[test]
fn launch_bound() {
    only_the_planted_has("launch_bound", |it| it.kernel_time("alpha=1us").kernel_time("beta=1ms"));
}

#[test]
fn needless_sync() {
    let evidence = only_the_planted_has("needless_sync", |it| it.kernel_time("alpha=100us"));
    assert!(evidence.contains("hsa_signal_wait_scacquire"), "{evidence}");
}

#[test]
fn small_copies() {
    let slow = |it: Workload| it.env("HSATRACE_SIM_COPY_TIME", "500us");
    let evidence = only_the_planted_has("small_copies", slow);
    assert!(evidence.contains("200 copies of under 64 KiB moved 100 KiB"), "{evidence}");
}

#[test]
fn spills() {
    let evidence = only_the_planted_has("spills", |it| it.kernel_time("*=5ms"));
    assert!(evidence.contains("scratch uses scratch memory"), "{evidence}");
}

#[test]
fn allocation_in_loop() {
    let evidence = only_the_planted_has("allocation_in_loop", |it| it.kernel_time("alpha=30us"));
    assert!(evidence.contains("200 times") && evidence.contains("pool_allocate"), "{evidence}");
}

#[test]
fn failed_calls() {
    let evidence = only_the_planted_has("failed_calls", |it| it);
    let expected =
        "\"hsa_amd_memory_pool_allocate returned HSA_STATUS_ERROR_INVALID_ARGUMENT (1 time).\"";
    assert!(evidence.ends_with(expected), "{evidence}");
}

#[test]
fn leaks() {
    let evidence = only_the_planted_has("leaks", |it| it);
    assert!(evidence.contains("1 allocation of 8 KiB, 1 queue, 2 signals."), "{evidence}");
}

#[test]
fn late_rank() {
    let evidence = only_the_planted_has("late_rank", |it| {
        let rules = ["*=1ms", "slow_layer=9ms", "_Z10ncclKerneli*=9ms"];
        rules.into_iter().fold(it.sim(|options| options.gpus = 2), Workload::kernel_time)
    });
    assert!(evidence.contains("wait for GPU 1"), "{evidence}");
    assert!(evidence.contains("10 of 10 collectives, mostly in slow_layer"), "{evidence}");
}

#[test]
fn a_partial_trace_gives_nothing_that_its_missing_part_could_explain() {
    for (scenario, is_planted, key, value) in [
        ("leaks", false, "api_exclude", "hsa_signal_destroy"),
        ("leaks", false, "max_api_calls", "12"),
        ("launch_bound", true, "trace", "kernel,hsa"),
        ("needless_sync", true, "api_exclude", "@wait"),
        ("needless_sync", true, "api_exclude", "@copy"),
    ] {
        let found = findings(&workload(scenario, is_planted).set(key, value));
        assert_eq!(found, [] as [Value; 0], "{scenario} with {key}={value}");
    }
}

on_every_runtime! {
    fn what_hip_does_for_itself_is_no_finding(runtime) {
        let example = hsatrace_tests::workspace().join("examples/inference.hip");
        let healthy = Workload::new(runtime, example.to_str().unwrap()).kernel_time("*=500us");
        for workload in [healthy.clone(), healthy.launched(&[])] {
            assert_eq!(findings(&workload.set("format", "none")), [] as [Value; 0]);
        }
    }

    fn without_hips_calls_slow_launches_are_found_and_no_wait_is_called_needless(runtime) {
        let kinds = |scenario: &str, kernel_time| {
            let workload = Workload::new(runtime, &format!("findings.hip {scenario}"));
            let workload = workload.set("trace", "kernel,copy,hsa").set("format", "none");
            Vec::from_iter(findings(&workload.kernel_time(kernel_time)).iter().map(|it| it["kind"].clone()))
        };
        assert_eq!(kinds("launch_bound", "*=1us"), ["launch_bound"]);
        assert!(!kinds("reads_each_result", "*step*=1ms").contains(&"needless_sync".into()));
    }
}

#[test]
fn a_note_that_leaves_the_calls_whole_hides_no_finding() {
    let workload = Workload::new(Runtime::V5_2, "findings.hip launch_bound");
    let run = workload.kernel_time("*=1us").launched(&["-f", "none"]).run();
    let report = report(&run.output(), &[]);
    assert!(report["notes"].to_string().contains("HIP calls and streams are not traced"));
    assert_eq!(report["findings"][0]["kind"], "launch_bound");
}

#[test]
fn findings_in_a_hip_program() {
    for (kind, kernel_time, evidence) in [
        ("needless_sync", "*=100us", "hipStreamSynchronize"),
        ("allocation_in_loop", "*=200us", "50 times"),
        ("leaks", "*=3us", ": 1 signal."),
    ] {
        let of = |is_planted: u8| {
            let workload =
                Workload::new(newest_runtime(), &format!("findings.hip {kind} {is_planted}"));
            findings(&workload.kernel_time(kernel_time).launched(&["-f", "none"]))
        };
        assert_eq!(of(0), [] as [Value; 0], "in the twin of {kind}");
        let found = of(1);
        assert!(found.len() == 1 && found[0]["kind"] == kind, "{found:#?}");
        assert!(found[0]["evidence"].as_str().unwrap().contains(evidence), "{found:#?}");
    }
}
