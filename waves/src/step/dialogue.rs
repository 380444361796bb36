//! What `hsatrace step` and a process tell each other, as lines of JSON in one file.
//!
//! The command says `Listening`, the process `Ready`, the command its `Plan`, and the rest is the
//! process's. The command keeps the file locked for as long as it wants the process to go on.

use crate::edit::Change;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

/// They pile up in memory if the disk stalls.
pub const MOST_STEPS: u32 = 100_000;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// Without it, the first that a breakpoint stops.
    pub wave: Option<u32>,
    /// The address of each, and the word that should be there.
    pub breakpoints: Vec<(u64, u32)>,
    /// How many arrivals that would stop a wave are let through first.
    pub skip: u64,
    pub wants_snapshot: bool,
    pub changes: Vec<Change>,
    pub count: u32,
    pub ends_wave: bool,
    /// For reaching a breakpoint, and for each step.
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The breakpoints are in place.
    Waiting,
    Stopped {
        wave: u32,
        pc: u64,
        architecture: String,
        passes: u64,
    },
    /// A change that the user asked for, in words.
    Changed(String),
    /// The instruction at `pc` has run, and left these values.
    Stepped {
        pc: u64,
        changes: Vec<String>,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    RunsOn,
    Ended,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Listening,
    /// The process's code objects are in [`Transcript::code`].
    Ready,
    Plan(Plan),
    Event(Event),
    /// Whether the snapshot is in [`Transcript::snapshot`].
    Saved(Result<(), String>),
    /// Nothing follows, and the program has been restored.
    Done(Result<Ending, String>),
}

pub struct Transcript {
    path: PathBuf,
    owner: u32,
    read: u64,
}

impl Transcript {
    pub fn new(path: PathBuf, owner: u32) -> Self {
        Self { path, owner, read: 0 }
    }

    pub fn code(&self) -> PathBuf {
        self.path.with_extension("code")
    }

    pub fn snapshot(&self) -> PathBuf {
        self.path.with_extension("core")
    }

    /// Anew for each use, since that is what makes NFS show another host's writes.
    pub fn open(&self) -> io::Result<File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).append(true).custom_flags(flags).open(&self.path)?;
        // Whoever can write to the folder could have put a file of their own in its place.
        if file.metadata()?.uid() != self.owner {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        // A copy is never descriptor 0, 1 or 2, to which a program writes even if they were closed.
        file.try_clone()
    }

    pub fn say(&self, message: &Message) -> io::Result<()> {
        self.open()?.write_all((serde_json::to_string(message)? + "\n").as_bytes())
    }

    /// What either side has said in `file` since the last call.
    pub fn hear(&mut self, mut file: &File) -> io::Result<Vec<Message>> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.read))?;
        file.read_to_end(&mut bytes)?;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
        let lines = lines.inspect(|line| self.read += line.len() as u64);
        Ok(lines.map(serde_json::from_slice).collect::<Result<_, _>>()?)
    }
}
