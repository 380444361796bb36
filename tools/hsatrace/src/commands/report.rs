//! `hsatrace report`.

use crate::analysing::{self, Analysing, Selection};
use crate::say;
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
    #[command(flatten)]
    analysing: Analysing,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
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
        let report = self.analysing.report(selection, self.html.is_some())?;
        if let Some(path) = &self.html {
            let cannot_write = || format!("cannot write {}", path.display());
            std::fs::write(path, view::html::render(&report)).with_context(cannot_write)?;
            say(format_args!("page: {}", path.display()));
        }
        if self.json {
            analysing::print_json(&report)?;
        } else {
            let text = view::text::render(&report, self.rows, analysing::width());
            analysing::print(|out| out.write_all(text.as_bytes()))?;
        }
        Ok(analysing::end_with(&report.errors))
    }
}
