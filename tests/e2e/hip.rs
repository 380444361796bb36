//! Unmodified HIP programs.

use hsatrace_tests::{Run, Workload, on_every_runtime};

/// In every mode the trace equals the log, with this many of the program's own kernels. How many
/// HIP adds for fills and copies depends on its version.
#[track_caller]
fn verify(workload: Workload, own_kernels: usize, check: impl Fn(&Run)) {
    for workload in workload.in_every_mode() {
        let run = workload.run();
        let own =
            run.log().dispatches().filter(|entry| !entry.name.starts_with("__amd_rocclr_")).count();
        assert_eq!(own, own_kernels);
        run.assert_trace_matches_log();
        check(&run);
    }
}

on_every_runtime! {
    fn streams_events_copies_and_a_graph(runtime) {
        verify(Workload::new(runtime, "hip.hip mixed"), 6 * 20 + 5 * 10, |run| {
            let (log, copies) = (run.log(), run.trace().copies());
            let by_dma = log.copies().filter(|entry| entry.bytes == 1 << 20).count();
            let traced: Vec<_> = copies.iter().filter(|copy| copy.number("Bytes") == 1 << 20).collect();
            assert_eq!(traced.len(), by_dma);
            let uploads = traced.iter().filter(|copy| copy.text("Direction") == "MEMORY_COPY_HOST_TO_DEVICE");
            assert_eq!(uploads.count(), 6);
        });
    }

    fn more_threads_than_queues(runtime) {
        verify(Workload::new(runtime, "hip.hip threads 6 100"), 600, |run| {
            for kernel in run.trace().kernels().iter().filter(|row| row.text("Kernel_Name") == "step()") {
                assert_eq!(kernel.number("Thread_Id"), kernel.number("Grid_Size_X"));
            }
        });
    }

    fn events_still_time_the_kernel_between_them(runtime) {
        verify(Workload::new(runtime, "hip.hip own_times").kernel_time("*=2ms~50%"), 10, |run| {
            let (reports, log) = (run.reports("kernel"), run.log());
            assert_eq!(reports.len(), 10);
            for (seen, truth) in reports.iter().zip(log.dispatches().filter(|entry| entry.name == "_Z4stepv")) {
                let duration = truth.end_ns - truth.start_ns;
                let possible = duration - duration / 1000..=seen.number("host");
                assert!(possible.contains(&seen.number("elapsed")), "{seen:?}\n{truth:?}");
            }
        });
    }

    fn host_callbacks(runtime) {
        verify(Workload::new(runtime, "hip.hip callbacks"), 10, |_| ());
    }

    fn blocking_copies_and_fills_still_move_the_data(runtime) {
        verify(Workload::new(runtime, "hip.hip pageable"), 0, |run| assert_ne!(run.trace().kernels(), []));
    }

    fn the_example(runtime) {
        let example = Workload::new(runtime, "../../examples/inference.hip");
        verify(example, (3 * 4 + 8) * 2 * 6, |run| assert!(run.stdout.starts_with("Served 12 batches")));
    }
}
