//! `hsatrace run` says why a trace has no kernels.

use hsatrace_tests::{
    Run, Runtime, Workload, build, compile, newest_runtime, on_every_runtime, shell,
};

#[track_caller]
fn assert_says(run: &Run, reason: &str) {
    assert!(run.messages().iter().any(|line| line.contains(reason)), "{}", run.stderr);
}

#[test]
fn no_runtime_was_loaded() {
    assert_says(
        &shell("hsatrace sim -- hsatrace run true", &[]),
        "no process loaded an HSA runtime",
    );
}

#[test]
fn the_runtime_was_loaded_but_never_started() {
    let run = shell("LD_PRELOAD=libhsa-runtime64.so.1 hsatrace sim -- hsatrace run true", &[]);
    assert_says(&run, "was not seen to start it");
}

on_every_runtime! {
    fn the_runtime_skipped_the_tracer(runtime) {
        let run = Workload::new(runtime, "hip.hip callbacks").launched(&[]).wrapped(&["env", "-u", "HSA_TOOLS_LIB"]).run();
        assert_says(&run, "the HSA runtime ran, but skipped the tracer");
    }
}

/// The doctor's child serves as a program that, like Python, loads its runtime late and in local scope.
#[test]
fn a_runtime_that_was_loaded_late_skipped_the_tracer() {
    let script =
        r#"hsatrace sim -- hsatrace run env -u HSA_TOOLS_LIB hsatrace doctor --probe '"Survey"'"#;
    assert_says(&shell(script, &[]), "the HSA runtime ran, but skipped the tracer");
}

#[test]
fn the_tracer_refused_the_runtime() {
    let script = r#"hsatrace sim -- hsatrace run env HSA_TOOLS_LIB="$TOOL" hsatrace doctor --probe '"Survey"'"#;
    let tool = compile::tool(Runtime::V5_2, "future_tables");
    let run = shell(script, &[("TOOL", &tool), ("TRACER", &build().library)]);
    assert_says(&run, "the tracer was loaded, but left no capture");
}

#[test]
fn no_kernel_ran_or_none_matched() {
    let burst = |count| Workload::new(newest_runtime(), "queues.cpp burst").arg(count).arg("64");
    let filter = ["--kernel-include", "absent*"];
    assert_says(&burst("0").launched(&filter).run(), "no kernel ran");
    assert_says(&burst("3").launched(&filter).run(), "no kernel matched kernel_include=absent*");
    assert!(!burst("3").launched(&[]).run().stderr.contains("no kernel"));
    assert!(!burst("3").launched(&["--trace", "hsa"]).run().stderr.contains("no kernel"));
}

#[test]
fn the_program_ended_before_its_first_period() {
    let burst = Workload::new(newest_runtime(), "queues.cpp burst 3 64");
    assert_says(&burst.launched(&["-P", "900:1:1"]).run(), "under collection_period=900:1:1");
}
