//! `hsatrace man`.

use crate::Arguments;
use anyhow::{Context, Result};
use clap::CommandFactory;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

#[derive(clap::Args)]
pub struct Man {
    /// Write that page, and one for each command, into this folder
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Result<ExitCode> {
        let command = Arguments::command().disable_help_subcommand(true);
        match self.folder {
            Some(folder) => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder))
                .with_context(|| folder.display().to_string())?,
            None => clap_mangen::Man::new(command).render(&mut io::stdout())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
