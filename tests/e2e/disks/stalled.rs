//! Disks that do not answer. Each stall lasts until the program has done what it must not wait for.

use std::time::{Duration, Instant};

use super::*;

/// A program that has run its first phase, and whose disk then stalls.
fn stall_after_first_phase(machine: &Machine, kernels: &str, fault: &str) -> (Running, Faults) {
    let faults = Faults::new(machine);
    let mut running = faults.afflict(machine, phases(machine, kernels, &[])).spawn();
    wait_for_flush(machine, &mut running);
    faults.set(fault);
    running.send("");
    running.wait_for("done");
    (running, faults)
}

#[test]
fn a_stall_of_ten_seconds_loses_nothing() {
    let (machine, began) = (roomy_machine(), Instant::now());
    let (running, faults) = stall_after_first_phase(&machine, "100 30000", "stalled");
    let before = machine.summary(&machine.output()).assert_success();
    assert_eq!(counts(&before), [30100, 0, 0]);
    assert!(machine.buffer_files()[0].metadata().unwrap().len() > 3 << 20, "the buffers grew");
    std::thread::sleep(Duration::from_secs(10).saturating_sub(began.elapsed()));
    faults.set("");
    assert_eq!(counts(&running.finish().assert_success()), [30100, 0, 0]);
    assert_eq!(machine.buffer_files(), [] as [PathBuf; 0]);
}

#[test]
fn a_descriptor_that_is_reused_just_before_a_write_gets_none_of_it() {
    let (machine, own) = (roomy_machine(), tempfile::tempdir().unwrap());
    let workload = Workload::new(newest_runtime(), "lifetimes.cpp reopens_on_request");
    let workload = machine.host(workload.arg(own.path()).set("name", "app"), &[]);
    let faults = Faults::new(&machine);
    let mut running = faults.afflict(&machine, workload).spawn();
    wait_for_flush(&machine, &mut running);
    faults.set("stalled-capture");
    running.send("");
    running.wait_for("done");
    let (threads, flock) =
        (format!("/proc/{}/task", running.pid()), format!("{} ", libc::SYS_flock));
    running.wait_until("the held-up write", || {
        let call_of = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("syscall"));
        fs::read_dir(&threads).unwrap().flatten().flat_map(call_of).any(|it| it.starts_with(&flock))
    });
    running.send("");
    running.wait_for("done");
    faults.set("");
    assert_eq!(counts(&running.finish().assert_success()), [200, 0, 0]);
    let sizes = fs::read_dir(&own).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [0; 20]);
}

#[test]
fn an_exit_waits_neither_for_the_capture_nor_for_the_exports() {
    for fault in ["stalled", "stalled-exports"] {
        let machine = roomy_machine();
        let (running, _faults) = stall_after_first_phase(&machine, "100 2000", fault);
        let run = running.finish().assert_success();
        assert!(run.only_message().contains("the disk is stalled"));
        assert!(run.only_message().contains("hsatrace export"));
        assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [2100, 0, 0]);
    }
}

#[test]
fn a_program_starts_and_is_traced_while_its_disk_is_stalled() {
    let machine = roomy_machine();
    let faults = Faults::new(&machine);
    faults.set("stalled");
    let workload = faults.afflict(&machine, phases(&machine, "1000", &[]));
    let unsaved = workload.clone().set("trace", "kernel").run();
    assert!(unsaved.only_message().ends_with("; 1000 records are lost"), "{}", unsaved.stderr);
    assert_eq!(machine.buffer_files(), [] as [PathBuf; 0]);

    let mut running = workload.spawn();
    running.wait_for("done");
    faults.set("");
    let run = running.finish().assert_success();
    hsatrace_tests::assert_kernels_match(&trace(&machine), &run.log());
}

#[test]
fn a_backlog_leaves_half_of_shared_memory_and_a_kill_then_says_that_records_are_missing() {
    let machine = Machine::new("1g", "8m");
    let (running, _faults) = stall_after_first_phase(&machine, "100 50000", "stalled");
    assert!(machine.buffer_files()[0].metadata().unwrap().len() <= 4 << 20);
    kill(running);
    let summary = machine.summary(&machine.output());
    assert!(summary.stderr.contains("cut short") && summary.count("kernel") > 20000);
}

#[test]
fn after_a_backlog_has_passed_a_kill_loses_nothing_again() {
    let machine = Machine::new("1g", "4m");
    let (mut running, faults) = stall_after_first_phase(&machine, "100 20000 2000 2000", "stalled");
    faults.set("");
    for _ in 0..2 {
        running.send("");
        wait_for_flush(&machine, &mut running);
    }
    kill(running);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [24100, 0, 0]);
}
