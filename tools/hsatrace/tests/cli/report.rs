//! `hsatrace report`, on captures whose times are chosen to the nanosecond.

use crate::sandbox::Sandbox;
use crate::synthetic::*;
use crate::training::{STEPS, Training, US, hip, json};
use hsatrace_capture::Builder;
use hsatrace_capture::event::*;
use serde_json::{Value, json};

const STEP_NS: u64 = 3005 * US;

fn sandbox_with(training: Training) -> Sandbox {
    let sandbox = Sandbox::new();
    training.write(&sandbox);
    sandbox
}

fn report_of(fill: impl FnOnce(&mut Builder)) -> Value {
    let sandbox = Sandbox::new();
    let mut builder = builder(&sandbox.path("a_capture.htr"), "run", &["short.kd", "ncclLong.kd"]);
    fill(&mut builder);
    builder.finish().unwrap();
    json(&sandbox, "report .")
}

fn kernel(builder: &mut Builder, id: u64, kernel: u32, submit_ns: u64, outcome: Outcome) {
    let work = dispatch(id, kernel, origin(id, submit_ns), outcome);
    builder.add(Event::Dispatch(&Dispatch { scratch_bytes: 0, ..work }));
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn steps_come_from_ranges_and_the_warm_up_can_be_left_out() {
    let sandbox = sandbox_with(Training { slow_step: Some(17), ..Training::default() });
    let report = json(&sandbox, "report");
    let steps = &report["steps"][0];
    assert_eq!(
        json!([steps["name"], steps["calls"], steps["median_ns"]]),
        json!(["step #", STEPS, STEP_NS])
    );
    assert_eq!(steps["outliers"], json!([1, 17]));
    assert_eq!(steps["each"][16]["duration_ns"], STEP_NS + 10_000 * US);
    assert_eq!(
        json!([report["ranges"][0]["name"], report["ranges"][0]["gpu_ns"]]),
        json!(["step 1", 3000 * US])
    );
    assert_eq!(report["gpus"][0]["idle"]["longest"][0]["call"], "hipModuleLoad");
    assert_eq!(report["findings"], json!([]));

    let warm = json(&sandbox, "report --warmup 2 --step 'st*'");
    assert_eq!(
        json!([warm["steps"][0]["outliers"], warm["steps"][0]["calls"]]),
        json!([[17], STEPS - 2])
    );
    assert_eq!(warm["kernels"][0]["calls"], 4 * (STEPS - 2));
    assert!(!warm.to_string().contains("hipModuleLoad"));
    sandbox.hsatrace("report --warmup 40").expect(1, "leaves none of the 40");
    sandbox.hsatrace("report --step epoch").expect(1, "no range matches");
}

#[test]
fn steps_come_from_graph_replays() {
    let report = json(&sandbox_with(Training { is_graph: true, ..Training::default() }), "report");
    let steps = &report["steps"][0];
    assert_eq!(
        json!([steps["source"], steps["calls"], steps["median_ns"]]),
        json!(["graph", STEPS, STEP_NS])
    );
}

#[test]
fn the_late_rank_is_named() {
    let job = Training { ranks: 4, jitter_ns: 20 * US, ..Training::default() };
    assert_eq!(json(&sandbox_with(job.clone()), "report")["findings"], json!([]));
    let report = json(&sandbox_with(Training { slow_rank: Some(2), ..job }), "report");
    assert_eq!(kinds(&report), ["late_rank"]);
    assert_eq!(report["findings"][0]["title"], "The others wait for rank 2 GPU 0");
    assert_eq!(report["findings"][0]["at_stake_ns"], STEPS * 2600 * US);
    assert_eq!(
        json!([report["ranks"][2]["late"], report["ranks"][2]["late_in"]]),
        json!([STEPS, "step #"])
    );
    assert_eq!(report["ranks"][0]["waited_ns"], STEPS * 2600 * US);
}

#[test]
fn a_long_trace_keeps_its_sums_exact_and_labels_its_estimates() {
    const COUNT: u64 = 150_000;
    let report = report_of(|builder| {
        // The first outlasts more kernels than are held in memory.
        let long = Dispatch {
            queue: hsatrace_capture::catalog::QueueId(2),
            ..dispatch(1, 2, origin(1, 0), timed(0, 10_000 * 1000))
        };
        let queue = hsatrace_capture::catalog::Queue {
            id: long.queue,
            agent: long.agent,
            ..Default::default()
        };
        builder.define(hsatrace_capture::Definition::Queue(queue));
        for n in 1..=COUNT {
            let at = n * 10_000;
            builder.add(Event::Call(&call(
                hip("hipSetDevice"),
                n,
                span(at - 4000, at - 3000),
                &[],
            )));
            kernel(builder, n + 1, 1, at - 1000, timed(at, at + 5000));
        }
        builder.add(Event::Dispatch(&long));
    });
    let (gpu, gaps) = (&report["gpus"][0], COUNT - 1000);
    assert_eq!(
        [&gpu["compute_ns"], &gpu["exposed_communication_ns"]],
        [5000 * COUNT, 10_000_000 - 5000 * 999]
    );
    let idle = &gpu["idle"];
    assert_eq!(
        [&idle["gaps"], &idle["host_late_ns"], &idle["launch_ns"]],
        [gaps, 4000 * gaps, 1000 * gaps]
    );
    assert_eq!([&idle["approximate"], &report["kernels"][0]["approximate"]], [true, true]);
    assert_eq!(idle["host_calls"][1]["name"], "hipSetDevice");
    assert!(idle["host_calls"][1]["total_ns"].as_u64().unwrap().abs_diff(1000 * gaps) < 20 * gaps);
    assert_eq!(kinds(&report), ["launch_bound"]);
}

#[test]
fn a_wait_is_needless_only_if_nothing_needs_it_and_nothing_is_missing() {
    let round_trips = |before_wait: &[&str], after_wait: Option<&str>, first: Outcome| {
        report_of(|builder| {
            kernel(builder, 1, 1, 0, first);
            for n in 1..200 {
                let mut add = |name, from: u64, to: u64| {
                    builder.add(Event::Call(&call(
                        hip(name),
                        n,
                        span((n * 50 + from) * US, (n * 50 + to) * US),
                        &[],
                    )));
                };
                add("hipLaunchKernel", 0, 5);
                before_wait.iter().for_each(|name| add(name, 5, 5));
                add("hipDeviceSynchronize", 5, 40);
                after_wait.inspect(|name| add(name, 41, 49));
                kernel(
                    builder,
                    n + 1,
                    1,
                    n * 50 * US,
                    timed((n * 50 + 10) * US, (n * 50 + 30) * US),
                );
            }
        })
    };
    let report = round_trips(&[], None, timed(0, 1));
    assert_eq!(kinds(&report), ["needless_sync"]);
    assert_eq!(report["findings"][0]["at_stake_ns"], 198 * 30 * US);
    assert_eq!(round_trips(&[], Some("hipMemcpy"), timed(0, 1))["findings"], json!([]));
    assert_eq!(round_trips(&[], None, Outcome::Unfinished)["findings"], json!([]));
    let fetches_results = ["hipMemcpyAsync", "hipLaunchKernel"];
    assert_eq!(round_trips(&fetches_results, None, timed(0, 1))["findings"], json!([]));
}

#[test]
fn a_kernel_that_rccl_launches_is_communication_in_every_table() {
    let sandbox = Sandbox::new();
    let mut builder = builder(&sandbox.path("a_capture.htr"), "run", &["shared.kd"]);
    kernel(&mut builder, 1, 1, 0, timed(0, 1000));
    let context = Context { task: Task::Collective(Collective::default()), ..Context::default() };
    let in_rccl = Dispatch { context, ..dispatch(2, 1, origin(2, 0), timed(1000, 9_001_000)) };
    builder.add(Event::Dispatch(&in_rccl));
    builder.finish().unwrap();

    let report = json(&sandbox, "report .");
    for (row, class, ns) in [(0, "communication", 9_000_000), (1, "compute", 1000)] {
        let row = &report["kernels"][row];
        assert_eq!(json!([row["class"], row["total_ns"]]), json!([class, ns]));
        assert_eq!(report["gpus"][0][format!("{class}_ns")], ns);
    }
    assert_eq!(report["findings"], json!([]), "RCCL's scratch memory is not the user's to fix");
    let diff = json(&sandbox, "diff . .");
    let names = diff["kernels"].as_array().unwrap().iter().map(|row| &row["name"]);
    assert_eq!(Vec::from_iter(names), ["[communication] shared", "shared"]);
}

#[test]
fn an_idle_gpu_without_a_finding_gets_its_largest_cause() {
    let sandbox = Sandbox::new();
    let mut builder = builder(&sandbox.path("a_capture.htr"), "run", &["short.kd"]);
    kernel(&mut builder, 1, 1, 0, timed(0, US));
    builder.add(Event::Call(&call(hip("hipModuleLoad"), 2, span(US, 800 * US), &[])));
    kernel(&mut builder, 2, 1, 901 * US, timed(1001 * US, 1002 * US));
    builder.finish().unwrap();
    let text = sandbox.hsatrace("report .").expect(0, "").stdout;
    let hint = "None.\nBut GPU 0 was idle for 1.00 ms; for 900.00 us of that the host was late, \
                most of all in hipModuleLoad.\n";
    assert!(text.contains(hint), "{text}");
    assert_eq!(json(&sandbox, "report .")["calls"][0]["failed"], Value::Null, "HIP does not say");
}

#[test]
fn a_cut_capture_is_reported_as_far_as_it_goes() {
    let sandbox = sandbox_with(Training::default());
    let cut = "truncate -s -9 hsatrace-out/first/0_capture.htr; \"$HSATRACE\" report";
    let ended = sandbox.shell(cut).expect(1, "0_capture.htr: the capture is cut short");
    assert!(ended.stdout.contains("gemm") && ended.stdout.contains("no known cause"), "{ended:#?}");
    sandbox
        .shell("echo text > a.htr; \"$HSATRACE\" report a.htr")
        .expect(1, "not an hsatrace capture");
    assert_eq!(report_of(|_| {})["kernels"], json!([]));
}

#[test]
fn the_manual_names_every_field() {
    fn check(value: &Value, manual: &str) {
        value.as_array().into_iter().flatten().for_each(|item| check(item, manual));
        for (key, field) in value.as_object().into_iter().flatten() {
            assert!(manual.contains(&format!("`{key}`")), "docs/analysis.md lacks {key}");
            check(field, manual);
        }
    }
    let sandbox = sandbox_with(Training { ranks: 2, slow_rank: Some(0), ..Training::default() });
    for command in ["report", "diff hsatrace-out hsatrace-out"] {
        check(&json(&sandbox, command), include_str!("../../../../docs/analysis.md"));
    }
}
