//! HSA calls, with their threads, times and correlation ids.

use std::collections::{BTreeMap, BTreeSet};

use hsatrace_tests::{CLOCK_TOLERANCE_NS, Row, Workload, on_every_runtime};

on_every_runtime! {
    fn every_call_has_its_thread_its_times_and_an_id_of_its_own(runtime) {
        let run = Workload::new(runtime, "calls.cpp threads 4 3000").run();
        let calls = run.trace().calls();
        let ids: BTreeSet<_> = calls.iter().map(|call| call.number("Correlation_Id")).collect();
        assert_eq!(ids.len(), calls.len());
        assert!(calls.iter().all(|call| call.number("Process_Id") == u64::from(run.pid)));

        let threads = run.reports("thread");
        assert_eq!(threads.len(), 4);
        for thread in threads {
            let own: Vec<_> = calls.iter().filter(|call| call.text("Thread_Id") == thread.text("id")).collect();
            assert_eq!(own.len(), 3000);
            assert!(own.iter().all(|call| call.text("Function") == "hsa_status_string"));
            assert!(own.iter().all(|call| call.text("Domain") == "HSA_CORE_API"));
            assert!(own.iter().flat_map(|call| [call.start(), call.end()]).is_sorted());
            assert!(own[0].start() + CLOCK_TOLERANCE_NS >= thread.number("before"));
            assert!(own[2999].end() <= thread.number("after") + CLOCK_TOLERANCE_NS);
        }
    }

    fn a_wait_has_its_length_and_a_failure_its_status(runtime) {
        let run = Workload::new(runtime, "calls.cpp outcomes").run();
        let (trace, released) = (run.trace(), run.reports("release")[0].number("time"));
        let wait = trace.calls_to("hsa_signal_wait_scacquire").pop().unwrap();
        assert!(wait.end() + CLOCK_TOLERANCE_NS >= released, "{wait:?} ended before {released}");
        let failed = trace.calls_to("hsa_agent_get_info").pop().unwrap();
        assert_eq!(failed.text("Result"), "HSA_STATUS_ERROR_INVALID_AGENT");
    }

    fn a_kernel_that_was_held_up_does_not_take_the_id_of_a_later_launch(runtime) {
        Workload::new(runtime, "queues.cpp overtaken").verify(200, |run| {
            let ids: BTreeSet<_> = run.trace().kernels().iter().map(|row| row.number("Correlation_Id")).collect();
            assert_eq!(ids.len(), 200);
        });
    }

    fn each_kernel_has_the_id_of_a_call_on_the_thread_that_launched_it(runtime) {
        Workload::new(runtime, "queues.cpp producers 4 100 1024").verify(400, |run| {
            let (calls, kernels) = (run.trace().calls(), run.trace().kernels());
            let id = |row: &Row| row.number("Correlation_Id");
            let mut calls: BTreeMap<_, _> = calls.iter().map(|call| (id(call), call)).collect();
            for kernel in kernels {
                let Some(call) = calls.remove(&id(&kernel)) else { panic!("no call for {kernel:?}") };
                // The workload makes each grid as wide as its thread's id.
                assert_eq!(kernel.number("Thread_Id"), kernel.number("Grid_Size_X"));
                assert_eq!(call.number("Thread_Id"), kernel.number("Thread_Id"));
                assert!(call.start() <= kernel.start() + CLOCK_TOLERANCE_NS);
            }
        });
    }
}
