//! Runs the program as if the launcher were not there.

use super::witness::Witness;
use crate::say;
use crate::signals::{self, SignalSet};
use libc::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
};
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What people and schedulers send to end or to warn a job.
const FORWARDED: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];

/// Rust ignores SIGPIPE before `main`, and gives children the default action whatever it found.
static INHERITED_SIGPIPE_IS_IGNORED: AtomicBool = AtomicBool::new(false);

#[ctor::ctor(unsafe)]
fn remember_sigpipe() {
    INHERITED_SIGPIPE_IS_IGNORED.store(signals::is_ignored(SIGPIPE), Relaxed);
}

/// The program of a command line, and its arguments.
#[derive(clap::Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        if INHERITED_SIGPIPE_IS_IGNORED.load(Relaxed) {
            // SAFETY: `signal` is async-signal-safe, and installs no handler.
            unsafe {
                command.pre_exec(|| {
                    libc::signal(SIGPIPE, libc::SIG_IGN);
                    Ok(())
                });
            }
        }
        command
    }

    /// Says why it did not start, and returns the status that a shell would give.
    pub fn not_started(&self, error: &io::Error) -> ExitCode {
        say(format_args!("cannot run {}: {error}", self.words[0].display()));
        ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// As a shell reports it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Waits for the program, but not for its children. Call it before any thread is started.
///
/// The signals stay blocked afterwards, so that a second Ctrl-C does not cost the trace.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let watched = SignalSet::of(FORWARDED.into_iter().chain([SIGCHLD]));
    let inherited_mask = watched.block();
    // SAFETY: installs no handler. While SIGCHLD is ignored, the kernel discards exit statuses.
    let inherited_action = unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
    // SAFETY: the calls are async-signal-safe, and an inherited action is never a handler.
    unsafe {
        command.pre_exec(move || {
            // The one way to pass SIGKILL on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(SIGCHLD, inherited_action);
            inherited_mask.set_as_mask();
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    let pid = child.id() as libc::pid_t;
    let mut witness = Witness::start();
    loop {
        match watched.take(None) {
            Some(SIGCHLD) | None => {
                if let Some(status) = child.try_wait()? {
                    return Ok(status);
                }
            }
            Some(signal) => {
                let group_got_it = witness.as_mut().is_some_and(|witness| witness.got(signal));
                // SAFETY: no pointers are passed. The child is unreaped, so the id is still its own.
                unsafe {
                    if !group_got_it || libc::getpgid(pid) != libc::getpgrp() {
                        libc::kill(pid, signal);
                    }
                }
            }
        }
    }
}
