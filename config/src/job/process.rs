//! This process and its ancestors, as `/proc` shows them.

use std::fs;
use std::hash::Hash;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

pub(super) struct Process {
    pub name: String,
    pub group: u32,
    pid: u32,
    parent: u32,
    start_ticks: u64,
}

impl Process {
    /// This process, its parent and so on.
    pub fn lineage() -> impl Iterator<Item = Self> {
        // Not by pid: `/proc` may belong to an outer pid namespace.
        let mut next = "self".to_owned();
        std::iter::from_fn(move || {
            Self::read(&next).inspect(|process| next = process.parent.to_string())
        })
    }

    fn read(entry: &str) -> Option<Self> {
        let stat = fs::read(format!("/proc/{entry}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (pid, rest) = stat.split_once(" (")?;
        let (name, fields) = rest.rsplit_once(')')?;
        // proc_pid_stat(5) numbers the fields from 1; the name is the second.
        let field = |number: usize| fields.split_whitespace().nth(number - 3);
        Some(Self {
            name: name.to_owned(),
            group: field(5)?.parse().ok()?,
            pid: pid.parse().ok()?,
            parent: field(4)?.parse().ok()?,
            start_ticks: field(22)?.parse().ok()?,
        })
    }

    /// Differs between any two processes, also of containers whose host names and pids are equal.
    pub fn identity(&self) -> impl Hash + use<> {
        let namespace = fs::read_link("/proc/self/ns/pid").ok();
        (super::host_name(), namespace, self.pid, self.start_ticks)
    }

    /// When it started, up to a second early, so that every process that asks gets one answer.
    pub fn started(&self) -> SystemTime {
        const TICK_MILLIS: u64 = 10;
        let boot = clock_gettime(ClockId::Realtime) - clock_gettime(ClockId::Boottime);
        SystemTime::UNIX_EPOCH
            + Duration::from_secs(boot.tv_sec.try_into().unwrap_or(0))
            + Duration::from_millis(self.start_ticks * TICK_MILLIS)
    }

    pub fn executable(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }

    /// Whether `entry`, as `NAME=value`, was in its environment when it started.
    pub fn started_with(&self, entry: &str) -> bool {
        fs::read(format!("/proc/{}/environ", self.pid))
            .is_ok_and(|all| all.split(|&byte| byte == 0).any(|other| other == entry.as_bytes()))
    }
}
