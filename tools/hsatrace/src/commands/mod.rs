//! The subcommands, one file each.

mod completions;
mod ctl;
mod diff;
mod doctor;
mod env;
mod export;
mod inspect;
mod man;
mod query;
mod report;
mod run;
mod sim;
mod snapshot;
mod step;
mod top;
mod view;

use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Trace a program, export its trace and show the top kernels
    Run(run::Run),
    /// Write CSV files, timelines, databases or Parquet from captures
    Export(export::Export),
    /// Show where the time went, and what to do first
    Report(report::Report),
    /// Show what got slower or faster between two runs
    Diff(diff::Diff),
    /// Run SQL over the kernels, copies, calls and markers of a run
    Query(query::Query),
    /// Watch what a running program does on its GPUs
    Top(top::Top),
    /// Open a trace in Perfetto's page, serving it from this machine
    View(view::View),
    /// Pause or resume the recording of a running program, dump it, or show its state
    Ctl(ctl::Ctl),
    /// Show what a running program's queues and threads are doing and waiting for
    Snapshot(snapshot::Snapshot),
    /// Show the waves in a snapshot: where they are, their registers and their memory
    Inspect(inspect::Inspect),
    /// Step one wave of a running program, wait for one at a breakpoint, or change one
    Step(step::Step),
    /// Run a program on a simulated GPU
    Sim(sim::Sim),
    /// Check that tracing works here, with a self-test on each GPU
    Doctor(doctor::Doctor),
    /// Print the variables that trace a job script's programs: eval "$(hsatrace env)"
    Env(env::Env),
    /// Print the script that completes these commands in a shell
    Completions(completions::Completions),
    /// Print the man page
    Man(man::Man),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Query(command) => command.run(),
            Self::Top(command) => command.run(),
            Self::View(command) => command.run(),
            Self::Ctl(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Step(command) => command.run(),
            Self::Sim(command) => command.run(),
            Self::Doctor(command) => command.run(),
            Self::Env(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
        }
    }
}
