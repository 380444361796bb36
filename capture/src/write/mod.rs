//! Moves records from the buffers into the capture file.

mod file;
mod loose_ends;
pub(crate) mod pack;
pub(crate) mod remnants;
mod start;
mod totals;
mod window;

pub use file::{keep_reserve, may_grow_to};
pub use start::{Start, discard};

use crate::buffers::backlog::{Backlog, Taken};
use crate::buffers::{Buffers, Tally, storage};
use crate::catalog::Ending;
use crate::clock::boot_ns;
use crate::control::Progress;
use crate::event::Counts;
use crate::format::block::{Content, Token};
use crate::format::definition::{Definition, Omitted};
use file::CaptureFile;
use pack::{Packer, frame_definitions, frame_end};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use window::Window;

/// Names and counts go on this far into the reserve, so that what was written stays meaningful.
const GRACE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Records are dropped while less than this many bytes of the disk are free.
    pub disk_reserve: u64,
    /// Keep only about this many bytes of the newest records.
    pub keep_last: Option<u64>,
    /// No buffers lie beside the capture, even on a local disk.
    pub has_buffers_off_disk: bool,
}

pub struct Writer {
    buffers: &'static Buffers,
    backlog: Backlog,
    file: CaptureFile,
    token: Token,
    limits: Limits,
    packer: Packer,
    /// The chunks in the packer's block.
    packed: Vec<Taken>,
    words: Vec<u64>,
    bytes: Vec<u8>,
    block_number: u64,
    /// The records now being packed were made between these times.
    between_ns: [u64; 2],
    previous_pass_ns: u64,
    stored_omitted: Omitted,
    progress: Progress,
    /// The file's length when it was last cut down to the window.
    trimmed_length: u64,
    failure: Option<io::Error>,
    /// The file's length when records began to be refused, for as long as they are.
    refused_at: Option<u64>,
    /// Definitions of this flush were refused. What follows may need them, so it is not written either.
    lacks_definitions: bool,
    records_stored: u64,
}

pub(crate) fn new_token() -> io::Result<Token> {
    let mut token = [0; 16];
    rustix::rand::getrandom(&mut token, rustix::rand::GetRandomFlags::empty())?;
    Ok(Token::from_le_bytes(token))
}

/// Where the flight recorder prepares the capture's next version.
pub(crate) fn partial_path(capture: &Path) -> PathBuf {
    capture.with_added_extension("part")
}

impl Writer {
    /// Starts a capture in `file`, which is new and open for writing at the absolute `path`.
    pub fn start(file: File, path: PathBuf, limits: Limits, first: Definition) -> io::Result<Self> {
        Start::new()?.writer(file, path, limits, first)
    }

    fn new(buffers: &'static Buffers, file: CaptureFile, token: Token, limits: Limits) -> Self {
        Self {
            buffers,
            backlog: Backlog::new(buffers),
            file,
            token,
            limits,
            packer: Packer::default(),
            packed: Vec::new(),
            words: Vec::new(),
            bytes: Vec::new(),
            block_number: 0,
            between_ns: [0; 2],
            previous_pass_ns: 0,
            stored_omitted: Omitted::default(),
            progress: Progress::default(),
            trimmed_length: 0,
            failure: None,
            refused_at: None,
            lacks_definitions: false,
            records_stored: 0,
        }
    }

    pub fn buffers(&self) -> &'static Buffers {
        self.buffers
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Why records were first lost, if any were.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    /// What was recorded since the start, up to the last flush.
    pub fn progress(&self) -> Progress {
        let Omitted { filtered, unseen, lost } = self.buffers.omitted();
        Progress { filtered, unseen, lost, ..self.progress }
    }

    /// Writes every record published so far, also from chunks that are still being filled.
    pub fn flush(&mut self) {
        let began_ns = boot_ns();
        self.buffers.pace.note_packing();
        let found = self.backlog.take();
        self.between_ns = [std::mem::replace(&mut self.previous_pass_ns, began_ns), boot_ns()];
        self.lacks_definitions = false;
        for (chunk, state) in found {
            if !self.packer.accepts(state.class) {
                self.write_block();
            }
            chunk.copy_unwritten(&state, &mut self.words);
            self.packer.add(state.class, &self.words);
            self.packed.push((chunk, state));
        }
        self.write_block();
        self.buffers.pace.note_blocking();
        if self.buffers.omitted() != self.stored_omitted {
            self.store_counts();
        }
        // Half a window of slack keeps the copying at twice what is recorded.
        if self
            .limits
            .keep_last
            .is_some_and(|window| self.file.len() > self.trimmed_length.max(window) + window / 2)
        {
            self.trim();
        }
    }

