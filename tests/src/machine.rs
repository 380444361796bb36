//! A machine with a small disk and a `/dev/shm` of its own. It needs user namespaces, and no root.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::remains::buffer_files;
use crate::run::start_clean;
use crate::{Run, Running, Workload, build};

/// Its mounts last for as long as this does.
pub struct Machine(Running);

impl Machine {
    /// Sizes are as `mount` takes them, such as `16m`.
    pub fn new(disk: &str, shared_memory: &str) -> Self {
        let script = format!(
            "mkdir disk && mount -t tmpfs -o size={disk} disk disk && \
             mount -t tmpfs -o size={shared_memory} shm /dev/shm && echo ready && read line"
        );
        let words = ["--map-root-user", "--mount", "sh", "-c", &script];
        let mut holder = start_clean("unshare", |unshare| unshare.args(words));
        holder.wait_for("ready");
        Self(holder)
    }

    /// Where the disk is mounted, as the machine sees it.
    pub fn disk(&self) -> PathBuf {
        self.0.folder().join("disk")
    }

    /// The output folder of its workloads, as the machine sees it.
    pub fn output(&self) -> PathBuf {
        self.disk().join("out")
    }

    /// The path by which the test reaches one of the machine's.
    pub fn outside(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.0.pid(), path.display()).into()
    }

    /// Those in shared memory, by the paths that the test reaches.
    pub fn buffer_files(&self) -> Vec<PathBuf> {
        buffer_files(&self.outside("/dev/shm".as_ref())).collect()
    }

    fn entrance(&self) -> [String; 5] {
        let target = format!("--target={}", self.0.pid());
        ["nsenter", &target, "--user", "--mount", "--preserve-credentials"].map(String::from)
    }

    /// Has the workload run on the machine, after the words of `wrapper`, and write to its disk.
    pub fn host(&self, workload: Workload, wrapper: &[&str]) -> Workload {
        let entrance = self.entrance();
        let words = entrance.iter().map(String::as_str).chain(wrapper.iter().copied());
        workload.wrapped(&Vec::from_iter(words)).set("output", self.output())
    }

    /// Runs a command on the machine. Any exit status is accepted.
    pub fn run(&self, words: &[&dyn AsRef<OsStr>]) -> Run {
        let entrance = self.entrance();
        start_clean(&entrance[0], |command| command.args(&entrance[1..]).args(words)).finish()
    }

    /// Reads the captures at `path`, and gives their counts.
    pub fn summary(&self, path: &Path) -> Run {
        self.run(&[&build().cli, &"export", &path, &"-f", &"none"])
    }
}
