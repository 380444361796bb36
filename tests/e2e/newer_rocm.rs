//! Functions and packets of a ROCm that the tests cannot install, after its source.

use hsatrace_tests::{Runtime, Workload, assert_kernels_match, build, compile, newest_runtime};

/// `None` on ROCm 5.2, whose table has another order and cannot be lengthened.
fn on_newer_rocm(scenario: &str) -> Option<Workload> {
    let runtime = Some(newest_runtime()).filter(|&runtime| runtime > Runtime::V5_2)?;
    let relay = compile::tool(runtime, "relay");
    let tools = format!("{} {}", relay.display(), build().library.display());
    let workload = Workload::new(runtime, &format!("newer_rocm.cpp {scenario}"));
    Some(workload.arg(relay).env("HSA_TOOLS_LIB", tools))
}

#[test]
fn queues_made_from_descriptors() {
    let Some(workload) = on_newer_rocm("descriptors") else { return };
    workload.verify(300, |run| {
        assert_eq!(run.count("unseen"), 0);
        assert_eq!(run.trace().csv("queue_info").len(), 1 + 3);
    });
}

#[test]
fn counted_queues_that_share_a_ring() {
    let Some(workload) = on_newer_rocm("counted") else { return };
    workload.verify(300, |run| {
        assert_eq!(run.count("unseen"), 0);
        for kernel in run.trace().kernels() {
            assert_eq!(kernel.number("Thread_Id"), kernel.number("Grid_Size_X"));
        }
    });
}

#[test]
fn every_kind_of_copy_in_a_batch() {
    let Some(workload) = on_newer_rocm("batch") else { return };
    crate::counts::assert_exit_counts_match_the_capture(workload.clone());
    let run = workload.run();
    let direction = |text: &str| text.trim_start_matches("MEMORY_COPY_").to_owned();
    let mut copies: Vec<_> = (run.trace().copies().iter())
        .inspect(|copy| assert!(copy.text("Method") == "BATCH" && copy.start() <= copy.end()))
        .map(|copy| format!("{} {}", copy.number("Bytes"), direction(copy.text("Direction"))))
        .collect();
    copies.sort();
    let expected = [
        "100 HOST_TO_DEVICE",
        "200 HOST_TO_DEVICE",
        "300 DEVICE_TO_HOST",
        "400 DEVICE_TO_DEVICE",
        "500 DEVICE_TO_DEVICE",
        "500 DEVICE_TO_HOST",
        "600 HOST_TO_DEVICE",
        "700 DEVICE_TO_HOST",
        "800 DEVICE_TO_HOST",
    ];
    assert_eq!(copies, expected);
}

#[test]
fn a_batch_that_is_refused_halfway_completes_no_other_work() {
    let Some(workload) = on_newer_rocm("batch_half_refused") else { return };
    let run = workload.run();
    assert_kernels_match(&run.trace(), &run.log());
    assert_eq!((run.trace().copies().len(), run.count("unseen")), (1, 0));
}

#[test]
fn dispatches_of_gfx1250_are_recorded_and_an_unknown_packet_is_counted() {
    Workload::new(newest_runtime(), "newer_rocm.cpp clusters").verify(20, |run| {
        assert!(run.trace().kernels().iter().any(|row| row.xyz("Grid_Size") == [20 * 16, 2, 12]));
        assert_eq!(run.count("unseen"), 1);
    });
}