    fn write_block(&mut self) {
        if self.packed.is_empty() {
            return;
        }
        self.block_number += 1;
        self.bytes.clear();
        let header = self.packer.finish(self.block_number, self.between_ns, &mut self.bytes);
        self.backlog.begin_block(self.block_number, &self.packed);
        let is_definitions = header.content == Content::Definitions;
        self.buffers.pace.note_blocking();
        let is_written = !self.lacks_definitions && self.append(is_definitions);
        self.buffers.pace.note_packing();
        if is_written {
            self.backlog.note_stored(self.block_number);
            self.records_stored += header.records();
            self.progress.work += u64::from(header.work);
            self.progress.calls += u64::from(header.calls);
        } else {
            self.buffers.count(Tally::Lost, header.records());
            self.lacks_definitions |= is_definitions;
        }
        for taken in self.packed.drain(..) {
            if is_definitions && !is_written {
                // Later records need them, so they wait in the buffers for the disk to come back.
                self.backlog.put_back(taken);
            } else {
                self.backlog.release(taken);
            }
        }
    }

    /// Returns whether `bytes` reached the file.
    fn append(&mut self, is_definitions: bool) -> bool {
        let length = self.file.len();
        let has_grace = self.refused_at.is_none_or(|at| length < at + GRACE_BYTES);
        let reserve = if is_definitions && has_grace { 0 } else { self.limits.disk_reserve };
        let written = self.file.append(&self.bytes, Some(reserve));
        if !is_definitions {
            self.refused_at = written.is_err().then(|| self.refused_at.unwrap_or(length));
        }
        written.map_err(|error| self.fail(error)).is_ok()
    }

    fn fail(&mut self, error: io::Error) {
        if self.failure.is_none() {
            self.buffers.define(&note_of(&error));
            self.failure = Some(error);
        }
    }

    fn store_counts(&mut self) {
        let omitted = self.buffers.omitted();
        self.bytes.clear();
        frame_definitions([Definition::Omitted(omitted)], self.block_number, &mut self.bytes);
        if self.append(true) {
            self.stored_omitted = omitted;
        }
    }

    fn copy_window(
        &self,
        target: &mut CaptureFile,
        token: Token,
        reserve: Option<u64>,
    ) -> io::Result<()> {
        let window = Window {
            bytes: self.limits.keep_last.unwrap_or(u64::MAX),
            token,
            omitted: self.buffers.omitted(),
            unwritten_since_ns: self.previous_pass_ns,
        };
        window.copy(&File::open(self.path())?, |bytes| target.append(bytes, reserve))
    }

    fn trim(&mut self) {
        let partial = partial_path(self.path());
        let replace = || {
            let target = storage::open(&partial, OpenOptions::new().write(true).create_new(true))?;
            // Some file systems have no permissions to set.
            let _ = target.set_permissions(fs::metadata(self.path())?.permissions());
            let mut target = CaptureFile::new(target, self.path().to_owned())?;
            // It frees more than it takes, so it may use the reserve.
            self.copy_window(&mut target, self.token, None)?;
            fs::rename(&partial, self.path()).map(|()| target)
        };
        match replace() {
            Ok(file) => self.file = file,
            Err(error) => {
                let _ = fs::remove_file(partial);
                self.fail(error);
            }
        }
        self.trimmed_length = self.file.len();
    }

    /// Writes the window, or everything if there is none, as a capture of its own to `target`, which
    /// is new and open for writing at `path`.
    pub fn dump(&mut self, target: File, path: PathBuf) -> io::Result<()> {
        self.flush();
        let mut target = CaptureFile::new(target, path)?;
        self.copy_window(&mut target, new_token()?, Some(self.limits.disk_reserve))?;
        self.bytes.clear();
        frame_end(self.buffers.omitted(), Ending::Closed, self.block_number, &mut self.bytes);
        target.append(&self.bytes, None)
    }

    /// Writes what is left and ends the file. If the disk refuses the end, the buffer files stay and
    /// hold it. An error says what was lost, when reading the capture would not.
    ///
    /// Returns what a reader would count, if the file has every record that was made.
    pub fn close(mut self) -> io::Result<Option<Counts>> {
        self.flush();
        if self.limits.keep_last.is_some_and(|window| self.file.len() > window) {
            self.trim();
        }
        let omitted = self.buffers.omitted();
        self.bytes.clear();
        frame_definitions(self.failure.iter().map(note_of), self.block_number, &mut self.bytes);
        frame_end(omitted, Ending::Closed, self.block_number, &mut self.bytes);
        let Err(cause) = self.file.append(&self.bytes, None) else {
            self.buffers.remove_files();
            let Omitted { filtered, unseen, lost } = omitted;
            let is_whole = lost == 0 && self.failure.is_none() && self.limits.keep_last.is_none();
            return Ok(is_whole.then(|| Counts {
                filtered,
                unseen,
                ..self.packer.totals.counts()
            }));
        };
        let lost = if self.file.is_gone() {
            self.buffers.remove_files();
            omitted.lost + self.records_stored
        } else {
            self.buffers.mark_closed();
            if !self.buffers.is_volatile() && File::open(self.path()).is_ok() {
                return Ok(None);
            }
            omitted.lost
        };
        Err(io::Error::new(cause.kind(), format!("{cause}; {lost} records are lost")))
    }
}

fn note_of(failure: &io::Error) -> Definition {
    Definition::Note(format!("the capture could not be written in full: {failure}"))
}
