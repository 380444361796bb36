//! The simulated GPU does what its manual says. Nothing here is traced.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use hsatrace_sim_options::Oddity;
use hsatrace_tests::{
    Doorbell, Kind, Log, Run, Runtime, Workload, build, newest_runtime, on_every_runtime,
    times_agree,
};

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";

fn scenario(runtime: Runtime, line: &str) -> Workload {
    Workload::new(runtime, &format!("simulator.cpp {line}")).untraced()
}

fn names(log: &Log) -> Vec<&str> {
    log.dispatches().map(|entry| entry.name.as_str()).collect()
}

fn assert_aborted(run: &Run, message: &str) {
    assert_eq!(run.status.signal(), Some(libc::SIGABRT));
    assert!(run.stderr.contains(message), "{}", run.stderr);
}

on_every_runtime! {
    fn several_cpu_nodes_and_gpus(runtime) {
        let run = scenario(runtime, "agents").sim(|sim| (sim.cpu_nodes, sim.gpus) = (2, 16)).run();
        assert_eq!(run.stdout, "cpu\n".repeat(2) + &"hsatrace simulated GPU\n".repeat(16));
        assert_eq!(run.stderr, "");
    }

    fn the_log_agrees_with_the_rules_and_the_runtime(runtime) {
        let workload = scenario(runtime, "stamps").kernel_time("a*a=1ms").kernel_time("b?ta=200us~10%");
        let run = workload.sim(|sim| sim.gpus = 2).run();
        let (log, reports) = (run.log(), run.reports("kernel"));
        assert_eq!(names(&log), ["alpha", "beta"].repeat(12));
        for (entry, report) in log.dispatches().zip(reports) {
            let allowed = if entry.name == "alpha" { 1_000_000..=1_000_000 } else { 180_000..=220_000 };
            assert!(allowed.contains(&(entry.end_ns - entry.start_ns)), "{entry:?}");
            assert!(times_agree(report.number("start"), report.number("end"), entry), "{report:?} {entry:?}");
        }
        assert_eq!(log.dispatches().filter(|entry| entry.gpu == 1).count(), 12);
        let logged = log.entries.iter().filter(|entry| entry.kind == Kind::Dispatch).count();
        assert_eq!(log.totals.unwrap().dispatches, logged as u64);
    }

    fn barriers_and_cluster_dispatches_wait_for_their_signals(runtime) {
        let log = scenario(runtime, "dependencies").run().log();
        let launches: Vec<_> = log.dispatches().map(|e| (e.name.as_str(), e.grid, e.workgroup)).collect();
        assert_eq!(launches, [("beta", [60, 24, 7], [4, 2, 1])]);
    }

    fn names_follow_a_reloaded_code_object(runtime) {
        let log = Workload::new(runtime, "kernels.cpp reloaded").untraced().run().log();
        assert!(names(&log).contains(&"alpha") && names(&log).contains(&"gamma"));
    }

    fn a_malformed_packet_reaches_the_error_callback(runtime) {
        scenario(runtime, "malformed").run();
    }

    fn a_fault_aborts_the_runtime(runtime) {
        let run = scenario(runtime, "two_kernels").kernel_time("beta=fault").spawn().finish();
        assert_aborted(&run, "Memory access fault by GPU node-1");
        assert_eq!(run.log().dispatches().map(|entry| entry.finished).collect::<Vec<_>>(), [true, false]);
    }

    fn a_copy_from_unlocked_memory_is_a_fault(runtime) {
        let run = scenario(runtime, "copy_from_unlocked_memory").spawn().finish();
        assert_aborted(&run, "Memory access fault");
    }

    fn copies_move_bytes_with_and_without_dma(runtime) {
        const SIZE: u64 = 9_000_001;
        for dma in ["1", "0"] {
            let workload = scenario(runtime, &format!("relay {SIZE}")).env("HSA_ENABLE_SDMA", dma);
            let least = Duration::from_millis(30);
            let log = workload.sim(|sim| (sim.gpus, sim.copy_time) = (2, Some(least))).run().log();
            assert_eq!(log.entries.iter().filter(|entry| entry.bytes == SIZE).count(), 6);
            assert_eq!(log.copies().next().is_some(), dma == "1");
            assert!(log.copies().all(|copy| copy.end_ns - copy.start_ns >= least.as_nanos() as u64));
            assert_eq!(log.dispatches().count(), 0);
        }
    }

    fn rectangles_are_copied(runtime) {
        scenario(runtime, "rectangle").run();
    }

    fn hip_copies_fills_and_stream_values_work(runtime) {
        for name in ["copies", "fills", "stream_values"] {
            let workload = Workload::new(runtime, &format!("simulator.hip {name}")).untraced();
            workload.sim(|sim| sim.cpu_nodes = 2).run();
        }
    }

    fn queues_come_and_go(runtime) {
        let log = scenario(runtime, "churn").run().log();
        assert!(log.dispatches().map(|entry| entry.grid[0]).eq(1..=1500));
    }

    fn the_runtime_can_start_again(runtime) {
        assert_eq!(names(&scenario(runtime, "restart").run().log()), ["alpha"; 2]);
    }
}

