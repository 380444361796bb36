//! Programs and libraries that we did not write, as Debian builds them for ROCm 7.2.4.
//! `cargo xtask slow third-party` installs them and runs this.

use std::collections::BTreeMap;

use hsatrace_test_runtimes::third_party_folder;
use hsatrace_tests::{Runtime, Workload};

const RUNTIME: Runtime = Runtime::V7_2;

fn library_path() -> String {
    let own = third_party_folder().join("usr/lib/x86_64-linux-gnu");
    format!("{}:{}", own.display(), RUNTIME.lib_dir().display())
}

/// Their own checks of results fail, since simulated kernels compute nothing.
fn trace_googletest(program: &str, tests: &str) {
    let (loader, path) = (RUNTIME.loader().unwrap(), library_path());
    let program = third_party_folder().join("usr/libexec/rocm").join(program);
    let filter = format!("--gtest_filter={tests}");
    let command =
        [loader.to_str().unwrap(), "--library-path", &path, program.to_str().unwrap(), &filter];
    // Demanglers differ on literals, as in `4u` and `(unsigned int)4`.
    let workload =
        Workload::new(RUNTIME, "hip.hip").wrapped(&command).set("kernel_names", "mangled");
    let (untraced, run) =
        (workload.clone().untraced().spawn().finish(), workload.launched(&[]).spawn().finish());

    let verdicts =
        |stdout: &str| ["[       OK ]", "[  FAILED  ]"].map(|it| stdout.matches(it).count());
    assert_eq!(
        (run.status.code(), verdicts(&run.stdout)),
        (untraced.status.code(), verdicts(&untraced.stdout))
    );
    run.assert_trace_matches_log();
    let calls = run.trace().csv("hip_api_trace");
    let calls = BTreeMap::from_iter(calls.iter().map(|call| (call.number("Correlation_Id"), call)));
    let kernels = run.trace().kernels();
    assert!(kernels.iter().any(|kernel| kernel.text("Kernel_Name").contains("rocrand")));
    for kernel in &kernels {
        let call = calls[&kernel.number("Correlation_Id")];
        assert_eq!(call.text("Function"), kernel.text("Call"));
        assert_eq!(call.text("Thread_Id"), kernel.text("Thread_Id"));
    }
    println!("{}: {} kernels, {} HIP calls", program.display(), kernels.len(), calls.len());
}

#[test]
fn rocrand_with_graphs() {
    trace_googletest("librocrand1-tests/test_rocrand_hipgraphs", "*/0:*/1");
}

#[test]
fn hiprand() {
    trace_googletest("libhiprand1-tests/test_hiprand_api", "*/0:*/1");
}

#[test]
fn rccl_without_rocprofiler_register() {
    let rccl = third_party_folder().join("usr/lib/x86_64-linux-gnu/librccl.so.1");
    let (loader, path) = (RUNTIME.loader().unwrap(), library_path());
    let workload = Workload::new(RUNTIME, "annotated.hip empty_groups").env("RCCL", rccl);
    let run = workload.wrapped(&[loader.to_str().unwrap(), "--library-path", &path]).run();
    let calls = run.trace().csv("rccl_api_trace");
    let calls =
        Vec::from_iter(calls.iter().map(|call| ["Function", "Result"].map(|it| call.text(it))));
    let expected = [
        ["ncclGroupStart", "ncclSuccess"],
        ["ncclGroupEnd", "ncclSuccess"],
        ["ncclGroupEnd", "ncclInvalidUsage"],
    ];
    assert_eq!(calls, expected);
}
