//! Commands for a running process, through a file beside its capture.
//!
//! A file reaches every host of a shared file system, and needs no port and no signal handler. Its
//! first line is a request, the reply to one, or a sign that it is free. Both sides open it anew for
//! each look, since that is what makes NFS show another host's writes.

use crate::buffers::storage;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const LONGEST_MESSAGE: u64 = 16 << 10;
/// More than the senders that race at one time.
const REPLIES_KEPT: usize = 64;
/// A sender looks for its reply at least this often.
pub const SLOWEST_POLL: Duration = Duration::from_millis(50);
/// A reply that lies unread for this long has lost its sender.
const ABANDONED_AFTER: Duration = SLOWEST_POLL.saturating_mul(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause,
    Resume,
    Dump,
    Status,
    Snapshot,
    /// A breakpoint can be in any code object, and not just in those that waves are in.
    Step {
        wants_all_code: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub is_paused: bool,
    /// The name of the file that a dump made, beside the capture.
    pub dump: Option<String>,
    /// The name of the file beside the capture that a snapshot is about to fill.
    pub snapshot: Option<String>,
    /// The name of the file beside the capture in which `Step` goes on.
    pub transcript: Option<String>,
    /// For `Status`.
    pub progress: Option<Progress>,
    pub error: Option<String>,
}

/// Since the start of the run, whatever the flight recorder has dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Kernels and copies that were submitted.
    pub work: u64,
    pub calls: u64,
    pub filtered: u64,
    pub unseen: u64,
    pub lost: u64,
}

/// The number ties a reply to its request.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Request(u64, Command),
    Reply(u64, Reply),
    /// The last sender has read its reply, or has given up.
    Free,
}

pub fn path_of(capture: &Path) -> PathBuf {
    capture.with_added_extension("control")
}

/// False once the process has ended. That it was killed shows only on its own machine.
pub fn is_listening(capture: &Path) -> bool {
    path_of(capture).exists() && !crate::read::has_died(capture)
}

pub(crate) fn remove(capture: &Path) {
    let _ = std::fs::remove_file(path_of(capture));
}

fn open(path: &Path, write: bool) -> io::Result<File> {
    storage::open(path, OpenOptions::new().write(write))
}

/// `None` if there is no whole message yet.
fn read(file: &File) -> Option<Message> {
    let mut line = String::new();
    BufReader::new(file.take(LONGEST_MESSAGE)).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn write(path: &Path, message: &Message) -> io::Result<()> {
    open(path, true)?.write_all_at((serde_json::to_string(message)? + "\n").as_bytes(), 0)
}

/// The process's side. The file goes when this is dropped.
pub struct Listener {
    path: PathBuf,
    /// As the file system shows it, which on NFS may not be our own id.
    owner: u32,
    /// A reply can be overwritten unread, and the request that comes again must not act twice.
    replies: VecDeque<(u64, Reply)>,
}

impl Listener {
    pub fn create(capture: &Path) -> io::Result<Self> {
        let path = path_of(capture);
        let file = storage::open(&path, OpenOptions::new().write(true).create_new(true))?;
        Ok(Self { owner: file.metadata()?.uid(), path, replies: VecDeque::new() })
    }

    /// Answers a request if one is waiting, and returns whether one was.
    pub fn serve(&mut self, carry_out: impl FnOnce(Command) -> Reply) -> bool {
        // Whoever can write to the folder could have put a file of their own in its place.
        let is_ours = |file: &File| file.metadata().is_ok_and(|found| found.uid() == self.owner);
        let file = open(&self.path, false).ok().filter(is_ours);
        let Some(Message::Request(number, command)) = file.as_ref().and_then(read) else {
            return false;
        };
        let given = self.replies.iter().position(|(given, _)| *given == number);
        let given = given.and_then(|place| self.replies.remove(place));
        let reply = given.map_or_else(|| carry_out(command), |(_, reply)| reply);
        // It is harmless to repeat, and a loop of them would push out the others.
        if command != Command::Status {
            self.replies.truncate(REPLIES_KEPT - 1);
            self.replies.push_front((number, reply.clone()));
        }
        let _ = write(&self.path, &Message::Reply(number, reply));
        true
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// The sender's side. Several senders may race: each repeats its request until it is answered.
pub struct Request {
    path: PathBuf,
    number: u64,
    command: Command,
    /// Another sender's reply, and when it was first seen.
    in_the_way: Option<(u64, Instant)>,
}

impl Request {
    pub fn send(capture: &Path, command: Command) -> io::Result<Self> {
        let (path, number) = (path_of(capture), crate::write::new_token()? as u64);
        write(&path, &Message::Request(number, command))?;
        Ok(Self { path, number, command, in_the_way: None })
    }

    /// Fails with `NotFound` once the process has ended.
    pub fn reply(&mut self) -> io::Result<Option<Reply>> {
        let is_our_turn = match read(&open(&self.path, false)?) {
            Some(Message::Reply(number, reply)) if number == self.number => return Ok(Some(reply)),
            // Senders that look in turn would otherwise wipe each other's replies for ever.
            Some(Message::Reply(number, _)) => {
                self.in_the_way.take_if(|(seen, _)| *seen != number);
                let (_, since) = self.in_the_way.get_or_insert((number, Instant::now()));
                since.elapsed() > ABANDONED_AFTER
            }
            Some(Message::Free) => true,
            Some(Message::Request(..)) | None => false,
        };
        if is_our_turn {
            self.in_the_way = None;
            write(&self.path, &Message::Request(self.number, self.command))?;
        }
        Ok(None)
    }
}

/// Lets the next sender in. A stopped process must also not act long after its sender gave up.
impl Drop for Request {
    fn drop(&mut self) {
        if let Some(Message::Request(number, _) | Message::Reply(number, _)) =
            open(&self.path, false).ok().as_ref().and_then(read)
            && number == self.number
        {
            let _ = write(&self.path, &Message::Free);
        }
    }
}
