//! `hsatrace env`.

use crate::{launch, say};
use anyhow::Result;
use hsatrace_config::{Flags, Settings};
use std::env;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub struct Env {
    #[command(flatten)]
    settings: Flags,
}

impl Env {
    pub fn run(self) -> Result<ExitCode> {
        let mut program = Command::new("");
        launch::add_tracer(&mut program)?.envs(Settings::load(&self.settings)?.to_env());
        self.settings.notes().for_each(say);
        let mut script = Vec::new();
        for (name, value) in program.get_envs() {
            let value = value.unwrap_or_default();
            // An empty value only serves to hide an inherited one.
            if !value.is_empty() || env::var_os(name).is_some() {
                let value = shlex::bytes::try_quote(value.as_bytes())?;
                script.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
            }
        }
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
