//! `hsatrace diff`.

use crate::sandbox::Sandbox;
use crate::training::{Training, US, json};
use std::collections::BTreeMap;

/// Two runs with the same noise, drawn anew.
fn runs(change: impl FnOnce(&mut Training)) -> Sandbox {
    let (sandbox, before) =
        (Sandbox::new(), Training { jitter_ns: 100 * US, ..Training::default() });
    let mut after = Training { run: "a second", started_s: 2, ..before.clone() };
    change(&mut after);
    [before, after].iter().for_each(|run| run.write(&sandbox));
    sandbox
}

fn verdicts(sandbox: &Sandbox) -> String {
    let diff = json(sandbox, "diff");
    let kernels = diff["kernels"].as_array().unwrap().iter();
    let verdicts =
        BTreeMap::from_iter(kernels.map(|it| (it["name"].as_str().unwrap(), &it["verdict"])));
    String::from_iter(
        verdicts.iter().map(|(name, verdict)| format!("{name:.4}={} ", verdict.as_str().unwrap())),
    )
}

#[test]
fn noise_is_no_change() {
    let sandbox = runs(|_| {});
    assert_eq!(verdicts(&sandbox), "atte=same gemm=same laye=same nccl=same ");
    assert!(json(&sandbox, "diff")["kernels"][0]["difference_ns"] != 0);
    let ended = sandbox.hsatrace("diff --fail-above 0%").expect(0, "");
    assert!(ended.stdout.contains("Kernels: 0 changed, 4 within noise"), "{ended:#?}");
}

#[test]
fn changes_are_named_and_can_fail_a_gate() {
    let sandbox = runs(|after| {
        after.kernel_ns = [450 * US, 150 * US, 50 * US];
        after.symbols[2] = "rms_norm.kd";
    });
    assert_eq!(
        verdicts(&sandbox),
        "atte=faster gemm=slower laye=vanished nccl=same rms_=appeared "
    );
    sandbox.hsatrace("diff --fail-above 5%").expect(1, "slower by more than 5.0%: gemm");
    sandbox.hsatrace("diff --fail-above 15").expect(0, "");
    let reversed = "diff 'hsatrace-out/a second' hsatrace-out/first/0_capture.htr --fail-above 15%";
    sandbox.hsatrace(reversed).expect(1, "attention");
    sandbox.hsatrace("diff --fail-above 0.05").expect(2, "write 0.05% or 5%");
    sandbox.hsatrace("diff hsatrace-out/first").expect(1, "there are not two runs");
}

#[test]
fn a_slow_kernel_under_a_new_name_or_a_cut_trace_fails_the_gate() {
    let sandbox = runs(|after| (after.symbols[0], after.kernel_ns[0]) = ("gemm_v2.kd", 600 * US));
    sandbox.hsatrace("diff --fail-above 5%").expect(1, "the total of all kernels");
    let cut = "truncate -s -9 hsatrace-out/a*/*.htr; \"$HSATRACE\" diff --fail-above 5%";
    runs(|_| {}).shell(cut).expect(1, "cut short");
}

#[test]
fn one_call_on_the_host_must_change_by_more_than_a_hiccup() {
    let verdict = |gemm_ns| {
        let diff = json(&runs(|after| after.kernel_ns[0] = gemm_ns), "diff");
        let mut ranges = diff["ranges"].as_array().unwrap().iter();
        ranges.find(|range| range["name"] == "step 9").unwrap()["verdict"].clone()
    };
    assert_eq!([verdict(2000 * US), verdict(20_000 * US)], ["same", "slower"]);
}

#[test]
fn a_change_that_only_the_median_shows_is_given_as_medians() {
    let sandbox = runs(|after| (after.slow_step, after.kernel_ns[0]) = (Some(17), 500 * US));
    assert_eq!(json(&sandbox, "diff")["steps"][0]["by_median"], true);
    let text = sandbox.hsatrace("diff").expect(0, "").stdout;
    let row = text.lines().find(|line| line.ends_with("step #")).unwrap();
    assert!(row.starts_with("slower") && row.contains(" median "), "{text}");
}
