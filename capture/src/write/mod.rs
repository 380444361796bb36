//! Moves records from the buffers into the capture file.

mod file;
pub(crate) mod pack;
mod remnants;
mod totals;
mod window;

pub(crate) use file::may_grow_to;

use crate::buffers::chunk::{Chunk, State};
use crate::buffers::storage::{self, Storage};
use crate::buffers::{Buffers, Class, Tally};
use crate::catalog::Ending;
use crate::clock::boot_ns;
use crate::control::Progress;
use crate::event::Counts;
use crate::format::block::{Content, FileHeader, Token};
use crate::format::definition::{Definition, Omitted};
use crossbeam_channel::Receiver;
use file::CaptureFile;
use pack::{Packer, frame_definitions, frame_end};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use window::Window;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Records are dropped while less than this many bytes of the disk are free.
    pub disk_reserve: u64,
    /// Keep only about this many bytes of the newest records.
    pub keep_last: Option<u64>,
}

pub struct Writer {
    buffers: &'static Buffers,
    arrivals: Receiver<Chunk>,
    /// The chunks in use, apart from those being packed.
    chunks: Vec<Chunk>,
    file: CaptureFile,
    token: Token,
    limits: Limits,
    packer: Packer,
    /// The chunks in the packer's block, as they were when packed.
    packed: Vec<(Chunk, State)>,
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
        let token = new_token()?;
        let mut bytes = FileHeader::encode(token).to_vec();
        frame_definitions([first], 0, &mut bytes);
        let (mut storage, segment) = Storage::create(&file, &path, token, limits.disk_reserve)?;
        let mut file = CaptureFile::new(file, path)?;
        file.append(&bytes, None).inspect_err(|_| storage.remove_files())?;
        let (buffers, arrivals) = Buffers::new(storage, segment);
        Ok(Self {
            buffers,
            arrivals,
            chunks: Vec::new(),
            file,
            token,
            limits,
            packer: Packer::default(),
            packed: Vec::new(),
            words: Vec::new(),
            bytes,
            block_number: 0,
            between_ns: [0; 2],
            previous_pass_ns: 0,
            stored_omitted: Omitted::default(),
            progress: Progress::default(),
            trimmed_length: 0,
            failure: None,
        })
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
        // Looking at the classes from last to first finds whatever a record found here refers to.
        let mut found = Vec::new();
        for class in Class::ALL.into_iter().rev() {
            self.chunks.extend(self.arrivals.try_iter());
            // `settle` puts back those that can still grow.
            let of_class = self.chunks.extract_if(.., |chunk| chunk.class() == class);
            found.extend(of_class.map(|chunk| (chunk, chunk.state())));
        }
        self.between_ns = [std::mem::replace(&mut self.previous_pass_ns, began_ns), boot_ns()];
        found.sort_unstable_by_key(|(_, state)| state.order());

        for (chunk, state) in found {
            if state.written == state.committed {
                self.settle(chunk, &state);
                continue;
            }
            if !self.packer.accepts(state.class) {
                self.write_block();
            }
            chunk.copy_unwritten(&state, &mut self.words);
            self.packer.add(state.class, &self.words);
            self.packed.push((chunk, state));
        }
        self.write_block();
        self.buffers.pace.note_blocking();
        if self.buffers.omitted() != self.stored_omitted && self.failure.is_none() {
            let _ = self.store_counts(None);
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

    fn settle(&mut self, chunk: Chunk, state: &State) {
        if state.closed == 0 { self.chunks.push(chunk) } else { self.buffers.recycle(chunk) }
    }

    fn write_block(&mut self) {
        if self.packed.is_empty() {
            return;
        }
        self.block_number += 1;
        self.bytes.clear();
        let header = self.packer.finish(self.block_number, self.between_ns, &mut self.bytes);
        self.buffers.begin_block(self.block_number);
        for (chunk, state) in &self.packed {
            chunk.mark_packed(state.committed, self.block_number);
        }
        let is_definitions = header.content == Content::Definitions;
        self.buffers.pace.note_blocking();
        let written =
            self.file.append(&self.bytes, (!is_definitions).then_some(self.limits.disk_reserve));
        self.buffers.pace.note_packing();
        let mut packed = std::mem::take(&mut self.packed);
        for (chunk, state) in packed.drain(..) {
            if written.is_err() && is_definitions {
                // Later records need them, so they wait in the buffers for the disk to come back.
                chunk.mark_packed(state.written, 0);
                self.chunks.push(chunk);
            } else {
                chunk.mark_written(state.committed);
                self.settle(chunk, &state);
            }
        }
        self.packed = packed;
        if let Err(error) = written {
            self.buffers.count(Tally::Lost, header.records());
            return self.fail(error);
        }
        self.progress.work += u64::from(header.work);
        self.progress.calls += u64::from(header.calls);
    }

    fn fail(&mut self, error: io::Error) {
        if self.failure.is_none() {
            self.buffers.define(&Definition::Note(format!(
                "the capture could not be written in full: {error}"
            )));
            self.failure = Some(error);
        }
    }

    fn store_counts(&mut self, ending: Option<Ending>) -> io::Result<()> {
        self.stored_omitted = self.buffers.omitted();
        self.bytes.clear();
        match ending {
            Some(ending) => {
                frame_end(self.stored_omitted, ending, self.block_number, &mut self.bytes)
            }
            None => frame_definitions(
                [Definition::Omitted(self.stored_omitted)],
                self.block_number,
                &mut self.bytes,
            ),
        }
        self.file.append(&self.bytes, None)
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
            // A copy is never descriptor 0, 1 or 2, to which a program writes even if they were closed.
            let target = storage::open(&partial, OpenOptions::new().write(true).create_new(true))?
                .try_clone()?;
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

    /// Writes what is left and ends the file. If that fails the buffer files stay, with the counts.
    ///
    /// Returns what a reader would count, if the file has every record that was made.
    pub fn close(mut self) -> io::Result<Option<Counts>> {
        self.flush();
        if self.failure.is_some() {
            // For the note that says why.
            self.flush();
        }
        if self.limits.keep_last.is_some_and(|window| self.file.len() > window) {
            self.trim();
        }
        let ended = self.store_counts(Some(Ending::Closed));
        if ended.is_ok() || !self.path().exists() {
            self.buffers.remove_files();
        }
        let Omitted { filtered, unseen, lost } = self.stored_omitted;
        let is_whole = lost == 0 && self.failure.is_none() && self.limits.keep_last.is_none();
        ended.map(|()| is_whole.then(|| Counts { filtered, unseen, ..self.packer.totals.counts() }))
    }
}
