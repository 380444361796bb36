//! `hsatrace top`.

use crate::analysing::{self, AnalysisSettings};
use crate::{captures, say, target};
use anyhow::Result;
use hsatrace_analysis::live::Monitor;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";
/// The lines of a screen that are no row of a table.
const FRAME_LINES: u16 = 9;
const LEAST_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Top {
    /// A process id, a capture or a folder [default: the output folder]
    #[arg(value_name = "TARGET")]
    target: Option<PathBuf>,
    /// The time between screens, as in 500ms or 2s
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Stop after this many screens [default: when the program ends]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    settings: AnalysisSettings,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = Some(hsatrace_config::parse_time(text)?).filter(|&it| it >= LEAST_INTERVAL);
    interval.ok_or_else(|| format!("the least is {LEAST_INTERVAL:?}"))
}

impl Top {
    pub fn run(self) -> Result<ExitCode> {
        let settings = self.settings.load()?;
        let target = self.target.unwrap_or_else(|| captures::folder_of_runs(&settings));
        let mut monitor = Monitor::new(&settings, self.interval);
        let mut running = target::running(&target)?;
        for screen in 0..self.count.unwrap_or(u64::MAX) {
            if screen > 0 {
                std::thread::sleep(self.interval);
                // Ranks come and go.
                match target::running(&target) {
                    Ok(now) => running = now,
                    Err(_) => {
                        running.retain(|(path, _)| hsatrace_capture::control::is_listening(path))
                    }
                }
            }
            if running.is_empty() {
                say("the program has ended; hsatrace report reads its trace");
                break;
            }
            let size = io::stdout().is_terminal().then(terminal_size::terminal_size).flatten();
            let rows =
                size.map_or(20, |(_, height)| height.0.saturating_sub(FRAME_LINES) / 2).max(1);
            let paths = Vec::from_iter(running.iter().map(|(path, _)| path.clone()));
            let text = monitor.refresh(&paths, rows.into(), analysing::width());
            let lead = if size.is_some() {
                CLEAR_SCREEN
            } else if screen > 0 {
                "\n"
            } else {
                ""
            };
            if write!(io::stdout(), "{lead}{text}").is_err() {
                break;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
