//! However a program fills its queues, the trace equals what ran.

use hsatrace_tests::{Run, Workload, on_every_runtime};

on_every_runtime! {
    fn packets_with_and_without_a_signal(runtime) {
        Workload::new(runtime, "queues.cpp launches 300 1024").verify(300, |_| ());
    }

    fn batches_behind_one_doorbell(runtime) {
        Workload::new(runtime, "queues.cpp batches 20 7 64").verify(140, |_| ());
    }

    /// ROCr 7.2's intercept queue overruns its heap on a wrapping batch of more than 256.
    fn large_batches_that_wrap_the_ring(runtime) {
        Workload::new(runtime, "queues.cpp batches 6 300 512").verify(1800, |_| ());
    }

    fn a_large_graph_replayed(runtime) {
        let workload = Workload::new(runtime, "queues.cpp batches 32 575 16384");
        workload.verify(32 * 575, |_| ());
    }

    fn many_producers_on_one_ring(runtime) {
        Workload::new(runtime, "queues.cpp producers 8 250 4096").verify(2000, |_| ());
    }

    fn a_doorbell_rung_past_a_slot_that_is_not_ready(runtime) {
        Workload::new(runtime, "queues.cpp overtaken").verify(200, |_| ());
    }

    fn every_way_to_move_the_write_index(runtime) {
        Workload::new(runtime, "queues.cpp write_index_styles").verify(100, |_| ());
    }

    fn completion_out_of_order(runtime) {
        let workload = Workload::new(runtime, "queues.cpp any_order")
            .kernel_time("beta=2ms")
            .sim(|sim| sim.out_of_order = true);
        workload.verify(200, |run| {
            assert!(!run.log().dispatches().is_sorted_by_key(|entry| entry.index));
        });
    }

    fn several_gpus_whose_clocks_drift(runtime) {
        let workload = Workload::new(runtime, "queues.cpp every_gpu 10").sim(|sim| {
            sim.gpus = 3;
            sim.drift_ppm = vec![100.0, -100.0, 3.0];
        });
        workload.verify(3 * 10 * 20, |run| assert_eq!(run.trace().gpus().len(), 3));
    }

    fn tracing_adds_no_packet_and_no_interrupt(runtime) {
        let cost = |run: &Run| {
            let log = run.log();
            let own = || log.entries.iter().filter(|entry| !entry.internal);
            (log.totals.unwrap().packets, own().count(), own().filter(|e| e.interrupt).count())
        };
        for (line, kernels) in [("launches 300 1024", 300), ("burst 500 1024", 500)] {
            let workload = Workload::new(runtime, &format!("queues.cpp {line}"));
            let untraced = cost(&workload.clone().untraced().run());
            workload.verify(kernels, |run| assert_eq!(cost(run), untraced));
        }
    }
}
