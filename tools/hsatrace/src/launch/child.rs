//! Runs the program as if the launcher were not there.

use super::witness::Witness;
use crate::say;
use crate::signals::{self, ENDING, SignalSet};
use libc::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
};
use rustix::process::{Pid, WaitOptions, getpgid, getpgrp, setsid, waitpid};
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

#[derive(Clone, Copy)]
pub struct Ended {
    pub status: ExitStatus,
    /// By Ctrl-C, a scheduler or the like, however the program took it.
    pub was_asked_to_end: bool,
}

impl Ended {
    /// As a shell reports it.
    pub fn exit_code(self) -> ExitCode {
        let killed = self.status.signal().map(|signal| 128 + signal);
        ExitCode::from(self.status.code().or(killed).unwrap_or(1) as u8)
    }
}

/// Waits for the program, but not for its children. Call it before any thread is started.
///
/// The signals stay blocked afterwards, so that a second Ctrl-C does not cost the trace.
pub fn run(command: &mut Command) -> io::Result<Ended> {
    let inherited_mask = watched().block();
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
    let pid = Pid::from_child(&command.spawn()?);
    let mut witness = Witness::start();
    let mut was_asked_to_end = false;
    let status = wait_and_forward(pid, |signal| {
        was_asked_to_end |= ENDING.contains(&signal);
        let group_got_it = witness.as_mut().is_some_and(|witness| witness.got(signal));
        !group_got_it || getpgid(Some(pid)) != Ok(getpgrp())
    })?;
    was_asked_to_end |= status.signal().is_some_and(|signal| ENDING.contains(&signal));
    Ok(Ended { status, was_asked_to_end })
}

/// Lets `work` finish even if the launcher's process group is killed. Call it after [`run`], and
/// before any thread is started.
pub fn beyond_the_group(work: impl FnOnce()) {
    // SAFETY: there is only one thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => work(),
        0 => {
            let _ = setsid();
            work();
            std::process::exit(0)
        }
        pid => _ = Pid::from_raw(pid).map(|pid| wait_and_forward(pid, |_| true)),
    }
}

fn watched() -> SignalSet {
    SignalSet::of(FORWARDED.into_iter().chain([SIGCHLD]))
}

fn wait_and_forward(child: Pid, mut needs: impl FnMut(i32) -> bool) -> io::Result<ExitStatus> {
    loop {
        match watched().take(None) {
            Some(SIGCHLD) | None => {
                if let Some((_, status)) = waitpid(Some(child), WaitOptions::NOHANG)? {
                    return Ok(ExitStatus::from_raw(status.as_raw()));
                }
            }
            // SAFETY: no pointers are passed. The child is unreaped, so the id is still its own.
            Some(signal) if needs(signal) => _ = unsafe { libc::kill(child.as_raw_pid(), signal) },
            Some(_) => {}
        }
    }
}
