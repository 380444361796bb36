//! `hsatrace snapshot`.

use crate::asking::{ask, explain, name_of};
use crate::{analysing, say, signals, target, wave_code};
use anyhow::Result;
use hsatrace_capture::control::{self, Command, Reply};
use hsatrace_incident::{Report, across_ranks, job_text};
use hsatrace_output::summary::printable;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// The other processes of a large job most likely stand in the same places.
const WITH_CODE: usize = 4;
const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Snapshot {
    /// A process id, which stands for its descendants too; or a job's output folder, or a capture
    target: PathBuf,
    /// How long to wait for the reports
    #[arg(long, value_name = "TIME", value_parser = hsatrace_config::parse_time, default_value = "1m")]
    timeout: Duration,
}

impl Snapshot {
    pub fn run(self) -> Result<ExitCode> {
        let processes = target::running(&self.target)?;
        let captures = Vec::from_iter(processes.iter().map(|(capture, _)| capture.as_path()));
        let (start, stop) = (Instant::now(), signals::stop_on_interrupt(Duration::ZERO));
        let answers = ask(&captures, Command::Snapshot, self.timeout, stop);

        let (mut reports, mut text, mut problems) = (Vec::new(), String::new(), Vec::new());
        for ((capture, process), answer) in processes.iter().zip(answers) {
            let fetched = match answer {
                Ok(Reply { snapshot: Some(name), .. }) => self
                    .fetch(capture, &name, start, stop)
                    .map_err(|error| explain(&error, capture, self.timeout)),
                Ok(reply) => Err(reply.error.unwrap_or_default()),
                Err(error) => Err(explain(&error, capture, self.timeout)),
            };
            match fetched {
                Ok((mut report, path)) => {
                    if let Some(waves) = report.waves.as_mut().filter(|_| reports.len() < WITH_CODE)
                    {
                        wave_code::add_to(waves);
                    }
                    let path = printable(&path.to_string_lossy());
                    text += &format!("{}  The whole report is in {path}\n", report.text());
                    reports.push(report);
                }
                Err(problem) => problems.push(format!("{}: {problem}", name_of(process))),
            }
        }
        text += &job_text(&across_ranks(&reports));
        analysing::print_text(&text)?;
        problems.iter().for_each(say);
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The process fills the file after it has answered.
    fn fetch(
        &self,
        capture: &Path,
        name: &str,
        start: Instant,
        stop: &AtomicBool,
    ) -> io::Result<(Report, PathBuf)> {
        let path = capture.with_file_name(name);
        loop {
            let is_listening = control::is_listening(capture);
            let json = fs::read(&path).map_err(|error| match error.kind() {
                ErrorKind::NotFound => io::Error::other(format!("{name} could not be written")),
                _ => error,
            })?;
            match serde_json::from_slice(&json) {
                Ok(report) => return Ok((report, path)),
                Err(error) if error.is_data() => return Err(error.into()),
                Err(_) if !is_listening => return Err(ErrorKind::NotFound.into()),
                Err(_) if stop.load(Relaxed) => return Err(ErrorKind::Interrupted.into()),
                Err(_) if start.elapsed() > self.timeout => return Err(ErrorKind::TimedOut.into()),
                Err(_) => thread::sleep(POLL),
            }
        }
    }
}
