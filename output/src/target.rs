//! Files that can hold several processes.

use crate::lineup::Lineup;
use crate::place::Prefix;
use crate::select::Selection;
use crate::source::Source;
use crate::stream::Exporter;
use crate::timeline::{Census, Size, Timeline};
use hsatrace_config::{Format, Settings};
use std::io;
use std::path::{Path, PathBuf};

/// A format's files while they are written. If it is dropped unpublished, nothing is left.
pub trait Target: Sync {
    /// What writes one process: one exporter more than there are [`Self::cuts`].
    fn exporters<'a>(&'a self, source: &'a Source) -> io::Result<Vec<Box<dyn Exporter + 'a>>>;

    /// The times, on the shared clock, at which a further part begins.
    fn cuts(&self) -> &[u64] {
        &[]
    }

    fn publish(&self) -> io::Result<Vec<PathBuf>>;
}

/// Opens a format that [`Format::needs_executable`].
pub type OpenTable = fn(Format, &Prefix, &Lineup) -> io::Result<Box<dyn Target>>;

/// `None` for a format that has only an exporter.
pub(crate) fn open(
    format: Format,
    prefix: &Prefix,
    lineup: &Lineup,
    census: &Census,
    open_table: Option<OpenTable>,
) -> io::Result<Option<Box<dyn Target>>> {
    match (format, open_table) {
        (Format::Csv | Format::Json, _) => Ok(None),
        (Format::Chrome | Format::Perfetto, _) => {
            Ok(Some(Box::new(Timeline::new(format, prefix, lineup, census)?)))
        }
        (_, Some(open)) => open(format, prefix, lineup).map(Some),
        (_, None) => Err(io::Error::other(format!("only the hsatrace command writes {format}"))),
    }
}

/// The timelines and databases that the processes of a job share.
#[derive(Default)]
pub struct Merged(Vec<(Format, Box<dyn Target>)>);

impl Merged {
    /// Opens those of the settings' formats that [`Format::merges`].
    pub fn open(
        lineup: &Lineup,
        folder: &Path,
        settings: &Settings,
        selection: &Selection,
        open_table: OpenTable,
    ) -> io::Result<Self> {
        let formats = Vec::from_iter(settings.format.iter().copied().filter(|it| it.merges()));
        if formats.is_empty() {
            return Ok(Self::default());
        }
        let open = || lineup.members.iter().map(|it| (it.seat, lineup.open(it, selection)));
        let mut size = Size::default();
        for (_, opened) in open() {
            size = size.with(&opened?.0);
        }
        let mut census = Census::new(&formats, settings, size);
        if census.is_needed() {
            for (seat, opened) in open() {
                let (capture, filter) = opened?;
                census.add(&capture, &filter, seat.shift_ns)?;
            }
        }
        let prefix = Prefix::claim_for_job(lineup, folder)?;
        let mut targets = Vec::new();
        for format in formats {
            let target = self::open(format, &prefix, lineup, &census, Some(open_table))?;
            targets.extend(target.map(|target| (format, target)));
        }
        Ok(Self(targets))
    }

    pub(crate) fn target(&self, format: Format) -> Option<&dyn Target> {
        self.0.iter().find(|(known, _)| *known == format).map(|(_, target)| &**target)
    }

    pub fn publish(&self) -> io::Result<Vec<PathBuf>> {
        let files = self.0.iter().map(|(_, target)| target.publish());
        Ok(files.collect::<io::Result<Vec<_>>>()?.concat())
    }
}
