//! The figures of `hsatrace report`, against an independent computation from the CSV files.

use crate::markers::{annotated, own_kernels, stand_in};
use hsatrace_tests::{Row, Run, Workload, hsatrace, newest_runtime};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

pub fn report(path: &Path, flags: &[&str]) -> Value {
    let mut words: Vec<&dyn AsRef<OsStr>> = vec![&"report", &path, &"--json"];
    words.extend(flags.iter().map(|flag| flag as &dyn AsRef<OsStr>));
    serde_json::from_str(&hsatrace(&words).assert_success().stdout).unwrap()
}

fn mixture() -> Run {
    Workload::new(newest_runtime(), "findings.cpp mixture").kernel_time("*=40us~80%").run()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn assert_statistics(table: &Value, rows: &[Row], key: &str) {
    let mut groups = BTreeMap::<&str, Vec<u64>>::new();
    for row in rows {
        groups.entry(row.text(key)).or_default().push(row.end() - row.start());
    }
    let all_ns: u64 = groups.values().flatten().sum();
    assert_eq!(table.as_array().unwrap().len(), groups.len());
    for found in table.as_array().unwrap() {
        let mut times = groups[found["name"].as_str().unwrap()].clone();
        times.sort();
        let (count, total) = (times.len(), times.iter().sum::<u64>());
        let mean = total as f64 / count as f64;
        let squares: f64 = times.iter().map(|&ns| (ns as f64 - mean).powi(2)).sum();
        for (field, expected) in [
            ("calls", count as f64),
            ("total_ns", total as f64),
            ("min_ns", times[0] as f64),
            ("max_ns", times[count - 1] as f64),
            ("median_ns", ((times[(count - 1) / 2] + times[count / 2]) / 2) as f64),
            ("p99_ns", times[(count * 99).div_ceil(100) - 1] as f64),
            ("mean_ns", mean),
            ("stddev_ns", (squares / (count.max(2) - 1) as f64).sqrt()),
            ("share", total as f64 / all_ns as f64),
        ] {
            let slack = if field == "stddev_ns" { 0.5 } else { 1e-6 };
            assert!(
                (found[field].as_f64().unwrap() - expected).abs() < slack,
                "{field}: {expected} in {found}"
            );
        }
    }
}

/// The time in which at least one of them runs.
fn union<'a>(rows: impl IntoIterator<Item = &'a Row>) -> u64 {
    let mut edges =
        Vec::from_iter(rows.into_iter().flat_map(|row| [(row.start(), 1), (row.end(), -1)]));
    edges.sort();
    let mut running = 0;
    let covered = edges.windows(2).filter(|pair| {
        running += pair[0].1;
        running > 0
    });
    covered.map(|pair| pair[1].0 - pair[0].0).sum()
}

#[test]
fn statistics_and_unions_agree_with_the_csv() {
    let run = mixture();
    let report = report(&run.output(), &["--communication-kernels", "beta"]);
    let (kernels, copies) = (run.trace().kernels(), run.trace().copies());
    assert_statistics(&report["kernels"], &kernels, "Kernel_Name");
    assert_statistics(&report["calls"], &run.trace().calls(), "Function");

    let all = || kernels.iter().chain(&copies);
    let of_class =
        |is_beta| kernels.iter().filter(move |row| (row.text("Kernel_Name") == "beta") == is_beta);
    let span = all().map(Row::end).max().unwrap() - all().map(Row::start).min().unwrap();
    let gpu = &report["gpus"][0];
    for (field, expected) in [
        ("span_ns", span),
        ("compute_ns", union(of_class(false))),
        ("communication_ns", union(of_class(true))),
        ("exposed_communication_ns", union(&kernels) - union(of_class(false))),
        ("copy_ns", union(&copies)),
        ("exposed_copy_ns", union(all()) - union(&kernels)),
        ("idle_ns", span - union(all())),
    ] {
        assert_eq!(gpu[field], expected, "{field}");
    }
    let causes = ["host_late_ns", "launch_ns", "barrier_ns", "unknown_ns"];
    assert_eq!(gpu["idle_ns"], causes.map(|cause| number(&gpu["idle"][cause])).iter().sum::<u64>());

    let large_uploads = copies.iter().filter(|row| {
        row.text("Direction").ends_with("HOST_TO_DEVICE") && row.number("Bytes") >= 64 << 10
    });
    let (bytes, ns) = large_uploads
        .fold((0, 0), |sum, row| (sum.0 + row.number("Bytes"), sum.1 + row.end() - row.start()));
    let mut rows = report["copies"].as_array().unwrap().iter();
    let row = rows
        .find(|row| row["direction"] == "host_to_device" && row["from_bytes"] == 65536)
        .unwrap();
    assert_eq!([&row["calls"], &row["bytes"], &row["total_ns"]], [3, bytes, ns]);
    assert_eq!(
        row["bytes_per_second"].as_f64().unwrap().round(),
        (1e9 * bytes as f64 / ns as f64).round()
    );
}

