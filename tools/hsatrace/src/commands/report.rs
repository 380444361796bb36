//! `hsatrace report`.

use crate::analysing::{self, Analysing, Selection};
use crate::{say, wave_code};
use anyhow::{Context, Result, ensure};
use hsatrace_analysis::view;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Report {
    /// A capture, or a folder to take the latest run from [default: the output folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report as one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The most rows of each table on the terminal
    #[arg(long, value_name = "N", default_value_t = 10)]
    rows: usize,
    /// Print only the waves of a capture's fault, for `run`
    #[arg(long, hide = true)]
    wave_code: bool,
    #[command(flatten)]
    analysing: Analysing,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        if self.wave_code {
            let text =
                String::from_iter(self.paths.iter().filter_map(|it| wave_code::of_fault(it)));
            return analysing::print_text(&text).map(|()| ExitCode::SUCCESS);
        }
        // As when `--html` is taken for a switch, and PATH follows it.
        if let Some(path) = &self.html {
            let is_capture = path.extension().is_some_and(|ending| ending == "htr");
            ensure!(
                !is_capture && !path.is_dir(),
                "--html takes the file to write, not {}",
                path.display()
            );
        }
        let selection = Selection::of(&self.paths, &self.analysing.settings.load()?)?;
        let mut report = self.analysing.report(selection, self.html.is_some())?;
        let shown = report.faults.iter_mut().take(view::text::INCIDENTS_SHOWN);
        shown.filter_map(|fault| fault.waves.as_mut()).for_each(wave_code::add_to);
        if let Some(path) = &self.html {
            let cannot_write = || format!("cannot write {}", path.display());
            std::fs::write(path, view::html::render(&report)).with_context(cannot_write)?;
            say(format_args!("page: {}", path.display()));
        }
        if self.json {
            analysing::print_json(&report)?;
        } else {
            let text = view::text::render(&report, self.rows, analysing::width());
            analysing::print_text(&text)?;
        }
        Ok(analysing::end_with(&report.errors))
    }
}
