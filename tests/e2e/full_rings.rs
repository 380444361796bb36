//! Programs that launch faster than the GPU runs, and wait for room in the ring.

use hsatrace_tests::{Workload, on_every_runtime};

on_every_runtime! {
    fn a_ring_that_wraps(runtime) {
        Workload::new(runtime, "queues.cpp burst 2000 64").verify(2000, |_| ());
    }

    fn a_full_ring(runtime) {
        Workload::new(runtime, "queues.cpp full_ring").verify(463, |_| ());
    }

    fn many_producers_on_one_ring(runtime) {
        Workload::new(runtime, "queues.cpp producers 8 250 256").verify(2000, |_| ());
    }

    fn a_late_read_index(runtime) {
        let workload = Workload::new(runtime, "queues.cpp producers 3 200 64");
        workload.sim(|sim| sim.late_read_index = true).verify(600, |_| ());
    }
}
