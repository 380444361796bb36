//! What the two timeline formats share: a file for each part, into which processes write in turn.

mod split;

pub use split::{Census, Size};

use crate::file::Draft;
use crate::lineup::Lineup;
use crate::place::Prefix;
use crate::source::Source;
use crate::stream::Exporter;
use crate::target::Target;
use crate::{chrome, perfetto};
use hsatrace_capture::catalog::Process;
use hsatrace_config::Format;
use parking_lot::Mutex;
use serde_json::Value;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn is_timeline(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    [chrome::SUFFIX, perfetto::SUFFIX].iter().any(|suffix| name.ends_with(suffix.as_bytes()))
}

pub struct Part {
    pub draft: Arc<Mutex<Draft>>,
    /// It has the records that begin in this time, on the shared clock.
    pub times: Range<u64>,
    /// When the first process began.
    pub start_ns: u64,
    /// What each process says of itself at the end of a Chrome file, by its index.
    pub descriptions: Mutex<Vec<(u32, Value)>>,
}

pub struct Timeline {
    format: Format,
    prefix: Prefix,
    cuts: Vec<u64>,
    parts: Vec<Part>,
    alignment: Option<String>,
}

impl Timeline {
    pub fn new(
        format: Format,
        prefix: &Prefix,
        lineup: &Lineup,
        census: &Census,
    ) -> io::Result<Self> {
        let (cuts, prefix, alignment) = (census.cuts(format)?, prefix.clone(), lineup.alignment());
        let bounds = [&[0], &cuts[..], &[u64::MAX]].concat();
        let mut timeline = Self { format, prefix, cuts, parts: Vec::new(), alignment };
        for (number, times) in (1..).zip(bounds.windows(2)) {
            let mut draft = timeline.draft((bounds.len() > 2).then_some(number));
            draft.drain(&mut match format {
                Format::Chrome => chrome::head(lineup),
                _ => perfetto::head(lineup),
            })?;
            timeline.parts.push(Part {
                draft: Arc::new(Mutex::new(draft)),
                times: times[0]..times[1],
                start_ns: lineup.start_ns,
                descriptions: Mutex::default(),
            });
        }
        Ok(timeline)
    }

    fn draft(&self, part: Option<usize>) -> Draft {
        let suffix = if self.format == Format::Chrome { chrome::SUFFIX } else { perfetto::SUFFIX };
        let part = part.map_or_else(String::new, |number| format!(".part{number:03}"));
        self.prefix.draft(&(part + suffix))
    }

    /// An earlier export may have been split otherwise.
    fn remove_stale(&self) -> io::Result<()> {
        let is_split = self.parts.len() > 1;
        if is_split {
            self.draft(None).publish()?;
        }
        let first = if is_split { self.parts.len() + 1 } else { 1 };
        let stale = (first..).map(|number| self.draft(Some(number)));
        stale
            .take_while(|draft| draft.path().exists())
            .try_for_each(|mut it| it.publish().map(drop))
    }
}

impl Target for Timeline {
    fn exporters<'a>(&'a self, source: &'a Source) -> io::Result<Vec<Box<dyn Exporter + 'a>>> {
        let exporter = |part| -> io::Result<Box<dyn Exporter>> {
            Ok(match self.format {
                Format::Chrome => Box::new(chrome::Chrome::new(source, part)),
                _ => Box::new(perfetto::Perfetto::new(source, part)?),
            })
        };
        self.parts.iter().map(exporter).collect()
    }

    fn cuts(&self) -> &[u64] {
        &self.cuts
    }

    fn publish(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for part in &self.parts {
            let mut draft = part.draft.lock();
            if self.format == Format::Chrome {
                draft.drain(&mut chrome::tail(part, self.alignment.as_deref()))?;
            }
            files.extend(draft.publish()?);
        }
        self.remove_stale()?;
        Ok(files)
    }
}

/// Among others, a process is also named by its host and pid, which a viewer no longer shows.
pub fn process_name(process: &Process, has_neighbours: bool) -> String {
    let program = process.command.first().and_then(|program| Path::new(program).file_name());
    let program = program.map_or("Host".into(), |name| name.to_string_lossy());
    let rank = process.rank.map(|rank| format!("rank {rank}"));
    let place = has_neighbours.then(|| format!("{} pid {}", process.host, process.pid));
    match Vec::from_iter(rank.into_iter().chain(place)).join(", ") {
        details if details.is_empty() => program.into_owned(),
        details => format!("{program} ({details})"),
    }
}
