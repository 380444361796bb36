//! Disks that are full, read-only, broken or gone.

use std::io::{self, Read};

use hsatrace_tests::build;

use super::*;

/// Takes all of the disk but `spare` bytes, and returns the file that does.
fn fill(machine: &Machine, spare: u64) -> PathBuf {
    let path = machine.outside(&machine.disk().join("filler"));
    let mut file = File::create(&path).unwrap();
    let full = io::copy(&mut io::repeat(0).take(u64::MAX), &mut file).unwrap_err();
    assert_eq!(full.kind(), io::ErrorKind::StorageFull);
    file.set_len(file.metadata().unwrap().len() - spare).unwrap();
    path
}

#[test]
fn records_are_lost_while_the_reserve_is_not_free_and_are_written_again_afterwards() {
    let machine = Machine::new("32m", "64m");
    let mut running = phases(&machine, "1000 5000 300", &[]).set("disk_reserve", "2").spawn();
    wait_for_flush(&machine, &mut running);
    let filler = fill(&machine, 1 << 20);
    running.send("");
    wait_for_flush(&machine, &mut running);
    fs::remove_file(filler).unwrap();
    let run = running.finish().assert_success();
    assert_eq!(counts(&run), [1300, 0, 5000]);
    assert!(run.only_message().contains("less than disk_reserve is free"));
    assert_eq!(trace(&machine).kernels()[1000].text("Kernel_Name"), "beta");
}

#[test]
fn the_exports_at_exit_keep_the_reserve_too() {
    let machine = Machine::new("16m", "64m");
    let run = phases(&machine, "20000", &[]).set("disk_reserve", "14").run();
    assert_eq!(counts(&run), [20000, 0, 0]);
    assert!(run.only_message().contains("disk_reserve is free; to export, run: hsatrace export"));
    assert_eq!(fs::read_dir(machine.outside(&machine.output())).unwrap().count(), 1);
    machine.run(&[&build().cli, &"export", &machine.output(), &"-f", &"csv"]).assert_success();
}

#[test]
fn a_disk_without_a_free_byte_raises_no_sigbus_and_the_counts_survive() {
    for is_killed in [false, true] {
        let machine = Machine::new("16m", "64m");
        let mut running = phases(&machine, "1000 20000", &[]).set("disk_reserve", "0").spawn();
        wait_for_flush(&machine, &mut running);
        let filler = fill(&machine, 0);
        running.send("");
        wait_for_flush(&machine, &mut running);
        let at_exit = if is_killed {
            kill(running);
            counts(&machine.summary(&machine.output()))
        } else {
            let run = running.finish().assert_success();
            assert!(run.only_message().contains("No space left"));
            counts(&run)
        };
        assert!(at_exit[0] >= 1000 && at_exit[2] > 15000, "{at_exit:?}");
        assert_eq!(at_exit.iter().sum::<u64>(), 21000);

        fs::remove_file(filler).unwrap();
        assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), at_exit);
        assert!(!capture(&machine).with_added_extension("buffers").exists());
    }
}

#[test]
fn a_disk_that_turns_read_only_or_breaks() {
    for (fault, cause) in [("read-only", "Read-only file system"), ("broken", "Input/output error")]
    {
        let machine = roomy_machine();
        let faults = Faults::new(&machine);
        let mut running = faults.afflict(&machine, phases(&machine, "1000 5000", &[])).spawn();
        wait_for_flush(&machine, &mut running);
        faults.set(fault);
        let run = running.finish().assert_success();
        assert!(run.only_message().contains(cause) && run.only_message().contains(" 5000 "));

        let summary = machine.summary(&machine.output()).assert_success();
        assert_eq!(counts(&summary), [1000, 0, 5000]);
        assert!(summary.stderr.contains(cause));
        assert_eq!(machine.buffer_files(), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_disk_that_is_read_only_or_full_from_the_start() {
    for cause in ["Read-only file system", "No space left"] {
        let machine = Machine::new("1m", "64m");
        if cause.starts_with("Read") {
            machine.run(&[&"mount", &"-o", &"remount,bind,ro", &machine.disk()]).assert_success();
        } else {
            fill(&machine, 0);
        }
        let run = phases(&machine, "10", &[]).run();
        assert!(
            run.only_message().contains(cause) && run.only_message().ends_with("nothing is traced")
        );
        assert_eq!((run.log().dispatches().count(), machine.buffer_files().len()), (10, 0));
    }
}

#[test]
fn a_removed_folder_costs_the_trace_and_spares_the_next_run_that_takes_its_name() {
    let machine = roomy_machine();
    let mut first = phases(&machine, "1000 5000", &[]).spawn();
    wait_for_flush(&machine, &mut first);
    fs::remove_dir_all(machine.outside(&machine.output())).unwrap();
    let mut second = phases(&machine, "70", &[]).spawn();
    second.wait_for("done");

    let first = first.finish().assert_success();
    assert!(first.only_message().ends_with("it was removed; 6000 records are lost"));
    kill(second);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [70, 0, 0]);
}

#[test]
fn a_limit_on_file_sizes_raises_no_sigxfsz() {
    let machine = roomy_machine();
    let workload = phases(&machine, "500 20000", &["prlimit", "--fsize=30000"]);
    let mut running = workload.sim(|sim| sim.totals = Some("/dev/null".into())).spawn();
    wait_for_flush(&machine, &mut running);
    let run = running.finish().assert_success();
    let at_exit = counts(&run);
    assert!(at_exit[0] >= 500 && at_exit[2] > 10000, "{at_exit:?}");
    assert_eq!(at_exit.iter().sum::<u64>(), 20500);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), at_exit);
}

#[test]
fn without_shared_mappings_a_kill_still_loses_nothing() {
    let machine = roomy_machine();
    let workload = Faults::new(&machine).afflict(&machine, phases(&machine, "1000", &[]));
    let mut running = workload.env("DISK_LOOKS_LOCAL", "1").spawn();
    running.wait_for("done");
    assert_eq!(machine.buffer_files().len(), 1);
    kill(running);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [1000, 0, 0]);
    assert_eq!(fs::read_dir(machine.outside(&machine.output())).unwrap().count(), 1);
}

#[test]
fn only_buffers_in_shared_memory_leave_the_disk_unmapped_and_a_kill_loses_nothing_of_either() {
    for (place, is_mapped) in [("beside", true), ("shm", false)] {
        let machine = roomy_machine();
        let mut running = phases(&machine, "1000", &[]).set("buffers", place).spawn();
        running.wait_for("done");
        let mappings = fs::read_to_string(format!("/proc/{}/maps", running.pid())).unwrap();
        assert_eq!(mappings.contains(machine.disk().to_str().unwrap()), is_mapped);
        kill(running);
        assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [1000, 0, 0]);
    }
}

#[test]
fn without_shared_memory_either_an_exit_loses_nothing_and_a_kill_is_called_a_cut() {
    let machine = Machine::new("1g", "256k");
    let workload = Faults::new(&machine).afflict(&machine, phases(&machine, "1000", &[]));
    assert_eq!(counts(&workload.run()), [1000, 0, 0]);
    let mut running = workload.spawn();
    running.wait_for("done");
    kill(running);
    assert!(machine.summary(&machine.output()).stderr.contains("cut short"));
}
