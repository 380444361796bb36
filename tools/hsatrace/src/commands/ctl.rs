//! `hsatrace ctl`.

use crate::asking::{ask, explain, name_of};
use crate::{say, signals, target};
use anyhow::Result;
use clap::{Args, ValueEnum};
use hsatrace_capture::control::{Command, Progress, Reply};
use hsatrace_output::summary::{counted, printable};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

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
