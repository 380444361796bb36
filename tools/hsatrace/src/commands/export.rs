//! `hsatrace export`.

use crate::exporting::Exporting;
use crate::report::Report;
use crate::selecting::SelectionFlags;
use crate::{captures, show, signals};
use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use hsatrace_config::{Flags, Settings};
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
    settings: ExportFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let settings = Settings::load(&self.settings.0)?;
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
struct ExportFlags(Flags);

impl Args for ExportFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let format = "What to write: csv, chrome, perfetto, rocpd, rpd, parquet, json, or none for \
                      the summary alone [default: csv chrome]";
        let names =
            "How to spell kernel names: full, short or mangled [default: as the run had it]";
        let reworded = [("format", format), ("kernel_names", names)];
        let others = "kernel_rename agent_index group_by_queue split stats summaries summary_units \
                      summary_output_file truncate-kernels mangled-kernels summary \
                      summary-per-domain summary-groups";
        let reworded = reworded.map(|(key, help)| Flags::arg(key).help(help).long_help(None));
        command.args(reworded).args(others.split_whitespace().map(Flags::arg))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ExportFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Flags::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}
