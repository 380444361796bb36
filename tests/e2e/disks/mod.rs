//! Whatever the disk does, the program goes on, what was written stays readable and the loss is counted.

mod failing;
mod leftovers;
mod stalled;

use std::fs::{self, File};
use std::path::PathBuf;

use hsatrace_capture::control::{Command, Request};
use hsatrace_tests::{Machine, Run, Running, Trace, Workload, newest_runtime};

/// Only kernels are recorded, so that each lost record is one.
fn phases(machine: &Machine, kernels: &str, wrapper: &[&str]) -> Workload {
    let workload = Workload::new(newest_runtime(), &format!("phases.cpp paused {kernels}"));
    let workload = workload.kernel_time("*=0").set("trace", "kernel").set("name", "app");
    machine.host(workload, wrapper)
}

fn roomy_machine() -> Machine {
    Machine::new("1g", "64m")
}

fn capture(machine: &Machine) -> PathBuf {
    machine.outside(&machine.output().join("app_capture.htr"))
}

fn trace(machine: &Machine) -> Trace {
    Trace::all_under(&machine.outside(&machine.output())).remove(0)
}

/// Kernels with times, unfinished ones, and lost ones.
fn counts(run: &Run) -> [u64; 3] {
    ["kernel", "unfinished", "lost"].map(|word| run.count(word))
}

/// Waits for the end of a phase, and then until the writer has dealt with its records.
fn wait_for_flush(machine: &Machine, running: &mut Running) {
    running.wait_for("done");
    let mut request = Request::send(&capture(machine), Command::Status).unwrap();
    running.wait_until("a flush", || request.reply().unwrap().is_some());
}

fn kill(mut running: Running) {
    running.signal(libc::SIGKILL);
    running.finish();
}

/// Steers `tools/faulty_disk.cpp`. Dropping it ends a stall.
struct Faults(PathBuf, File);

impl Faults {
    fn new(machine: &Machine) -> Self {
        let path = machine.disk().with_file_name("faults");
        let file = File::create(&path).unwrap();
        Self(path, file)
    }

    fn afflict(&self, machine: &Machine, workload: Workload) -> Workload {
        let workload = workload.preloaded("faulty_disk");
        workload.env("DISK_FOLDER", machine.disk()).env("DISK_FAULTS", &self.0)
    }

    fn set(&self, fault: &str) {
        self.1.lock().unwrap();
        fs::write(&self.0, fault).unwrap();
        if !fault.starts_with("stalled") {
            self.1.unlock().unwrap();
        }
    }
}
