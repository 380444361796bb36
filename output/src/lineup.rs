//! Puts the processes of a job in order of rank, and on one clock.

use crate::select::{Filter, Selection};
use hsatrace_capture::Capture;
use hsatrace_capture::catalog::Process;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

/// Processes of one host whose boot times differ by more have different clocks, as after a reboot.
const SAME_BOOT_NS: u64 = 1_000_000_000;

/// Where a process stands among those that share a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seat {
    pub index: u32,
    /// Added to its times, this gives those of the clock that all share.
    pub shift_ns: u64,
    pub has_neighbours: bool,
}

pub struct Member {
    pub path: PathBuf,
    pub process: Process,
    pub seat: Seat,
}

pub struct Lineup {
    pub members: Vec<Member>,
    /// When the first process began, on the shared clock.
    pub start_ns: u64,
}

/// When `CLOCK_BOOTTIME` was zero for this process, in nanoseconds since the Unix epoch.
pub fn boot_unix_ns(process: &Process) -> i64 {
    process.start_unix_ns.wrapping_sub(process.start_ns) as i64
}

impl Lineup {
    /// The shared clock is `CLOCK_BOOTTIME` of the host that booted first. Processes of one host
    /// get one shift, so that their times stay exact among themselves.
    pub fn new(mut captures: Vec<(PathBuf, Process)>) -> Self {
        captures
            .sort_by_key(|(_, it)| (it.rank.is_none(), it.rank, it.host.clone(), it.start_unix_ns));
        let mut clocks = Vec::<(&str, i64)>::new();
        let boots = Vec::from_iter(captures.iter().map(|(_, process)| {
            let own = boot_unix_ns(process);
            let is_same = |&&(host, boot): &&(&str, i64)| {
                host == process.host && boot.abs_diff(own) < SAME_BOOT_NS
            };
            let known = clocks.iter().find(is_same).map(|&(_, boot)| boot);
            clocks.extend(known.is_none().then_some((&*process.host, own)));
            known.unwrap_or(own)
        }));
        let first_boot = boots.iter().copied().min().unwrap_or(0);
        let members = captures.into_iter().zip(boots).map(|((path, process), boot)| {
            let seat = Seat { shift_ns: boot.abs_diff(first_boot), ..Seat::default() };
            Member { path, process, seat }
        });
        let members = Vec::from_iter(members);
        let starts = members.iter().map(|it| it.process.start_ns.saturating_add(it.seat.shift_ns));
        let mut lineup = Self { start_ns: starts.min().unwrap_or(0), members };
        lineup.retain(|_| true);
        lineup
    }

    /// The clock and the start stay those of the whole job.
    pub fn retain(&mut self, mut is_kept: impl FnMut(&Process) -> bool) {
        self.members.retain(|member| is_kept(&member.process));
        let has_neighbours = self.members.len() > 1;
        for (index, member) in (0..).zip(&mut self.members) {
            member.seat = Seat { index, has_neighbours, ..member.seat };
        }
    }

    /// Opens a member's capture for the part of it that is selected.
    pub fn open(&self, member: &Member, selection: &Selection) -> io::Result<(Capture, Filter)> {
        let mut capture = Capture::open(&member.path).map_err(io::Error::other)?;
        let zero_ns = i128::from(self.start_ns) - i128::from(member.seat.shift_ns);
        let filter = selection.apply(&mut capture, zero_ns)?;
        Ok((capture, filter))
    }

    /// What every merged file and summary says of its times, if they are not all of one clock.
    pub fn alignment(&self) -> Option<String> {
        let clocks = self.members.iter().map(|it| (&it.process.host, it.seat.shift_ns));
        let hosts = BTreeSet::from_iter(clocks).len();
        (hosts > 1).then(|| {
            format!(
                "{hosts} hosts are aligned by wall clock, so times between them are only as exact \
                 as their clocks agree"
            )
        })
    }
}
