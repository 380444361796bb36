//! `hsatrace export`.

use crate::exporting::Exporting;
use crate::report::Report;
use crate::selecting::SelectionFlags;
use crate::some_flags::{Choice, SomeFlags, kernel_names, reworded};
use crate::{captures, show, signals};
use anyhow::Result;
use clap::{Arg, Args};
use hsatrace_config::Flags;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

#[derive(Args)]
pub struct Export {
    /// A capture, or a folder to take the latest run from [default: the output folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Folder for the files [default: beside each capture]
    #[arg(short = 'd', long = "output", visible_alias = "output-directory", value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Give each process timelines and databases of its own, in place of one for all
    #[arg(long)]
    separate: bool,
    #[command(flatten)]
    settings: SomeFlags<ForExport>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let settings = self.settings.load()?;
        let selection = self.selection.selection()?;
        let mut report = Report::default();
        let captures = captures::select(&self.paths, &settings, &mut report)?;
        let stop = signals::stop_on_interrupt(Duration::ZERO);
        let (folder, ranks) = (self.folder.as_deref(), self.selection.ranks.as_ref());
        let merges = !self.separate;
        Exporting { folder, merges, selection, ranks, ..Exporting::new(&settings, stop) }
            .export(&captures, &mut report);
        show(&report.render());
        Ok(if report.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The settings that still matter after a run.
struct ForExport;

impl Choice for ForExport {
    fn args() -> impl Iterator<Item = Arg> {
        let format = "What to write: csv, chrome, perfetto, rocpd, rpd, parquet, json, or none for \
                      the summary alone [default: csv chrome]";
        let others = "kernel_rename agent_index group_by_queue split stats summaries summary_units \
                      summary_output_file truncate-kernels mangled-kernels summary \
                      summary-per-domain summary-groups";
        let reworded = [reworded("format", format), kernel_names()];
        reworded.into_iter().chain(others.split_whitespace().map(Flags::arg))
    }
}
