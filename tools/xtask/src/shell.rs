//! Runs other programs. Errors name the command.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hsatrace_test_runtimes::workspace;

/// Naming it keeps a build's flags out of its build scripts.
pub const TARGET: &str = "x86_64-unknown-linux-gnu";

pub trait Run {
    fn run(&mut self) -> Result<()>;
    /// Runs it and returns its stdout.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start {:?}", self.get_program()))?;
        ensure!(output.status.success(), "{self:?} ended with {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}

/// A command from words without spaces, to run at the root of the checkout.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().expect("a program"));
    command.args(words).current_dir(workspace());
    command
}

pub fn on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Cargo's target folder, wherever the user has put it.
pub fn target_folder() -> Result<PathBuf> {
    let program = env::current_exe()?;
    Ok(program.ancestors().nth(2).context("xtask is not in Cargo's target folder")?.into())
}

pub fn files_ending(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension() == Some(extension.as_ref()));
    Ok(paths)
}
