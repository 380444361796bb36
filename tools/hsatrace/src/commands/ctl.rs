//! `hsatrace ctl`.

use crate::{say, signals, target};
use anyhow::Result;
use clap::{Args, ValueEnum};
use hsatrace_capture::catalog::Process;
use hsatrace_capture::control::{self, Command, Progress, Reply, Request};
use hsatrace_output::summary::{counted, printable};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const QUICKEST_POLL: Duration = Duration::from_micros(200);
const SLOWEST_POLL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Ctl {
    /// A process id, which stands for its descendants too; or a job's output folder, or a capture
    target: PathBuf,
    action: Action,
    /// How long to wait for the answers [default: 10s, or 5m for a dump]
    #[arg(long, value_name = "TIME", value_parser = hsatrace_config::parse_time)]
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Stop recording; kernels and copies count as filtered
    Pause,
    /// Start recording
    Resume,
    /// Copy the flight recorder's window, or else all that was recorded, to NAME_dumpN.htr
    Dump,
    /// Show whether it is recording, and the counts so far
    Status,
}

enum Exchange {
    Waiting(Request),
    Over(io::Result<Reply>),
}

impl Ctl {
    pub fn run(self) -> Result<ExitCode> {
        let (command, usual_seconds) = match self.action {
            Action::Pause => (Command::Pause, 10),
            Action::Resume => (Command::Resume, 10),
            Action::Status => (Command::Status, 10),
            Action::Dump => (Command::Dump, 300),
        };
        let timeout = self.timeout.unwrap_or(Duration::from_secs(usual_seconds));
        let processes = target::running(&self.target)?;
        let captures = Vec::from_iter(processes.iter().map(|(capture, _)| capture.as_path()));

        let answers = ask(&captures, command, timeout, signals::stop_on_interrupt(Duration::ZERO));
        let mut status = ExitCode::SUCCESS;
        for ((capture, process), answer) in processes.iter().zip(answers) {
            let name = name_of(process);
            if let Ok(reply) = &answer {
                let line = printable(&format!("{name}: {}", describe(reply, capture)));
                // The command was carried out, even if nobody reads this.
                let _ = writeln!(io::stdout(), "{line}");
            }
            if let Some(problem) = answer
                .map_or_else(|error| Some(explain(&error, capture, timeout)), |reply| reply.error)
            {
                say(format_args!("{name}: {problem}"));
                status = ExitCode::FAILURE;
            }
        }
        Ok(status)
    }
}

/// Asks all before it waits for any. A request that gets no answer is withdrawn.
pub fn ask(
    captures: &[&Path],
    command: Command,
    timeout: Duration,
    stop: &AtomicBool,
) -> Vec<io::Result<Reply>> {
    let send = |capture: &&Path| match Request::send(capture, command) {
        Ok(request) => Exchange::Waiting(request),
        Err(error) => Exchange::Over(Err(error)),
    };
    let (mut exchanges, start) = (Vec::from_iter(captures.iter().map(send)), Instant::now());
    let is_waiting = |exchange: &Exchange| matches!(exchange, Exchange::Waiting(_));
    while exchanges.iter().any(is_waiting) && start.elapsed() < timeout && !stop.load(Relaxed) {
        thread::sleep((start.elapsed() / 8).clamp(QUICKEST_POLL, SLOWEST_POLL));
        for (exchange, capture) in exchanges.iter_mut().zip(captures) {
            let Exchange::Waiting(request) = exchange else { continue };
            if let Some(answer) = request.reply().transpose() {
                *exchange = Exchange::Over(answer);
            } else if !control::is_listening(capture) {
                *exchange = Exchange::Over(Err(ErrorKind::NotFound.into()));
            }
        }
    }
    let silence = if stop.load(Relaxed) { ErrorKind::Interrupted } else { ErrorKind::TimedOut };
    let answer = |exchange| match exchange {
        Exchange::Over(answer) => answer,
        Exchange::Waiting(_) => Err(silence.into()),
    };
    exchanges.into_iter().map(answer).collect()
}

pub fn name_of(Process { rank, pid, host, .. }: &Process) -> String {
    let rank = rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    format!("{rank}process {pid} on {host}")
}

fn describe(reply: &Reply, capture: &Path) -> String {
    let mut text = String::from(if reply.is_paused { "paused" } else { "recording" });
    if let Some(Progress { work, calls, filtered, unseen, lost }) = reply.progress {
        let work = counted(work, "kernel or copy", "kernels and copies");
        let calls = counted(calls, "call", "calls");
        text += &format!("; {work}, {calls}; {filtered} filtered, {unseen} unseen, {lost} lost");
    }
    if let Some(name) = &reply.dump {
        text += &format!("; wrote {}", capture.with_file_name(name).display());
    }
    text
}

pub fn explain(error: &io::Error, capture: &Path, timeout: Duration) -> String {
    match error.kind() {
        ErrorKind::NotFound => "it ended before it answered".into(),
        ErrorKind::PermissionDenied => "it belongs to another user".into(),
        ErrorKind::Interrupted => "interrupted before it answered".into(),
        ErrorKind::TimedOut => format!(
            "no answer within {timeout:?}; it is stopped, its disk is slow, or it was killed on \
             another host. To wait longer, give --timeout"
        ),
        _ => format!("{}: {error}", control::path_of(capture).display()),
    }
}