#[test]
fn clocks_have_their_drift_and_offset() {
    const HOUR: u64 = 3_600_000_000_000;
    let workload = scenario(newest_runtime(), "clocks 20736 20737").sim(|sim| {
        (sim.gpus, sim.drift_ppm) = (2, vec![5000.0, -100.0]);
        sim.system_clock_offset = Some(Duration::from_nanos(HOUR));
    });
    let readings = workload.run().reports("clock");
    for (pair, ppm) in readings.chunks(2).zip([5000.0, -100.0]) {
        let elapsed = |field| (pair[1].number(field) - pair[0].number(field)) as f64;
        assert!((elapsed("ticks") * 10.0 / (1.0 + ppm / 1e6) - elapsed("system")).abs() < 2.0);
        let during = pair[0].number("before")..pair[0].number("after");
        assert!(during.contains(&(pair[0].number("system") - HOUR)));
    }
    assert!(readings[2].number("ticks") - readings[1].number("ticks") > 1 << 32);
}

#[test]
fn odd_stamps_reach_the_signals() {
    let odd = ["overlap:5", "inverted:4", "missing:3"].map(|odd| odd.parse().unwrap());
    let run = scenario(newest_runtime(), "stamps").sim(|sim| sim.odd_stamps = odd.into()).run();
    let (log, reports) = (run.log(), run.reports("kernel"));
    let stamps: Vec<_> =
        reports.iter().map(|r| (r.number("start_ticks"), r.number("end_ticks"))).collect();
    assert!(log.dispatches().map(|e| (e.start_ticks, e.end_ticks)).eq(stamps.iter().copied()));
    assert_eq!(stamps[2], (0, 0));
    assert!(stamps[3].0 > stamps[3].1);
    assert_eq!(stamps[4].0 + 3, stamps[3].0);
    assert_eq!(log.dispatches().nth(4).unwrap().odd, Some(Oddity::Overlap));
}

#[test]
fn only_an_eager_gpu_runs_a_packet_before_its_doorbell() {
    for (doorbell, line) in [(Doorbell::Strict, "unrung 0"), (Doorbell::Eager, "unrung 1")] {
        scenario(newest_runtime(), line).sim(|sim| sim.doorbell = doorbell).run();
    }
}

#[test]
fn a_strict_gpu_refuses_a_doorbell_past_the_write_index() {
    let run = scenario(newest_runtime(), "rung_too_far").spawn().finish();
    assert_aborted(&run, "was rung with 1, but its write index is 1");
}

#[test]
fn a_lower_doorbell_does_not_undo_a_higher_one() {
    scenario(newest_runtime(), "rung_backwards").run();
}

#[test]
fn the_read_index_is_late_only_on_request() {
    for late in [false, true] {
        let run =
            scenario(newest_runtime(), "read_index").sim(|sim| sim.late_read_index = late).run();
        assert_eq!(run.reports("read_index")[0].number("late") > 0, late);
    }
}

