//! `hsatrace sim`.

use crate::launch::{self, Program};
use anyhow::Result;
use hsatrace_sim_options::SimOptions;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Sim {
    #[command(flatten)]
    options: SimOptions,
    #[command(flatten)]
    program: Program,
}

impl Sim {
    /// Becomes the program, so it returns only if that fails.
    pub fn run(self) -> Result<ExitCode> {
        let mut command = self.program.command();
        launch::add_simulator(&mut command)?.envs(self.options.to_env());
        Ok(self.program.not_started(&command.exec()))
    }
}
