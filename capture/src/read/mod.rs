//! The one reader of captures, whole or cut, damaged or still being written.

mod assemble;
pub(crate) mod index;
mod markers;
mod narrow;
mod pending;
mod recover;
mod seal;

pub use seal::{seal, seal_abandoned};

use crate::catalog::{Catalog, Ending, Process};
use crate::clock::{ClockId, Converter};
use crate::event::{Counts, Event};
use crate::format::block::{Content, FILE_HEADER_BYTES, FileHeader, Header, VERSION};
use crate::format::codec::Decoder;
use crate::format::definition::{Definitions, Omitted};
use crate::write::remnants::Bracket;
use assemble::Assembler;
use index::{Block, Index, Source};
use recover::BufferFiles;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    pub path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not an hsatrace capture")]
    Foreign,
    #[error("the capture was cut after {0} bytes, within its header")]
    CutHeader(usize),
    #[error("the capture's header is damaged")]
    DamagedHeader,
    #[error("the capture is cut or damaged where it names its process")]
    NoProcess,
    #[error(
        "the capture has format version {0}, and this hsatrace reads version {VERSION}; use a newer one"
    )]
    Version(u32),
}

/// Which events to yield.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Select {
    pub kernels: bool,
    pub barriers: bool,
    pub copies: bool,
    pub calls: bool,
    pub memory: bool,
    pub markers: bool,
}

impl Select {
    pub const ALL: Self = Self {
        kernels: true,
        barriers: true,
        copies: true,
        calls: true,
        memory: true,
        markers: true,
    };
}

pub struct Capture {
    path: PathBuf,
    file: File,
    index: Index,
    /// Blocks made from what was still in the buffers.
    tail: (Vec<u8>, Index),
    catalog: Catalog,
    clocks: BTreeMap<ClockId, Converter>,
    omitted: Omitted,
    /// Damage that shows without reading the records.
    damaged: u64,
    problems: Vec<String>,
}

fn read_header(file: &File) -> Result<FileHeader, Cause> {
    let mut start = vec![0; file.metadata()?.len().min(FILE_HEADER_BYTES as u64) as usize];
    file.read_exact_at(&mut start, 0)?;
    let looks_ours = FileHeader::could_begin_with(&start);
    let Ok(bytes) = start[..].try_into() else {
        return Err(if looks_ours { Cause::CutHeader(start.len()) } else { Cause::Foreign });
    };
    match (FileHeader::decode(bytes), FileHeader::claimed_version(bytes)) {
        (Some(header), _) if header.version == VERSION => Ok(header),
        (Some(header), _) => Err(Cause::Version(header.version)),
        (None, _) if !looks_ours => Err(Cause::Foreign),
        (None, VERSION) => Err(Cause::DamagedHeader),
        (None, version) => Err(Cause::Version(version)),
    }
}

fn host_clock(clocks: &BTreeMap<ClockId, Converter>) -> Converter {
    clocks.get(&ClockId::Host).cloned().unwrap_or_else(|| Converter::new(&[], 0))
}

/// When the first of a block's calls, ranges and submissions began.
fn earliest_ns(header: &Header, host_clock: &mut Converter) -> Option<u64> {
    let ticks = Some(header.links.earliest_ticks).filter(|&ticks| ticks != u64::MAX)?;
    Some(host_clock.convert([ticks; 2], [header.since_ns, header.until_ns])[0])
}

