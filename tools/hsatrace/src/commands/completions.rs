//! `hsatrace completions`.

use crate::Arguments;
use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // The generator panics when a write fails.
        let mut script = Vec::new();
        let mut command = visible_part(&Arguments::command()).version(env!("CARGO_PKG_VERSION"));
        clap_complete::generate(self.shell, &mut command, "hsatrace", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The generator would offer hidden flags too, such as those of rocprofv3 that are refused.
fn visible_part(command: &Command) -> Command {
    Command::new(command.get_name().to_owned())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set()))
        .subcommands(command.get_subcommands().filter(|it| !it.is_hide_set()).map(visible_part))
}
