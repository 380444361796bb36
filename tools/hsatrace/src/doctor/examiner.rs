//! Runs a probe in a child process, within a time limit.

use super::probe::Probe;
use crate::launch;
use anyhow::{Result, bail};
use hsatrace_capture::Capture;
use hsatrace_config::job::LAUNCHER_VARIABLE;
use hsatrace_config::{CAPTURE_SUFFIX, Settings};
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};
use tempfile::TempDir;

const MOST_MESSAGES: usize = 4;
/// A child must be gone before its buffers can be removed, but one stuck in the driver never goes.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

pub struct Examiner {
    pub runtime: Option<PathBuf>,
    pub limit: Duration,
}

pub struct Traced<T> {
    pub answer: T,
    /// The child's last lines on stderr.
    pub messages: String,
    pub capture: Option<Capture>,
}

impl Examiner {
    pub fn untraced<T: DeserializeOwned>(&self, probe: Probe) -> Result<T> {
        let folder = TempDir::with_prefix("hsatrace-doctor-")?;
        Ok(self.ask(self.command(probe)?.env_remove("HSA_TOOLS_LIB"), folder.path())?.0)
    }

    /// With the default settings, but for `queues`.
    pub fn traced<T: DeserializeOwned>(&self, probe: Probe, queues: &str) -> Result<Traced<T>> {
        let folder = TempDir::with_prefix("hsatrace-doctor-")?;
        let mut command = self.command(probe)?;
        launch::add_tracer(&mut command)?
            .envs(Settings::default().to_env())
            .env("HSATRACE_OUTPUT", folder.path())
            .env("HSATRACE_NAME", "test")
            .env("HSATRACE_QUEUES", queues)
            .env("HSATRACE_DISK_RESERVE", "0")
            .env(LAUNCHER_VARIABLE, "doctor");
        let asked = self.ask(&mut command, folder.path());
        let path = folder.path().join(format!("test{CAPTURE_SUFFIX}"));
        // A child that died has left buffers, which this removes.
        let _ = hsatrace_capture::seal(&path);
        let (answer, messages) = asked?;
        let capture = path.exists().then(|| Capture::open(&path)).transpose()?;
        Ok(Traced { answer, messages, capture })
    }

    fn command(&self, probe: Probe) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["doctor", "--probe", &serde_json::to_string(&probe)?]);
        if let Some(runtime) = &self.runtime {
            command.arg("--runtime").arg(runtime);
        }
        Ok(command)
    }

    fn ask<T: DeserializeOwned>(
        &self,
        command: &mut Command,
        folder: &Path,
    ) -> Result<(T, String)> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.join(name));
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let mut child = command.spawn()?;
        let Some(status) = wait(&mut child, self.limit)? else {
            child.kill()?;
            wait(&mut child, TIME_TO_DIE)?;
            bail!("it did not finish within {}", humantime::format_duration(self.limit));
        };
        let (stdout, stderr) = (text(&stdout)?, text(&stderr)?);
        let lines = Vec::from_iter(stderr.lines().map(|it| it.trim_start_matches("hsatrace: ")));
        let messages = lines[lines.len().saturating_sub(MOST_MESSAGES)..].join(" ");
        // Other tools may print there too.
        match stdout.lines().find_map(|line| serde_json::from_str(line).ok()) {
            Some(answer) if status.success() => Ok((answer, messages)),
            _ if status.code() == Some(1) && !messages.is_empty() => bail!(messages),
            _ => bail!("it ended with {status}. {messages}"),
        }
    }
}

fn wait(child: &mut Child, limit: Duration) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    while child.try_wait()?.is_none() && started.elapsed() < limit {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(child.try_wait()?)
}

fn text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into())
}
