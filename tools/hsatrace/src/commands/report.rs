//! `hsatrace report`.

use crate::analysing::{self, Analysing, Selection};
use anyhow::Result;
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
    /// The most rows of each table on the terminal
    #[arg(long, value_name = "N", default_value_t = 10)]
    rows: usize,
    #[command(flatten)]
    analysing: Analysing,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        let selection = Selection::of(&self.paths, &self.analysing.settings.load()?)?;
        let report = self.analysing.report(selection, false)?;
        if self.json {
            analysing::print_json(&report)?;
        } else {
            let text = view::text::render(&report, self.rows, analysing::width());
            analysing::print(|out| out.write_all(text.as_bytes()))?;
        }
        Ok(analysing::end_with(&report.errors))
    }
}
