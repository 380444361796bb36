//! However a program uses its signals, they behave as untraced and the trace equals what ran.

use hsatrace_tests::{Workload, on_every_runtime, times_agree};

on_every_runtime! {
    fn a_counter_set_once(runtime) {
        Workload::new(runtime, "signals.cpp counter_set_once").verify(200, |_| ());
    }

    fn a_counter_raised_before_each_launch(runtime) {
        Workload::new(runtime, "signals.cpp counter_raised").verify(300, |_| ());
    }

    fn a_counter_raised_while_its_first_kernel_waits(runtime) {
        Workload::new(runtime, "signals.cpp counter_raised_while_blocked").verify(50, |_| ());
    }

    fn a_signal_reused_at_once(runtime) {
        Workload::new(runtime, "signals.cpp reused").verify(300, |_| ());
    }

    fn a_counter_that_only_another_queue_waits_for(runtime) {
        Workload::new(runtime, "signals.cpp awaited_by_a_queue").verify(80, |run| {
            let log = run.log();
            for consumer in log.dispatches().filter(|entry| entry.name == "beta") {
                let mut producers = log.dispatches().filter(|entry| entry.name == "alpha" && entry.grid == consumer.grid);
                assert!(producers.all(|producer| producer.end_ns <= consumer.start_ns));
            }
        });
    }

    fn a_signal_that_a_handler_finishes(runtime) {
        Workload::new(runtime, "signals.cpp handler").verify(20, |_| ());
    }

    /// More than the 4096 events that a process may have, and than the pool starts with.
    fn a_backlog_that_outgrows_the_pool(runtime) {
        Workload::new(runtime, "signals.cpp backlog 6000").verify(6000, |_| ());
    }

    fn a_program_reads_the_right_times_from_its_own_signals(runtime) {
        let workload = Workload::new(runtime, "signals.cpp own_times").kernel_time("*=50us~50%");
        workload.verify(60, |run| {
            let (reports, log) = (run.reports("kernel"), run.log());
            assert_eq!(reports.len(), 60);
            for (seen, truth) in reports.iter().zip(log.dispatches()) {
                assert_eq!(seen.number("start_ticks"), truth.start_ticks);
                assert_eq!(seen.number("end_ticks"), truth.end_ticks);
                assert!(times_agree(seen.number("start"), seen.number("end"), truth), "{seen:?}\n{truth:?}");
            }
        });
    }

    fn a_program_that_turns_profiling_off(runtime) {
        Workload::new(runtime, "signals.cpp profiling_turned_off").verify(20, |_| ());
    }

    fn an_exit_right_after_the_last_kernel(runtime) {
        Workload::new(runtime, "signals.cpp exit_at_once").verify(400, |_| ());
    }
}
