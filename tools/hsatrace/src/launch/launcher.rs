//! Ties a launcher to the captures of the processes under it.

use super::loading;
use crate::captures::{Found, is_written_since};
use crate::report::Report;
use anyhow::Result;
use hsatrace_config::job::{LAUNCHER_VARIABLE, Lookout, RUN_VARIABLE, new_run_id};
use hsatrace_config::{Job, Settings};
use rustix::fs::Access;
use rustix::io::Errno;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, thread};

const KEY: &str = "launcher";
/// Workers often end just after their parent, as on Ctrl-C. Those that live on are not waited for.
const LAST_WORKER_GRACE: Duration = Duration::from_millis(200);

pub struct Launcher<'a> {
    settings: &'a Settings,
    pub job: Job,
    /// It holds the files of every process of the job.
    pub folder: PathBuf,
    /// That of a launcher under another one starts with the other's and a slash.
    id: String,
    /// Since the Unix epoch.
    started: Duration,
}

impl<'a> Launcher<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let (mut job, started) = (Job::from_env(), UNIX_EPOCH.elapsed().unwrap_or_default());
        job.run = new_run_id();
        let outer = env::var(LAUNCHER_VARIABLE).ok().filter(|id| !id.is_empty()).map(|id| id + "/");
        let id = format!("{}{}-{}", outer.unwrap_or_default(), job.label(), started.as_nanos());
        Self { settings, folder: settings.shared_folder(&job), job, id, started }
    }

    /// Fit for a file name.
    pub fn own_id(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }

    /// Where a process of this job would put its files, had it this process's name and id.
    fn typical_folder(&self) -> PathBuf {
        let mut prefix = self.settings.folder(&self.job).join(self.settings.prefix(&self.job));
        prefix.pop();
        prefix
    }

    /// Fails only if it is certain that no capture can be created. Creates nothing.
    pub fn check_folder(&self) -> Result<(), String> {
        if self.typical_folder() != self.folder {
            return Ok(());
        }
        let wanted = Access::WRITE_OK | Access::EXEC_OK;
        let mut answers =
            self.folder.ancestors().map(|path| rustix::fs::access(path.join("."), wanted));
        answers.find(|answer| *answer != Err(Errno::NOENT)).unwrap_or(Ok(())).map_err(|cause| {
            format!(
                "cannot write to {}: {cause}; choose another folder with -d",
                self.folder.display()
            )
        })
    }

    /// Call it before the program starts.
    pub fn post_lookout(&self) -> Option<Lookout> {
        Lookout::new(&self.id).ok()
    }

    pub fn prepare(&self, command: &mut Command) -> Result<()> {
        loading::add_tracer(command)?
            .envs(self.settings.to_env())
            .env(RUN_VARIABLE, &self.job.run)
            .env(LAUNCHER_VARIABLE, &self.id);
        Ok(())
    }

    /// The captures that are this launcher's to export, and the start of its report.
    pub fn collect(&self) -> (Vec<PathBuf>, Report) {
        // The folder may be a whole home or project, so look no deeper than captures can lie.
        let depth = self.typical_folder().iter().count().saturating_sub(self.folder.iter().count());
        let Found { readable, unreadable } = Found::under(&self.folder, depth + 1);
        let (mut captures, mut report) = (Vec::new(), Report::default());
        for (path, process) in readable {
            match process.settings.get(KEY).and_then(|id| id.strip_prefix(&self.id)) {
                Some("") => captures.push(path),
                Some(inner) if inner.starts_with('/') => report.has_inner_launcher = true,
                _ => {}
            }
        }
        // An empty one may be another launcher's that is being created.
        let is_ours = |path: &Path| {
            is_written_since(path, self.started) && path.metadata().is_ok_and(|it| it.len() > 0)
        };
        let errors = unreadable.iter().filter(|error| is_ours(&error.path));
        report.errors.extend(errors.map(ToString::to_string));

        let deadline = Instant::now() + LAST_WORKER_GRACE;
        for path in &captures {
            while hsatrace_capture::is_live(path) && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(5));
            }
        }
        (captures, report)
    }
}
