//! HIP and RCCL calls, and the work that they submit.

use hsatrace_tests::{Row, Run, Runtime, Workload, compile, newest_runtime, on_every_runtime};

use crate::markers::{annotated, has_hip_calls, own_kernels, stand_in, tags};

fn texts<'a>(rows: &'a [Row], column: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row.text(column)).collect()
}

fn calls_to(run: &Run, function: &str) -> Vec<Row> {
    let calls = run.trace().csv("hip_api_trace").into_iter();
    calls.filter(|call| call.text("Function") == function).collect()
}

on_every_runtime! {
    fn calls_have_their_arguments_or_a_note_says_why_not(runtime) {
        let run = Workload::new(runtime, "hip.hip threads 1 3").run();
        run.assert_trace_matches_log();
        let launches = calls_to(&run, "hipLaunchKernel");
        if runtime == Runtime::V5_2 {
            assert_eq!(launches, []);
            return assert!(run.only_message().contains("HIP calls and streams are not traced"));
        }
        assert!(!run.only_message().contains("not traced"));
        assert_eq!(texts(&launches, "Correlation_Id"), texts(&own_kernels(&run), "Correlation_Id"));
        let created = &calls_to(&run, "hipStreamCreateWithFlags")[0];
        let (_, stream) = created.text("Arguments").split_once("->").unwrap();
        let stream = stream.strip_suffix(", flags=1").unwrap();
        for launch in launches {
            assert_eq!(launch.text("Domain"), "HIP_RUNTIME_API_EXT");
            let shape = format!("numBlocks.x={}, numBlocks.y=1, ", launch.number("Thread_Id"));
            assert!(launch.text("Arguments").contains(&shape), "{launch:?}");
            assert!(launch.text("Arguments").ends_with(&format!("stream={stream}")), "{launch:?}");
        }
    }

    fn copies_and_fills_have_their_stream_and_bytes(runtime) {
        if !has_hip_calls(runtime) {
            return;
        }
        let run = annotated(runtime, "transfers").run();
        let mut work = [run.trace().kernels(), run.trace().copies()].concat();
        work.retain(|row| !row.text("Operation").is_empty());
        work.sort_by_key(|row| row.number("Correlation_Id"));
        let columns = ["Call", "Operation", "Operation_Bytes", "Stream_Id", "Range"];
        let work = work.iter().map(|row| columns.map(|column| row.text(column)).join(" "));
        assert_eq!(Vec::from_iter(work), [
            "hipMemsetD32 FILL 4000 0 moves",
            "hipMemcpyAsync COPY 1048576 1 moves",
            "hipMemcpyAsync COPY 4097 1 moves",
            "hipMemcpyAsync COPY 1048576 2 moves",
            "hipMemcpyAsync COPY 4097 2 moves",
        ]);
        let written = format!("->{:#x}, size=2097152", run.reports("device")[0].number("address"));
        assert!(calls_to(&run, "hipMalloc")[0].text("Arguments").ends_with(&written));
    }

    fn a_profiler_in_the_program_has_the_right_of_way(runtime) {
        for (order, ours) in [("first", &[4][..]), ("second", &[1, 4])].into_iter().filter(|_| has_hip_calls(runtime)) {
            let mut running = annotated(runtime, &format!("own_profiler {order}")).spawn();
            for checkpoint in ["profiling", "stopped"] {
                running.wait_for(checkpoint);
                // The tracer looks at the callback before it answers.
                hsatrace_tests::hsatrace(&[&"ctl", &running.output(), &"status"]).assert_success();
                running.send("");
            }
            let run = running.finish().assert_success();
            run.assert_trace_matches_log();
            let tied = own_kernels(&run).into_iter().filter(|it| it.text("Call") == "hipLaunchKernel");
            assert_eq!(tags(&Vec::from_iter(tied)), ours);
            assert!(run.stderr.contains("another profiler in the program took the callback for HIP calls"));
        }
    }
}

