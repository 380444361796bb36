//! Every copy is recorded with its size, its true direction and the device's times.

use hsatrace_tests::{
    CLOCK_TOLERANCE_NS, Row, Run, Runtime, Workload, on_every_runtime, times_agree,
};

const UPLOAD: &str = "MEMORY_COPY_HOST_TO_DEVICE";
const DOWNLOAD: &str = "MEMORY_COPY_DEVICE_TO_HOST";
const ON_DEVICE: &str = "MEMORY_COPY_DEVICE_TO_DEVICE";
const ON_HOST: &str = "MEMORY_COPY_HOST_TO_HOST";

/// Fails unless the copies have exactly these sizes, in rising order, and these values in `column`.
#[track_caller]
fn assert_by_size(run: &Run, column: &str, expected: &[(u64, &str)]) {
    let copies = run.trace().copies();
    let mut found: Vec<_> =
        copies.iter().map(|row| (row.number("Bytes"), row.text(column))).collect();
    found.sort();
    assert_eq!(found, expected);
}

fn of_size(copies: &[Row], bytes: u64) -> &Row {
    copies.iter().find(|copy| copy.number("Bytes") == bytes).unwrap()
}

on_every_runtime! {
    fn every_direction(runtime) {
        Workload::new(runtime, "copies.cpp directions").sim(|sim| sim.gpus = 2).verify(0, |run| {
            assert_by_size(run, "Direction", &[
                (1, UPLOAD),
                (300, ON_DEVICE),
                (500, ON_DEVICE),
                (600, DOWNLOAD),
                (4096, DOWNLOAD),
                (2_000_000, ON_DEVICE),
                (6_000_001, UPLOAD),
            ]);
            let (copies, gpus) = (run.trace().copies(), run.trace().gpus());
            let to_peer = of_size(&copies, 500);
            assert_eq!(gpus, [to_peer.text("Source_Agent_Id"), to_peer.text("Destination_Agent_Id")]);
        });
    }

    /// ROCr 5.2 never stamps such a copy, so there it is listed as work without times.
    fn a_copy_within_the_host(runtime) {
        let run = Workload::new(runtime, "copies.cpp within_the_host").run();
        let (trace, stamped) = (run.trace(), runtime > Runtime::V5_2);
        let (timed, untimed) = (trace.copies(), trace.csv("unfinished"));
        assert_eq!((timed.len(), untimed.len()), (stamped.into(), (!stamped).into()));
        for copy in untimed {
            assert_eq!(["Name", "Bytes", "Status"].map(|column| copy.text(column)), [ON_HOST, "700", "UNTIMED"]);
        }
        for copy in timed {
            assert_eq!((copy.text("Direction"), copy.number("Bytes")), (ON_HOST, 700));
            let call = &trace.calls_to("hsa_amd_memory_async_copy")[0];
            let wait = trace.calls_to("hsa_signal_wait_scacquire").pop().unwrap();
            let times = [call.start() - CLOCK_TOLERANCE_NS, copy.start(), copy.end(), wait.end() + CLOCK_TOLERANCE_NS];
            assert!(times.is_sorted(), "{times:?}");
        }
    }

    fn the_direction_follows_the_memory_and_not_the_agents_named(runtime) {
        Workload::new(runtime, "copies.cpp misleading_agents").verify(0, |run| {
            let expected = [(100, UPLOAD), (200, DOWNLOAD), (300, UPLOAD), (400, DOWNLOAD)];
            assert_by_size(run, "Direction", &expected);
        });
    }

    fn every_entry_point_is_tied_to_its_call(runtime) {
        let mut expected = vec![
            (1000, "ASYNC", "hsa_amd_memory_async_copy"),
            (2000, "SYNC", "hsa_memory_copy"),
            (3072, "RECT", "hsa_amd_memory_async_copy_rect"),
            (4000, "FILL", "hsa_amd_memory_fill"),
        ];
        if runtime > Runtime::V5_2 {
            expected.push((5000, "ON_ENGINE", "hsa_amd_memory_async_copy_on_engine"));
        }
        Workload::new(runtime, "copies.cpp entry_points").verify(0, |run| {
            let (trace, copies) = (run.trace(), run.trace().copies());
            assert_eq!(copies.len(), expected.len());
            for &(bytes, method, function) in &expected {
                let (copy, calls) = (of_size(&copies, bytes), trace.calls_to(function));
                assert_eq!(copy.text("Method"), method);
                assert_eq!(copy.text("Direction"), if method == "FILL" { ON_DEVICE } else { UPLOAD });
                assert_eq!(calls.len(), 1, "calls to {function}");
                assert_eq!(copy.number("Correlation_Id"), calls[0].number("Correlation_Id"));
            }
        });
    }

    fn a_refused_copy_is_recorded_as_failed(runtime) {
        let run = Workload::new(runtime, "copies.cpp refused").run();
        assert_by_size(&run, "Direction", &[(222, UPLOAD)]);
        let unfinished = run.trace().csv("unfinished");
        let found: Vec<_> = (unfinished.iter())
            .map(|row| ["Kind", "Bytes", "Status", "Error"].map(|column| row.text(column)))
            .collect();
        assert_eq!(found, [["MEMORY_COPY", "111", "FAILED", "HSA_STATUS_ERROR_INVALID_AGENT"]]);
        assert!(run.only_message().contains("copies that the runtime refused count as unfinished"));
    }

    fn copies_that_count_down_one_signal(runtime) {
        let direction = |bytes| (bytes, if bytes % 2 == 1 { UPLOAD } else { DOWNLOAD });
        let expected: Vec<_> = (1001..=1040).map(direction).collect();
        let workload = Workload::new(runtime, "copies.cpp counter");
        workload.verify(0, |run| assert_by_size(run, "Direction", &expected));
    }

    fn copies_and_kernels_that_wait_for_each_other(runtime) {
        let expected: Vec<_> = (1001..=1010).flat_map(|bytes| [(bytes, DOWNLOAD), (bytes, UPLOAD)]).collect();
        let workload = Workload::new(runtime, "copies.cpp pipeline");
        workload.verify(10, |run| assert_by_size(run, "Direction", &expected));
    }

    /// Its last copy comes after it has turned copy profiling off, and must still have times.
    fn a_program_reads_the_right_times_of_its_own_copies(runtime) {
        Workload::new(runtime, "copies.cpp own_times").verify(0, |run| {
            let (reports, log) = (run.reports("copy"), run.log());
            assert_eq!((reports.len(), run.trace().copies().len()), (12, 13));
            for seen in reports {
                let truth = log.entries.iter().find(|entry| entry.bytes == seen.number("bytes")).unwrap();
                assert!(times_agree(seen.number("start"), seen.number("end"), truth), "{seen:?}\n{truth:?}");
            }
        });
    }
}

#[test]
fn sizes_are_exact_from_one_byte_to_beyond_32_bits() {
    let workload = Workload::new(hsatrace_tests::newest_runtime(), "copies.cpp sizes");
    let run = workload.sim(|sim| sim.gpus = 2).run();
    assert_by_size(&run, "Direction", &[(1, UPLOAD), (4096, UPLOAD)]);
    assert_eq!(run.trace().csv("unfinished")[0].number("Bytes"), 5 << 30);
    let timeline = std::fs::read_to_string(run.trace().file("trace.json")).unwrap();
    assert!(timeline.contains(&(5_u64 << 30).to_string()));
}
