//! Lets the launchers of one job, one for each rank, show one summary between them.
//!
//! They meet in a hidden folder. Each has a file there while its program runs, and then leaves its
//! report. The last to end shows them all, so that none waits for another's program.

use super::Launcher;
use crate::report::Report;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

const RUNNING: &str = "running";
const ENDED: &str = "ended";
/// The longest wait for other ranks. Those that have not started yet may never show, if they have
/// no launcher or the folder is local to each host.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Roster {
    folder: PathBuf,
    /// Named for the rank, so that one that is restarted replaces its own.
    running: PathBuf,
    ended: PathBuf,
    ranks: Option<u32>,
}

impl Roster {
    /// `None` if this launcher is alone, or cannot reach the others.
    pub fn join(launcher: &Launcher) -> Option<Self> {
        let job = &launcher.job;
        // A batch script has a rank and a size too, but no run that it shares with others,
        // so there each call gives a new id.
        let is_shared = hsatrace_config::job::new_run_id() == job.run;
        let rank = job.rank.filter(|_| is_shared && job.size != Some(1))?;
        let folder = launcher.folder.join(format!(".hsatrace-{}", job.run));
        let running = folder.join(format!("{rank}.{RUNNING}"));
        let ended = folder.join(format!("{}.{ENDED}", launcher.own_id()));
        fs::create_dir_all(&folder).and_then(|()| fs::write(&running, "")).ok()?;
        Some(Self { folder, running, ended, ranks: job.size })
    }

    pub fn withdraw(self) {
        let _ = fs::remove_file(&self.running).and_then(|()| fs::remove_dir(&self.folder));
    }

    /// The report of the whole job if this is its last launcher.
    ///
    /// If the job `is_ending`, this waits a little for the others: Open MPI kills the remaining
    /// ranks as soon as one has obeyed its SIGTERM.
    pub fn hand_in(self, own: Report, is_ending: bool) -> Option<Report> {
        let stored = serde_json::to_vec(&own).map_err(io::Error::from).and_then(|text| {
            fs::write(&self.running, text)?;
            fs::rename(&self.running, &self.ended)
        });
        if stored.is_err() {
            self.withdraw();
            return Some(own);
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            // If the folder is gone, another launcher has taken it.
            let files = list(&self.folder).ok()?;
            let is_late = Instant::now() >= deadline;
            if files.iter().any(|file| has_state(file, RUNNING)) {
                if is_late || !is_ending {
                    return None;
                }
            } else if is_late || self.ranks.is_some_and(|ranks| files.len() >= ranks as usize) {
                return self.take_all();
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Of several that try at once, only one can move the folder.
    fn take_all(&self) -> Option<Report> {
        let taken = self.folder.with_added_extension(self.ended.file_name()?);
        fs::rename(&self.folder, &taken).ok()?;
        let (mut all, mut count) = (Report::default(), 0);
        for file in list(&taken).unwrap_or_default() {
            if let Ok(Ok(report)) = fs::read(file).map(|text| serde_json::from_slice(&text)) {
                all.merge(report);
                count += 1;
            }
        }
        let _ = fs::remove_dir_all(taken);
        if let Some(ranks) = self.ranks.filter(|&ranks| count < ranks) {
            all.remark(format!("this summary covers {count} of the job's {ranks} ranks"));
        }
        Some(all)
    }
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn has_state(file: &Path, state: &str) -> bool {
    file.extension().is_some_and(|extension| extension == state)
}
