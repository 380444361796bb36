//! `hsatrace report --html`, in Chromium.

use crate::sandbox::Sandbox;
use crate::training::{Training, US};
use serde_json::{Value, json};

const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser.mjs");

/// What the driver saw of the page.
fn browse(training: &Training) -> Value {
    let sandbox = Sandbox::new();
    training.write(&sandbox);
    sandbox.hsatrace("report --html page.html").expect(0, "page: page.html");
    // `HSA_TEST_SCREENSHOT=FILE` keeps the picture.
    let picture = std::env::var("HSA_TEST_SCREENSHOT").unwrap_or("page.png".into());
    let ended = sandbox.shell(&format!("node '{DRIVER}' page.html '{picture}'")).expect(0, "");
    let seen: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(
        json!([seen["problems"], seen["requests"], seen["overflows"]]),
        json!([[], 1, false])
    );
    seen
}

#[test]
fn a_page_sorts_and_zooms() {
    let job = Training {
        ranks: 2,
        slow_rank: Some(1),
        slow_step: Some(23),
        jitter_ns: 30 * US,
        ..Training::default()
    };
    let seen = browse(&job);
    assert!(seen["findings"].as_str().unwrap().contains("The others wait for rank 1"));
    assert_eq!(
        seen["kernels"],
        json!(["gemm", "ncclDevKernel_Generic", "attention", "layer_norm"])
    );
    assert_eq!(seen["sorted"], json!(["layer_norm", "attention", "gemm", "ncclDevKernel_Generic"]));
    assert!(
        seen["shown"][0] != seen["shown"][1] && seen["shown"][0] == seen["shown"][2],
        "{seen:#}"
    );
    assert_eq!(seen["repainted"], true);
    assert!(
        job.symbols
            .iter()
            .any(|symbol| seen["hovered"].as_str().unwrap().ends_with(&symbol.replace(".kd", "")))
    );
}

#[test]
fn hostile_names_stay_text() {
    let symbols = [
        "</script><script>alert(1)</script><!--<script>",
        "\"'><img src=x onerror=alert(2)>&amp;${alert(3)}`{data}{script}",
        format!("\u{2028}\u{202e}\\u003c{}", "W".repeat(70_000)).leak(),
        "nccl</td><svg onload=alert(4)>",
    ];
    let step_name = "step<iframe src=page.html>";
    let training =
        Training { symbols, step_name, ranks: 2, slow_rank: Some(0), ..Training::default() };
    let seen = browse(&training);
    assert_eq!(seen["kernels"], json!([symbols[0], symbols[3], symbols[1], symbols[2]]));
    assert!(seen["findings"].as_str().unwrap().contains(step_name));
    assert_eq!(seen["foreign"], 0);
}

#[test]
fn a_capture_is_not_taken_for_the_page() {
    let sandbox = Sandbox::new();
    Training::default().write(&sandbox);
    sandbox
        .hsatrace("report --html hsatrace-out/first/0_capture.htr")
        .expect(1, "takes the file to write");
    sandbox.hsatrace("report --html missing/page.html").expect(1, "cannot write missing/page.html");
}