impl Capture {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::try_open(path).map_err(|cause| Error { path: path.to_owned(), cause })
    }

    fn try_open(path: &Path) -> Result<Self, Cause> {
        let file = File::open(path)?;
        let header = read_header(&file)?;
        let recover = |buffers: BufferFiles| {
            let _lock = seal::Lock::shared(&file);
            buffers.recover(&file).transpose()
        };
        let (index, tail) = match BufferFiles::find(&file, path, header.token).and_then(recover) {
            Some(recovered) => recovered?,
            None => (Index::scan(&file, u64::MAX)?, Vec::new()),
        };
        let (mut definitions, damaged_definitions) = index.definitions(&file)?;
        let tail_index = match definitions.catalog.ending {
            Ending::Cut => Index::scan_from(&tail, 0, u64::MAX)?,
            _ => Index::default(),
        };
        tail_index.add_definitions(&tail, &mut definitions)?;
        let Definitions { mut catalog, samples, mut omitted, aged, .. } = definitions;
        omitted.filtered = omitted.filtered.saturating_add(aged);
        if index.is_cut {
            catalog.ending = Ending::Cut;
        }

        let damaged = index.damaged + damaged_definitions + u64::from(header.repaired);
        let mut problems = Vec::new();
        if catalog.ending == Ending::Cut {
            problems.push(
                "the capture is cut short: its end is missing, or is in buffers on another machine"
                    .into(),
            );
        }
        if damaged != 0 {
            problems.push(format!(
                "the capture is damaged in {damaged} place(s); the other blocks were read"
            ));
        }
        let clocks = samples.into_iter().map(|(clock, samples)| {
            let rate = match clock {
                ClockId::Agent(id) => {
                    catalog.agents.get(&id).map_or(0, |agent| agent.ticks_per_second)
                }
                ClockId::Host => 0,
            };
            (clock, Converter::new(&Vec::from_iter(samples), rate))
        });
        let clocks = clocks.collect();
        Ok(Self {
            path: path.to_owned(),
            file,
            index,
            tail: (tail, tail_index),
            catalog,
            clocks,
            omitted,
            damaged,
            problems,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// What is wrong with the file, as far as shows without reading it all. `read` counts the rest.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// Leaves all but about this many bytes of the newest records out of every later read. Returns
    /// whether there were more.
    pub fn keep_newest(&mut self, bytes: u64) -> bool {
        let blocks = &mut self.index.blocks;
        let start = blocks.last().map_or(0, |last| last.payload_at.saturating_sub(bytes));
        blocks.drain(..blocks.partition_point(|block| block.payload_at < start)).count() > 0
    }

    /// How many events there are, by the block headers.
    pub fn record_count(&self) -> u64 {
        self.index
            .blocks
            .iter()
            .chain(&self.tail.1.blocks)
            .map(|block| block.header.records())
            .sum()
    }

    /// For each block, about when its events begin and how many there are, by its header.
    pub fn block_times(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut clock = host_clock(&self.clocks);
        self.index.blocks.iter().chain(&self.tail.1.blocks).map(move |Block { header, .. }| {
            (earliest_ns(header, &mut clock).unwrap_or(0).max(header.since_ns), header.records())
        })
    }

    /// Passes over the blocks that were complete before this time, and so over work submitted in them.
    pub fn skip_before(&mut self, ns: u64) {
        self.index.blocks.retain(|block| block.header.until_ns >= ns);
    }

    /// Streams the selected events. The counts cover all kinds, whatever is selected.
    pub fn read(
        &self,
        select: Select,
        visit: impl FnMut(Event) -> io::Result<()>,
    ) -> io::Result<Counts> {
        self.read_blocks(|content| content != Content::Definitions, select, visit)
    }

    /// Streams the calls and markers alone. With no counts to make, it skips the blocks of work.
    pub fn read_calls(&self, visit: impl FnMut(Event) -> io::Result<()>) -> io::Result<()> {
        let select = Select { calls: true, markers: true, ..Select::default() };
        self.read_blocks(|content| content == Content::Calls, select, visit).map(drop)
    }

    fn read_blocks(
        &self,
        is_read: fn(Content) -> bool,
        select: Select,
        visit: impl FnMut(Event) -> io::Result<()>,
    ) -> io::Result<Counts> {
        let mut assembler = Assembler::new(&self.catalog, &self.clocks, select, visit);
        let Omitted { filtered, unseen, lost } = self.omitted;
        *assembler.counts() =
            Counts { filtered, unseen, lost, damaged_blocks: self.damaged, ..Counts::default() };
        let (mut decoder, mut payload) = (Decoder::default(), Vec::new());
        for (source, index) in
            [(&self.file as &dyn Source, &self.index), (&self.tail.0, &self.tail.1)]
        {
            for block in index.blocks.iter().filter(|block| is_read(block.header.content)) {
                let header = &block.header;
                let unwanted = header.content == Content::Calls
                    && !select.calls
                    && (!select.memory || header.memory == 0)
                    && (!select.markers || header.others == 0)
                    && header.work == 0;
                if !block.load(source, &mut payload)? {
                    let counts = assembler.counts();
                    counts.damaged_blocks += 1;
                    counts.lost = counts.lost.saturating_add(header.records());
                } else if unwanted && block.is_whole() {
                    assembler.counts().calls += u64::from(header.calls);
                } else {
                    assembler.near_ns = [header.since_ns, header.until_ns];
                    let whole = decoder.decode(&mut payload, |kind, head, words| {
                        let is_end =
                            || matches!(Bracket::of(kind, head, words), Some(Bracket::Closes(..)));
                        if block.gives_only_ends && !is_end() {
                            return Ok(());
                        }
                        assembler.record(kind, head, words)
                    })?;
                    assembler.counts().damaged_blocks += u64::from(!whole && block.is_whole());
                }
            }
        }
        assembler.finish()
    }
}

/// Tells whose capture this is, from its first block if that is sound.
pub fn read_process(path: &Path) -> Result<Process, Error> {
    let try_read = || {
        let file = File::open(path)?;
        read_header(&file)?;
        let process = Index::scan(&file, 0)?.definitions(&file)?.0.catalog.process;
        if process != Process::default() {
            return Ok(process);
        }
        let Capture { catalog, problems, .. } = Capture::try_open(path)?;
        let is_lost = catalog.process == process && !problems.is_empty();
        if is_lost { Err(Cause::NoProcess) } else { Ok(catalog.process) }
    };
    try_read().map_err(|cause| Error { path: path.to_owned(), cause })
}

/// Whether the process lives, if its buffers are to be found on this machine.
fn liveness(path: &Path) -> Option<bool> {
    let file = File::open(path).ok()?;
    Some(BufferFiles::find(&file, path, read_header(&file).ok()?.token)?.is_live)
}

/// Whether a process on this machine is writing the capture.
pub fn is_live(path: &Path) -> bool {
    liveness(path) == Some(true)
}

/// Whether a process on this machine died while it was writing the capture.
pub(crate) fn has_died(path: &Path) -> bool {
    liveness(path) == Some(false)
}
