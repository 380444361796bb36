//! What a process leaves when it cannot export for itself.

use std::path::Path;

use crate::{Run, hsatrace};

/// Writes the CSV files of the latest run in a folder, or of one capture. Returns the export's own run.
#[track_caller]
pub fn export_csv(path: &Path) -> Run {
    hsatrace(&[&"export", &path, &"-f", &"csv"]).assert_success()
}

impl Run {
    /// The number before `word` in the closing counts, as in `"kernels"` or `"unseen"`.
    #[track_caller]
    pub fn count(&self, word: &str) -> u64 {
        let line = self.stderr.lines().rfind(|line| line.contains(" unseen, ")).expect("counts");
        let (before, _) = line.split_once(&format!(" {word}")).expect("that count");
        before.rsplit(' ').next().unwrap().parse().unwrap()
    }
}