#[test]
fn kernels_are_split_on_request_and_show_their_resources() {
    let report = report(&mixture().output(), &["--split", "shape,code-object"]);
    let rows = report["kernels"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| number(&row["calls"]))), [75; 8]);
    let row = |name: &str| {
        rows.iter().find(|row| row["name"] == name && row["grid"] == json!([2, 1, 1])).unwrap()
    };
    assert_ne!(row("alpha")["code_object"], row("registers")["code_object"]);
    assert_eq!([&row("registers")["vgprs"], &row("registers")["accum_vgprs"]], [40, 8]);
    assert_eq!(
        row("alpha")["occupancy"],
        json!({"waves": 8, "most_waves": 8, "limited_by": "hardware"})
    );
    // 21 workgroups of one wave fit in 64 KiB, on four SIMDs.
    assert_eq!(
        row("lds_3000")["occupancy"],
        json!({"waves": 6, "most_waves": 8, "limited_by": "lds"})
    );
}

#[test]
fn each_gap_has_its_cause() {
    let workload = Workload::new(newest_runtime(), "findings.cpp gaps");
    let run = workload.run();
    let idle = &report(&run.output(), &[])["gpus"][0]["idle"];
    let mut gaps = idle["longest"].as_array().unwrap().clone();
    gaps.sort_by_key(|gap| number(&gap["start_ns"]));
    let gate = run.reports("gate")[0].number("handle");
    let waits_on = format!("signal {gate:#x}, which the host sets with hsa_signal_store_screlease");
    let told =
        gaps.iter().map(|gap| json!([gap["cause"], gap["call"], gap["waits_on"], gap["next"]]));
    let expected = [
        json!(["host_late", null, null, "beta"]),
        json!(["host_late", "hsa_signal_wait_relaxed", null, "alpha"]),
        json!(["barrier", null, waits_on, "beta"]),
    ];
    assert_eq!(Vec::from_iter(told), expected);
    let waits = run.trace().calls_to("hsa_signal_wait_relaxed");
    let in_waits = json!({"name": "hsa_signal_wait_relaxed", "total_ns": union(&waits)});
    assert!(idle["host_calls"].as_array().unwrap().contains(&in_waits), "{idle:#}");

    let text = hsatrace(&[&"report", &run.output()]).assert_success().stdout;
    let first_screen = String::from_iter(text.split_inclusive('\n').take(24));
    for part in ["Where the time went", "Findings\nNone.", "Kernels", "0 lost"] {
        assert!(first_screen.contains(part), "{text}");
    }

    let filtered = report(&workload.set("kernel_exclude", "alpha").run().output(), &[]);
    assert_eq!(filtered["gpus"][0]["idle"]["unknown_ns"], filtered["gpus"][0]["idle_ns"]);
    assert_eq!(filtered["gpus"][0]["idle"]["longest"][0]["cause"], "unknown");
}

#[test]
fn top_shows_a_running_program_until_it_ends() {
    let workload = Workload::new(newest_runtime(), "findings.cpp live").kernel_time("beta=never");
    let mut running = workload.spawn();
    running.wait_for("running");
    let (pid, folder) = (running.pid().to_string(), running.output());
    let screen = hsatrace(&[&"top", &pid, &"-n1", &"--interval=1h"]).assert_success().stdout;
    let words = |ending: &str| {
        let line = screen.lines().find(|line| line.ends_with(ending));
        Vec::from_iter(line.unwrap_or_else(|| panic!("{screen}")).split_whitespace())
    };
    assert_eq!(words("alpha")[2..4], ["100.0%", "20"], "{screen}");
    assert_eq!(
        (words("beta")[1], words("beta").iter().nth_back(3)),
        (&*pid, Some(&"1")),
        "{screen}"
    );

    // Later screens skip what has ended, and still know what has not.
    let screens = hsatrace(&[&"top", &folder, &"-n4", &"--interval=100ms"]).assert_success().stdout;
    let last = screens.rsplit("1 process").next().unwrap();
    assert!(last.contains("beta") && !last.contains("alpha"), "{screens}");

    let mut top = hsatrace_tests::Running::start(std::time::Duration::from_secs(90), |_| {
        let mut command = std::process::Command::new(&hsatrace_tests::build().cli);
        command.args(["top", &pid, "--interval=50ms"]);
        command
    });
    top.wait_for("1 process");
    let _run = running.finish();
    assert!(top.finish().assert_success().only_message().contains("the program has ended"));
}

#[test]
fn ranges_steps_and_collectives_of_a_hip_program() {
    let run = annotated(newest_runtime(), "steps").run();
    let found = report(&run.output(), &[]);
    assert_statistics(&found["ranges"], &run.trace().csv("marker_api_trace"), "Function");
    assert_eq!(
        json!([found["steps"][0]["name"], found["steps"][0]["calls"]]),
        json!(["step #", 60])
    );
    let in_steps: u64 =
        found["steps"][0]["each"].as_array().unwrap().iter().map(|it| number(&it["gpu_ns"])).sum();
    assert_eq!(in_steps, own_kernels(&run).iter().map(|row| row.end() - row.start()).sum::<u64>());

    let workload = Workload::new(newest_runtime(), "annotated.hip collectives");
    let run = stand_in(workload, newest_runtime(), "RCCL", "librccl").launched(&[]).run();
    let found = report(&run.output(), &[]);
    assert_eq!(found["gpus"][0]["communication_ns"], union(&own_kernels(&run)));
    assert_eq!(found["kernels"][0]["class"], "communication");
    assert_eq!(found["findings"][0]["evidence"], "ncclSend returned ncclInvalidArgument (1 time).");
}
