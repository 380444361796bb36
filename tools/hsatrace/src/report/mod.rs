//! The summary that ends `run` and `export`.

mod reasons;
mod table;

pub use reasons::{why_no_capture, why_no_records};

use crate::line;
use hsatrace_analysis::{KernelTimes, KernelTotals};
use hsatrace_capture::catalog::Catalog;
use hsatrace_capture::event::Counts;
use hsatrace_config::{KernelNames, Settings};
use hsatrace_output::{names, summary};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A large job can have a remark for each of its processes.
const MOST_REMARKS: usize = 8;

/// Launchers pass it to each other as JSON, so paths are held as text.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    processes: u64,
    counts: Counts,
    kernels: KernelTotals,
    pub remarks: Vec<String>,
    pub errors: Vec<String>,
    /// Those that hold the files.
    pub folders: BTreeSet<String>,
    pub timelines: BTreeSet<String>,
    /// Captures that are left for the user to export.
    pub unexported: Vec<String>,
    /// Those that were asked for.
    pub formats: Vec<String>,
    /// A launcher under this one has shown its own summary.
    pub has_inner_launcher: bool,
    /// Where `hsatrace report` finds this run.
    #[serde(skip)]
    pub run_folder: Option<PathBuf>,
}

impl Report {
    pub fn add_process(
        &mut self,
        catalog: &Catalog,
        counts: &Counts,
        times: &KernelTimes,
        style: KernelNames,
    ) {
        self.processes += 1;
        self.counts.merge(counts);
        self.kernels.add_capture(catalog, times, |symbol| names::display(symbol, style));
    }

    pub fn remark(&mut self, remark: String) {
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    /// For a whole job, since some of its processes may well have none.
    pub fn explain_missing_kernels(&mut self, settings: &Settings) {
        self.remarks.extend(reasons::why_no_kernels(settings, &self.counts));
    }

    pub fn merge(&mut self, other: Self) {
        self.processes += other.processes;
        self.counts.merge(&other.counts);
        self.kernels.merge(&other.kernels);
        other.remarks.into_iter().for_each(|remark| self.remark(remark));
        self.errors.extend(other.errors);
        self.errors.sort();
        self.errors.dedup();
        self.folders.extend(other.folders);
        self.timelines.extend(other.timelines);
        self.unexported.extend(other.unexported);
        self.formats = std::mem::take(&mut self.formats).max(other.formats);
        self.has_inner_launcher |= other.has_inner_launcher;
    }

    /// Whether there was no capture at all.
    pub fn is_empty(&self) -> bool {
        self.processes == 0 && self.errors.is_empty() && !self.has_inner_launcher
    }

    pub fn render(&self) -> String {
        let mut lines = Vec::new();
        let counts = summary::counts_line(&self.counts);
        match self.processes {
            0 => {}
            1 => lines.push(counts),
            processes => lines.push(format!("{processes} processes: {counts}")),
        }
        lines.extend(self.remarks.iter().take(MOST_REMARKS).cloned());
        if let Some(more @ 1..) = self.remarks.len().checked_sub(MOST_REMARKS) {
            lines.push(format!("and {more} more remarks"));
        }
        if !self.folders.is_empty() {
            lines.push(format!("files: {}", shown(&common_path(&self.folders)).display()));
        }
        if let Some(first) = self.timelines.first() {
            let first = shown(first.as_ref()).display();
            lines.push(match self.timelines.len() - 1 {
                0 => format!("timeline: {first} (open it in ui.perfetto.dev)"),
                more => {
                    format!("timelines: {first} and {more} more (open them in ui.perfetto.dev)")
                }
            });
        }
        if let Some(folder) = self.run_folder.as_deref().filter(|_| self.counts.kernels > 0) {
            let folder = summary::quoted(&shown(folder).to_string_lossy());
            lines.push(format!("where the time went: hsatrace report {folder}"));
        }
        lines.extend(self.errors.iter().cloned());
        if !self.unexported.is_empty() {
            let command =
                summary::export_command_for(shown(&common_path(&self.unexported)), &self.formats);
            lines.push(format!("to export, run: {command}"));
        }
        table::top_kernels(&self.kernels) + &String::from_iter(lines.iter().map(line))
    }
}

pub fn common_path(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> PathBuf {
    let common = paths.into_iter().map(Into::into).reduce(|a: PathBuf, b| {
        a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
    });
    common.unwrap_or_default()
}

/// Relative to the current folder, if it lies below it.
fn shown(path: &Path) -> &Path {
    let below = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    below.filter(|below| *below != Path::new("")).unwrap_or(path)
}