/// As Triton launches: HIP is in local scope, and the function comes from `hipGetProcAddress`.
const PYTHON: &str = r#"
import ctypes, os
from ctypes import byref, c_void_p
hip = ctypes.CDLL(os.environ["HIP"])
module, kernel, launch = c_void_p(), c_void_p(), c_void_p()
assert hip.hipModuleLoad(byref(module), os.environ["CODE_OBJECT_basic"].encode()) == 0
assert hip.hipModuleGetFunction(byref(kernel), module, b"alpha") == 0
assert hip.hipGetProcAddress(b"hipModuleLaunchKernel", byref(launch), 603, 0, None) == 0
for tag, function in enumerate([ctypes.CFUNCTYPE(ctypes.c_int)(launch.value), hip.hipModuleLaunchKernel]):
    assert function(kernel, tag + 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
assert hip.hipDeviceSynchronize() == 0
"#;

#[test]
fn python_is_traced_however_it_finds_the_function() {
    // 7.2.4 needs a newer C library than Python has.
    let runtime = Runtime::V6_3;
    if !runtime.is_installed() {
        return;
    }
    let python = Workload::new(runtime, "hip.hip").wrapped(&["python3", "-c", PYTHON]);
    let run = python.env("HIP", runtime.lib_dir().join("libamdhip64.so")).launched(&[]).run();
    run.assert_trace_matches_log();
    let (kernels, launches) = (own_kernels(&run), calls_to(&run, "hipModuleLaunchKernel"));
    assert_eq!(tags(&kernels), [1, 2]);
    assert_eq!(texts(&kernels, "Correlation_Id"), texts(&launches, "Correlation_Id"));
    assert!(
        calls_to(&run, "hipModuleGetFunction")[0].text("Arguments").ends_with("kname=\"alpha\"")
    );
}

#[test]
fn hip_survives_the_end_of_graphs_and_streams_that_it_is_still_completing() {
    let run = annotated(newest_runtime(), "short_lives").set("format", "none").run();
    assert!(run.stderr.contains("12000 kernels"), "{}", run.stderr);
}

#[test]
fn a_newer_hip_is_named_and_left_alone() {
    let runtime = newest_runtime();
    let newer = compile::tool(runtime, "libamdhip64-newer");
    let run = annotated(runtime, "two_hips").env("NEWER_HIP", newer).run();
    run.assert_trace_matches_log();
    assert!(run.stderr.contains("libamdhip64-newer.so is another version"));
}

#[test]
fn filters_and_switches_choose_the_calls() {
    let runtime = newest_runtime();
    if !has_hip_calls(runtime) {
        return;
    }
    let run = |flags| annotated(runtime, "phases").launched(flags).run();
    let has_doorbells = |run: &Run| !run.trace().calls_to("hsa_signal_store_screlease").is_empty();
    assert!(!has_doorbells(&run(&[])));
    assert!(has_doorbells(&run(&["--api-exclude", "@hip"])));

    let included =
        run(&["--api-include", "hipLaunch*,hsa_signal_store_*", "--backtrace", "@launch"]);
    let launches = included.trace().csv("hip_api_trace");
    assert!(has_doorbells(&included));
    assert_eq!(texts(&launches, "Function"), ["hipLaunchKernel"; 5]);
    assert!(
        texts(&included.trace().csv("backtrace"), "Caller")
            .iter()
            .any(|it| it.contains("scenario_phases"))
    );
    for kernel in own_kernels(&included) {
        assert!(texts(&launches, "Correlation_Id").contains(&kernel.text("Correlation_Id")));
    }

    let limited = run(&["--trace", "kernel,hip", "--max-api-calls", "2"]);
    assert_eq!(limited.trace().csv("hip_api_trace").len(), 2);
    assert_eq!(texts(&own_kernels(&limited), "Call"), ["hipLaunchKernel"; 5]);

    let files = ["kernel_trace", "hip_api_trace", "marker_api_trace", "hsa_api_trace"];
    for (flags, expected) in [
        (&["--kernel-trace"][..], [true, false, false, false]),
        (&["--hip-trace", "--marker-trace"], [false, true, true, false]),
        (&["--marker-trace=no"], [true, true, false, true]),
    ] {
        let run = run(flags);
        let trace = run.trace();
        assert_eq!(files.map(|file| !trace.csv(file).is_empty()), expected, "{flags:?}");
        let own = trace.kernels().into_iter().filter(|it| it.text("Kernel_Name") == "step()");
        own.for_each(|kernel| {
            assert_eq!((kernel.text("Call"), kernel.text("Range")), ("hipLaunchKernel", ""))
        });
    }
}

#[test]
fn rccl_operations_are_tied_to_their_kernels() {
    let runtime = newest_runtime();
    let workload = Workload::new(runtime, "annotated.hip collectives");
    let run = stand_in(workload, runtime, "RCCL", "librccl").launched(&[]).run();
    assert_eq!(run.reports("registered")[0].number("rccl"), 1);
    let calls = run.trace().csv("rccl_api_trace");
    let summary = |call: &Row| {
        let ours = call.text("Arguments").split_once("bytes=").map_or("", |(_, ours)| ours);
        format!("{} {} {ours}", call.text("Function"), call.text("Result"))
    };
    assert_eq!(
        Vec::from_iter(calls.iter().map(summary)),
        [
            "ncclAllReduce ncclSuccess 4000, rank=3",
            "ncclAllToAllv ncclSuccess 40, rank=3",
            "ncclGroupStart ncclSuccess ",
            "ncclSend ncclSuccess 20, rank=3",
            "ncclRecv ncclSuccess 10, rank=3",
            "ncclGroupEnd ncclSuccess ",
            "ncclSend ncclInvalidArgument 4, rank=-1",
        ]
    );
    let (kernels, world) = (own_kernels(&run), run.reports("world")[0].number("address"));
    assert_eq!(
        texts(&kernels, "Correlation_Id"),
        [0, 1, 5].map(|at| calls[at].text("Correlation_Id"))
    );
    assert_eq!(texts(&kernels, "Operation"), ["ncclAllReduce", "ncclAllToAllv", "ncclSend"]);
    assert_eq!(texts(&kernels, "Operation_Bytes"), ["4000", "40", "30"]);
    assert_eq!(texts(&kernels, "Communicator"), [format!("{world:#018x}").as_str(); 3]);
    assert_eq!(
        (texts(&kernels, "Rank"), texts(&kernels, "Stream_Id")),
        (vec!["3"; 3], vec!["1"; 3])
    );
}
