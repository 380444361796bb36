//! Tells a signal sent to the launcher from one sent to its whole process group.
//!
//! A terminal, `mpirun` and `timeout` signal the group, so the program has the signal already, and
//! a second one would make many programs skip their cleanup. The kernel does not say how a signal
//! was addressed. So an idle process waits in the group, and is asked whether it got one too.

use crate::signals::SignalSet;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Schedulers signal the processes of a job one after another.
const PATIENCE: Duration = Duration::from_millis(20);

pub struct Witness {
    pid: libc::pid_t,
    line: UnixStream,
}

impl Witness {
    /// It inherits the caller's blocked signals.
    pub fn start() -> Option<Self> {
        let (line, far_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let command_line_bytes = std::env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        match unsafe { libc::fork() } {
            -1 => None,
            0 => {
                drop(line);
                change_name(command_line_bytes);
                answer(far_end)
            }
            pid => Some(Self { pid, line }),
        }
    }

    pub fn got(&mut self, signal: i32) -> bool {
        let mut message = [signal as u8];
        let asked = self.line.write_all(&message).and_then(|()| self.line.read_exact(&mut message));
        asked.is_ok() && message == [1]
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the witness is unreaped, so the id is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}

/// Otherwise a signal sent to every process named hsatrace would look like one to the group.
fn change_name(command_line_bytes: usize) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    // SAFETY: the kernel lays the arguments end to end from the first, and nothing reads them again.
    unsafe {
        program_invocation_name.write_bytes(0, command_line_bytes);
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
    }
}

fn answer(mut line: UnixStream) -> ! {
    let mut signal = [0];
    while line.read_exact(&mut signal).is_ok() {
        let got_it = SignalSet::of([signal[0].into()]).take(Some(PATIENCE)).is_some();
        let _ = line.write_all(&[got_it.into()]);
    }
    // SAFETY: leaves without running the launcher's exit handlers.
    unsafe { libc::_exit(0) }
}
