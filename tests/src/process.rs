//! Subprocesses that cannot hang a test.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use crate::run::TIMEOUT;

/// Runs a tool that must succeed, and returns what it printed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    poll_until(Instant::now() + TIMEOUT, "a condition", || is_done().then_some(()));
}

#[track_caller]
fn poll_until<T>(deadline: Instant, what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(Instant::now() < deadline, "waited too long for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A process and its descendants, which are killed if it is dropped while still running.
pub struct ProcessGroup {
    pub leader: Child,
    deadline: Instant,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command, timeout: Duration) -> Self {
        // A shell starts its background jobs with SIGINT ignored, which programs would inherit.
        // SAFETY: the tests install no handler.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        let leader = command.process_group(0).spawn();
        let leader = leader.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { leader, deadline: Instant::now() + timeout }
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.leader.try_wait().unwrap()
    }

    pub fn poll<T>(&mut self, what: &str, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        poll_until(self.deadline, what, || ready(self))
    }

    pub fn signal(&mut self, signal: i32, whole_group: bool) {
        if self.status().is_none() {
            let pid = self.leader.id() as i32;
            // SAFETY: the leader is not yet reaped, so its id is still its own and its group's.
            unsafe { libc::kill(if whole_group { -pid } else { pid }, signal) };
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL, true);
        let _ = self.leader.wait();
    }
}
