//! What each path key stands for.

use std::ffi::CStr;
use std::os::unix::process::parent_id;

use super::Job;

pub(crate) struct Key {
    pub name: &'static str,
    pub short: Option<char>,
    pub meaning: &'static str,
    /// Whether a launcher and every process under it get the same value.
    pub shared: bool,
    pub value: fn(&Job) -> String,
}

const fn key(name: &'static str, meaning: &'static str, value: fn(&Job) -> String) -> Key {
    Key { name, short: None, meaning, shared: false, value }
}

impl Key {
    const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    const fn shared(self) -> Self {
        Self { shared: true, ..self }
    }
}

pub(crate) static KEYS: &[Key] = &[
    key("run", "The run's id, shared by a job's processes", |job| job.run.clone()).shared(),
    key("hostname", "The host's name", |job| file_name(&job.host)).short('h'),
    key("pid", "The process id", |job| job.pid.to_string()).short('p'),
    key("ppid", "The parent's process id", |_| parent_id().to_string()),
    // SAFETY: the call takes no pointer.
    key("pgid", "The process group id", |_| unsafe { libc::getpgrp() }.to_string()),
    // SAFETY: the call takes no pointer.
    key("psid", "The session id", |_| unsafe { libc::getsid(0) }.to_string()),
    key("psize", "How many children the parent has", |_| sibling_count().to_string()),
    key("job", "`SLURM_JOB_ID`, or 0", |job| {
        file_name(job.variables.text("SLURM_JOB_ID").unwrap_or("0"))
    })
    .short('j')
    .shared(),
    key("rank", "The rank, or 0", |job| job.rank.unwrap_or(0).to_string()).short('r'),
    key("size", "The number of ranks, or 1", |job| job.size.unwrap_or(1).to_string()).short('s'),
    key("nid", "The rank, or else the process id", |job| job.rank.unwrap_or(job.pid).to_string()),
    key("cwd", "The starting folder", |job| job.variables.current_dir().display().to_string()),
    key("launch_date", "The local date, as `2027-01-31`", |job| local_time(job, c"%F")),
    key("launch_time", "The local time, as `2027-01-31_14.05`", |job| local_time(job, c"%F_%H.%M")),
    key("tag", "The program's file name", |_| tag()),
    key("argv", "The whole command line", |_| file_name(&arguments().join("_"))),
    key("args", "The program's arguments", |_| joined_arguments()),
    key("argt", "`%tag%` followed by `%args%`", |_| file_name(&(tag() + &joined_arguments()))),
];

/// `text` as part of one file name: it adds no folder, hides no file and leaves room for a suffix.
pub(crate) fn file_name(text: &str) -> String {
    const LONGEST: usize = 120;
    let name = text.replace(|c: char| c == '/' || c.is_whitespace() || c.is_control(), "_");
    let name = name.trim_start_matches(['.', '_']);
    name[..name.floor_char_boundary(LONGEST)].to_owned()
}

/// From `/proc`, because a library gets no `argv` under every C library.
fn command_line() -> Vec<String> {
    let bytes = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

pub(crate) fn arguments() -> Vec<String> {
    command_line().iter().map(|argument| file_name(argument)).collect()
}

fn joined_arguments() -> String {
    file_name(&arguments().get(1..).unwrap_or_default().join("_"))
}

fn tag() -> String {
    file_name(command_line().first().and_then(|path| path.rsplit('/').next()).unwrap_or_default())
}

fn sibling_count() -> usize {
    let parent = parent_id();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    children.map_or(0, |pids| pids.split_whitespace().count())
}

fn local_time(job: &Job, format: &CStr) -> String {
    let seconds = job.started.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs();
    let mut text = [0_u8; 64];
    // SAFETY: all zeros is a valid `tm`, every pointer is to a live value, and `strftime` is given
    // the buffer's true length.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&(seconds as _), &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &parts)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}