#[test]
fn completion_is_out_of_order_only_on_request() {
    for disorder in [false, true] {
        let workload = Workload::new(newest_runtime(), "queues.cpp any_order").untraced();
        let workload = workload.kernel_time("beta=2ms").sim(|sim| {
            (sim.out_of_order, sim.late_read_index) = (disorder, true);
        });
        let log = workload.run().log();
        assert_eq!(log.dispatches().count(), 200);
        assert_eq!(log.dispatches().is_sorted_by_key(|entry| entry.index), !disorder);
    }
}

#[test]
fn the_log_survives_a_kill_during_a_hang() {
    let mut running = scenario(newest_runtime(), "two_kernels").kernel_time("beta=never").spawn();
    running.wait_for("alpha is done");
    let path = running.folder().join(format!("sim/{}.jsonl", running.pid()));
    assert_eq!(names(&Log::read(&path).unwrap())[0], "alpha");
    running.wait_until("beta to start", || names(&Log::read(&path).unwrap()).len() == 2);
    running.signal(libc::SIGKILL);
    let log = running.finish().log();
    assert!(!log.dispatches().last().unwrap().finished && log.totals.is_none());
}

#[test]
fn a_child_must_open_the_driver_anew() {
    assert_eq!(names(&scenario(newest_runtime(), "forked").run().log()), ["beta", "alpha"]);
}

#[test]
fn a_second_process_does_not_overwrite_the_log() {
    let workload = scenario(newest_runtime(), "forked").sim(|sim| sim.log = Some("shared".into()));
    let run = workload.run();
    assert!(run.stderr.contains("another process has the log"));
    let log = Log::read(run.folder().join("shared")).unwrap();
    assert_eq!(names(&log), ["beta", "alpha"]);
}

#[test]
fn reused_descriptors_are_left_alone() {
    let run = scenario(newest_runtime(), "descriptors_reused").run();
    assert_eq!(fs::read(run.folder().join("mine")).unwrap(), b"");
    assert_eq!(names(&run.log()), ["alpha"]);
}

#[test]
fn totals_alone_count_the_work() {
    let workload = scenario(newest_runtime(), "speed 10").kernel_time("*=0");
    let run = workload.sim(|sim| sim.totals = Some("totals".into())).run();
    let log = Log::read(run.folder().join("totals")).unwrap();
    let totals = log.totals.unwrap();
    assert!(log.entries.is_empty() && totals.cpu_ns > 0);
    assert!((100_010..100_020).contains(&totals.dispatches) && totals.interrupts > 10);
}

#[test]
fn a_bad_option_is_named_and_leaves_no_gpu() {
    for (variable, value, message) in [
        ("HSATRACE_SIM_GPUS", "many", "HSATRACE_SIM_GPUS=many: expected a number"),
        ("HSATRACE_SIM_LOG", "absent/log", "absent/log: No such file"),
    ] {
        let run = scenario(newest_runtime(), "agents").env(variable, value).spawn().finish();
        assert!(run.stderr.contains(message) && run.stderr.contains("hsa_init"), "{}", run.stderr);
    }
}

/// Runs itself again, with the simulator preloaded.
#[test]
fn rust_can_read_the_topology() {
    if std::env::var_os("HSATRACE_SIM_GPUS").is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", "simulator::rust_can_read_the_topology"]);
        let output =
            again.env("LD_PRELOAD", &build().simulator).env("HSATRACE_SIM_GPUS", "2").output();
        let stdout = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }
    let ids = fs::read_dir(format!("{TOPOLOGY}/nodes/")).unwrap().map(|node| {
        let node = node.unwrap();
        assert!(node.metadata().unwrap().is_dir() && node.path().join("properties").is_file());
        fs::read_to_string(node.path().join("gpu_id")).unwrap()
    });
    assert_eq!(ids.collect::<String>(), "0\n20736\n20737\n");
    assert!(!fs::exists(format!("{TOPOLOGY}/nodes/3")).unwrap());
    let device = fs::File::open("/dev/kfd").unwrap();
    let link = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&device));
    assert_eq!(fs::read_link(link).unwrap().as_os_str(), "/dev/kfd");
}
