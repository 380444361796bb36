//! What the commands that analyse captures share.

use crate::some_flags::{Choice, SomeFlags, kernel_names, reworded};
use crate::{captures, report, say};
use anyhow::{Result, bail};
use clap::{Arg, Args, ValueEnum};
use hsatrace_analysis::{Options, Report, analyse, view};
use hsatrace_config::Settings;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// The settings that shape an analysis. Those not given are as the run had them.
pub type AnalysisSettings = SomeFlags<ForAnalysis>;

pub struct ForAnalysis;

impl Choice for ForAnalysis {
    fn args() -> impl Iterator<Item = Arg> {
        let help = "Globs for the kernels that count as communication [default: as the run had it]";
        [kernel_names(), reworded("communication_kernels", help)].into_iter()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Split {
    Shape,
    CodeObject,
}

#[derive(Args)]
pub struct Analysing {
    /// Give a kernel a row for each launch shape or code object
    #[arg(long, value_name = "BY", value_delimiter = ',')]
    split: Vec<Split>,
    /// The ranges that are steps, as a glob [default: a repeated range, or graph replays]
    #[arg(long, value_name = "RANGE")]
    step: Option<String>,
    /// Leave out everything up to the end of this many steps
    #[arg(long, value_name = "STEPS", default_value_t = 0)]
    warmup: usize,
    #[command(flatten)]
    pub settings: AnalysisSettings,
}

impl Analysing {
    pub fn report(&self, selection: Selection, wants_timeline: bool) -> Result<Report> {
        let options = Options {
            by_shape: self.split.contains(&Split::Shape),
            by_code_object: self.split.contains(&Split::CodeObject),
            step: self.step.clone(),
            warmup: self.warmup,
            wants_timeline,
        };
        let mut report = analyse(&selection.captures, &self.settings.load()?, &options)?;
        report.errors.extend(selection.errors);
        if report.processes.is_empty() {
            bail!(report.errors.join("; "));
        }
        Ok(report)
    }
}

pub struct Selection {
    pub captures: Vec<PathBuf>,
    /// Files that may belong to the run and cannot be read.
    pub errors: Vec<String>,
}

impl Selection {
    pub fn of(paths: &[PathBuf], settings: &Settings) -> Result<Self> {
        let mut found = report::Report::default();
        let captures = captures::select(paths, settings, &mut found)?;
        found.remarks.iter().for_each(say);
        Ok(Self { captures, errors: found.errors })
    }
}

/// Lines are cut to the terminal, and to a fixed width in a file or a pipe.
pub fn width() -> usize {
    let size = io::stdout().is_terminal().then(terminal_size::terminal_size).flatten();
    size.map_or(view::text::WIDTH, |(width, _)| width.0.into())
}

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_text(text: &str) -> Result<()> {
    print(|out| out.write_all(text.as_bytes()))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// What could be read has been shown, so these come last.
pub fn end_with(errors: &[String]) -> ExitCode {
    errors.iter().for_each(say);
    if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
