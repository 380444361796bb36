//! Other tools on the same tables, and producers that go around the API.

use std::path::Path;

use hsatrace_tests::{
    Doorbell, Row, Run, Runtime, Workload, build, compile, newest_runtime, on_every_runtime,
    times_agree,
};

/// The runtime loads them in this order, and each wraps those before it.
fn with_tools(workload: Workload, tools: [&Path; 2]) -> Workload {
    workload.env("HSA_TOOLS_LIB", tools.map(|tool| tool.to_str().unwrap()).join(" "))
}

/// 300 kernels, which the neighbour must see as it does alone. Returns the run and its report.
fn beside(runtime: Runtime, style: &str, is_loaded_first: bool) -> (Run, Row) {
    let neighbour = compile::tool(runtime, "neighbour");
    let mut tools = [&*build().library, &neighbour];
    tools.rotate_left(is_loaded_first.into());
    let workload = Workload::new(runtime, "signals.cpp mixed").env("NEIGHBOUR", style);
    let run = with_tools(workload.kernel_time("*=20us"), tools).run();
    let report = run.reports("neighbour").remove(0);
    assert_eq!((report.number("queues"), report.number("signals")), (1, 0));
    assert_eq!(report.number("kernels"), if style == "wrappers" { 0 } else { 300 });
    assert_eq!(run.log().dispatches().count(), 300);
    (run, report)
}

on_every_runtime! {
    fn a_tool_loaded_after_us(runtime) {
        for style in ["wrappers", "observer", "swapper", "follower"] {
            beside(runtime, style, false).0.assert_trace_matches_log();
        }
    }

    fn a_tool_loaded_before_us(runtime) {
        for style in ["wrappers", "observer", "swapper"] {
            let (run, report) = beside(runtime, style, true);
            run.assert_trace_matches_log();
            assert!(style != "wrappers" || report.number("doorbells") == 301);
        }
    }

    fn a_producer_that_refills_only_headers(runtime) {
        Workload::new(runtime, "producers.cpp headers_only").verify(640, |_| ());
    }
}

/// Our signal then holds the times of its barrier, and nothing tells us so.
#[test]
fn a_tool_below_us_that_rewrites_packets_is_named_in_the_summary() {
    let (run, _) = beside(newest_runtime(), "follower", true);
    assert_eq!(run.count("kernels") + run.count("unfinished"), 300);
    assert!(run.only_message().contains("another tool"));
}

#[test]
fn a_second_copy_of_the_tracer_stands_down() {
    let folder = tempfile::tempdir().unwrap();
    let (ours, copy) = (&*build().library, folder.path().join("libtrace.so"));
    std::fs::copy(ours, &copy).unwrap();
    for second in [ours, &copy] {
        let workload = Workload::new(newest_runtime(), "signals.cpp mixed");
        with_tools(workload, [ours, second]).run().assert_trace_matches_log();
    }
}

#[test]
fn the_launcher_gets_past_rocprofiler_register() {
    let registered = |never| Workload::new(newest_runtime(), "producers.cpp registered").arg(never);
    assert_eq!(registered("0").run().traces(), []);
    registered("0").launched(&[]).run().assert_trace_matches_log();
    let run = registered("1").launched(&[]).run();
    assert!(run.only_message().contains("skipped the tracer"));
}

#[test]
fn a_producer_that_writes_the_index_itself_is_counted_as_unseen() {
    for rings_directly in ["0", "1"] {
        for doorbell in [Doorbell::Strict, Doorbell::Eager] {
            let workload = Workload::new(newest_runtime(), "producers.cpp direct 1");
            let run = workload.arg(rings_directly).sim(|sim| sim.doorbell = doorbell).run();
            assert_eq!((run.count("kernels"), run.count("unseen")), (200, 100));
            assert!(run.only_message().contains("bypassed the HSA API"));
            let log = run.log();
            assert_eq!(log.dispatches().count(), 300);
            for row in run.trace().kernels() {
                assert!(log.dispatches().any(|entry| times_agree(row.start(), row.end(), entry)));
            }
        }
    }
}

/// The strict reading of the doorbell refuses one that is ahead of the write index.
#[test]
fn a_producer_that_writes_only_the_doorbell_itself_is_still_served() {
    let workload = Workload::new(newest_runtime(), "producers.cpp direct 0 1");
    let run = workload.sim(|sim| sim.doorbell = Doorbell::Eager).run();
    assert_eq!(run.count("kernels"), 300);
    run.assert_trace_matches_log();
    assert!(run.only_message().contains("doorbell that never came"));
}

#[test]
fn hips_switch_for_direct_doorbells_leaves_the_queues_alone() {
    let workload = Workload::new(newest_runtime(), "producers.cpp direct 0 1");
    let run = workload.env("DEBUG_CLR_DIRECT_DOORBELL", "1").run();
    assert_eq!(run.log().dispatches().count(), 300);
    assert_eq!((run.count("kernels"), run.count("unseen")), (0, 301));
}

#[test]
fn a_packet_whose_header_comes_first_is_left_for_its_own_doorbell() {
    let run = Workload::new(newest_runtime(), "producers.cpp header_first").run();
    assert_eq!(run.count("kernels"), 2);
    run.assert_trace_matches_log();
}

#[test]
fn the_cooperative_queue_is_followed_until_its_last_user_lets_go() {
    Workload::new(newest_runtime(), "producers.cpp cooperative").verify(10, |_| ());
}
