//! The buffer files that killed processes leave, and who may touch them.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// With its records in shared memory, since its disk stalls before they are made.
fn killed_run(machine: &Machine) {
    let faults = Faults::new(machine);
    let mut running = faults.afflict(machine, phases(machine, "1 1000", &[])).spawn();
    wait_for_flush(machine, &mut running);
    faults.set("stalled");
    running.send("");
    running.wait_for("done");
    kill(running);
}

/// Has another program run, elsewhere and with its buffers beside its capture, until `is_done`.
fn run_another(machine: &Machine, is_done: impl FnMut() -> bool) {
    let mut running = phases(machine, "1", &[]).set("output", machine.disk().join("other")).spawn();
    running.wait_until("the leftovers to go", is_done);
    running.finish().assert_success();
}

fn copy_capture(machine: &Machine) -> PathBuf {
    let copy = machine.disk().join("copy_capture.htr");
    fs::copy(capture(machine), machine.outside(&copy)).unwrap();
    copy
}

#[test]
fn the_next_run_moves_them_into_their_capture_and_leaves_those_of_the_living() {
    let machine = roomy_machine();
    let workload = Faults::new(&machine).afflict(&machine, phases(&machine, "1", &[]));
    let mut living = workload.set("output", machine.disk().join("living")).spawn();
    living.wait_for("done");
    let of_the_living = machine.buffer_files();
    killed_run(&machine);
    assert_eq!(machine.buffer_files().len(), 2);
    run_another(&machine, || machine.buffer_files() == of_the_living);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [1001, 0, 0]);
    assert_eq!(counts(&living.finish()), [1, 0, 0]);
}

#[test]
fn those_of_a_moved_capture_stay_and_only_the_oldest_of_many_go() {
    let machine = Machine::new("1g", "24m");
    let moved = |number: u32| machine.disk().join(format!("moved{number}"));
    for number in 0..3 {
        killed_run(&machine);
        fs::rename(machine.outside(&machine.output()), machine.outside(&moved(number))).unwrap();
    }
    run_another(&machine, || machine.buffer_files().len() == 2);
    assert!(machine.summary(&moved(0)).stderr.contains("cut short"));
    for number in 1..3 {
        assert_eq!(counts(&machine.summary(&moved(number)).assert_success()), [1001, 0, 0]);
    }
    assert_eq!(machine.buffer_files(), [] as [PathBuf; 0]);
}

#[test]
fn exporting_a_copy_takes_nothing_from_the_original() {
    let machine = roomy_machine();
    killed_run(&machine);
    for path in [copy_capture(&machine), machine.output()] {
        assert_eq!(counts(&machine.summary(&path).assert_success()), [1001, 0, 0]);
    }
    assert_eq!(machine.buffer_files(), [] as [PathBuf; 0]);
}

#[test]
fn an_interrupted_seal_can_be_done_again() {
    let machine = roomy_machine();
    killed_run(&machine);
    let (unsealed, copy) = (capture(&machine).metadata().unwrap().len(), copy_capture(&machine));
    machine.summary(&copy).assert_success();
    let sealed = fs::read(machine.outside(&copy)).unwrap();
    for length in (unsealed as usize..sealed.len()).rev().step_by(sealed.len() / 12) {
        fs::write(machine.outside(&copy), &sealed[..length]).unwrap();
        assert_eq!(counts(&machine.summary(&copy).assert_success()), [1001, 0, 0]);
    }
}

#[test]
fn buffers_do_not_hide_that_their_capture_was_cut() {
    let machine = roomy_machine();
    killed_run(&machine);
    let file = File::options().write(true).open(capture(&machine)).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    assert!(machine.summary(&machine.output()).stderr.contains("cut short"));
}

#[test]
fn a_program_on_a_containers_overlay_is_not_taken_for_dead() {
    let machine = roomy_machine();
    let script = "cd $0 && mkdir lower upper work out && \
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay out";
    machine.run(&[&"sh", &"-c", &script, &machine.disk()]).assert_success();
    let mut running = phases(&machine, "100 200", &[]).spawn();
    running.wait_for("done");
    assert!(machine.summary(&machine.output()).stderr.contains("still being traced"));
    running.send("");
    running.wait_for("done");
    kill(running);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [300, 0, 0]);
    assert_eq!(machine.buffer_files(), [] as [PathBuf; 0]);
}

#[test]
fn our_files_are_private_and_links_in_their_places_are_not_followed() {
    let machine = roomy_machine();
    let bystander = machine.disk().join("bystander");
    fs::write(machine.outside(&bystander), "untouched").unwrap();
    fs::create_dir(machine.outside(&machine.output())).unwrap();
    let links =
        ["htr.buffers", "htr.control", "htr.part"].map(|it| capture(&machine).with_extension(it));
    for link in links.into_iter().chain([machine.outside("/dev/shm/hsatrace-0.buffers".as_ref())]) {
        symlink(&bystander, link).unwrap();
    }
    let mut running = phases(&machine, "1000", &["sh", "-c", "umask 0; exec \"$@\"", "sh"]).spawn();
    running.wait_for("done");
    let own = machine.buffer_files().into_iter().find(|path| !path.is_symlink()).unwrap();
    assert_eq!(own.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    kill(running);
    assert_eq!(counts(&machine.summary(&machine.output()).assert_success()), [1000, 0, 0]);
    assert_eq!(fs::read(machine.outside(&bystander)).unwrap(), b"untouched");
}
