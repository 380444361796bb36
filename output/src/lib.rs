//! Exports a capture, with one module for each format.

#[cfg(feature = "at-exit")]
mod at_exit;
pub mod calls;
mod chrome;
mod csv;
pub mod file;
mod json;
mod lineup;
pub mod names;
mod perfetto;
mod place;
mod projection;
mod recent;
mod select;
mod source;
pub mod spelling;
mod stacks;
mod stats;
mod stream;
pub mod summary;
mod target;
mod text;
mod timeline;
pub mod units;

#[cfg(feature = "at-exit")]
pub use at_exit::export_at_exit;
pub use csv::inert;
pub use file::bytes_written;
pub use json::{agent_json, kernel_json};
pub use lineup::{Lineup, Member, Seat, boot_unix_ns};
pub use place::Prefix;
pub use select::{Filter, Selection};
pub use source::Source;
pub use stacks::{Resolve, SourceLine};
pub use stream::{Exporter, Sink};
pub use target::{Merged, OpenTable, Target};
pub use timeline::is_timeline;

use hsatrace_capture::Capture;
use hsatrace_capture::event::{Counts, Event};
use hsatrace_config::{Format, KernelNames, Settings};
use stacks::Stacks;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use stream::{Outlet, Reading};
use timeline::{Census, Size};

/// Past this, the files take seconds and gigabytes, so they are written only if asked for.
pub const MOST_RECORDS_BY_DEFAULT: u64 = 2_000_000;

/// Whether the export at the end of a run is left to the user.
pub fn is_deferred(capture: &Capture, settings: &Settings) -> bool {
    settings.is_default("format") && capture.record_count() > MOST_RECORDS_BY_DEFAULT
}

pub struct Export<'a> {
    pub formats: &'a [Format],
    pub kernel_names: KernelNames,
    /// `None` puts the files beside the capture.
    pub folder: Option<&'a Path>,
    /// Without it, call stacks have only modules and addresses.
    pub resolve: Option<Resolve<'a>>,
    /// Gets every event but calls and markers, which saves reading the capture again.
    pub observer: Option<&'a mut (dyn FnMut(Event) + Send)>,
    /// Once set, the export fails as interrupted and leaves no partial file.
    pub stop: Option<&'a AtomicBool>,
    /// The export fails if it would leave less than this free on the disk.
    pub disk_reserve: u64,
    /// For statistics, and for how agents, tracks and parts appear. `None` stands for the defaults.
    pub settings: Option<&'a Settings>,
    pub filter: Option<&'a Filter>,
    /// The files that this process shares with others, which the caller publishes.
    pub merged: Option<(&'a Merged, Seat)>,
    pub open_table: Option<OpenTable>,
    /// Is told now and then how many more records have been read.
    pub progress: Option<&'a (dyn Fn(u64) + Sync)>,
}

pub struct Exported {
    pub files: Vec<PathBuf>,
    pub counts: Counts,
}

impl<'a> Export<'a> {
    pub fn new(formats: &'a [Format], kernel_names: KernelNames) -> Self {
        Self {
            formats,
            kernel_names,
            folder: None,
            resolve: None,
            observer: None,
            stop: None,
            disk_reserve: 0,
            settings: None,
            filter: None,
            merged: None,
            open_table: None,
            progress: None,
        }
    }

    /// With no format and no statistics, this only counts.
    pub fn write(mut self, capture: &Capture) -> io::Result<Exported> {
        let Self { formats, stop, progress, .. } = self;
        let (defaults, everything) = (Settings::default(), Filter::default());
        let (settings, filter) =
            (self.settings.unwrap_or(&defaults), self.filter.unwrap_or(&everything));
        let observer = self.observer.as_mut().map(|observer| observer as &mut dyn Sink);
        let reading = Reading { capture, filter, source: None, stop, progress };
        if formats.is_empty() && !settings.wants_statistics() {
            return Ok(Exported { files: Vec::new(), counts: reading.feed(&mut [], observer)? });
        }
        let prefix = Prefix::claim(capture, self.folder, self.disk_reserve)?;
        let stacks = Stacks::collect(capture, self.resolve)?;
        let mut source = Source::new(capture, filter, settings, prefix, stacks, self.kernel_names)?;
        source.seat = self.merged.map(|(_, seat)| seat).unwrap_or_default();

        let shared = |format| self.merged.and_then(|(merged, _)| merged.target(format));
        let own = Vec::from_iter(formats.iter().copied().filter(|&it| shared(it).is_none()));
        let mut census = Census::new(&own, settings, Size::default().with(capture));
        census.add(capture, filter, 0)?;
        let alone = Lineup::new(vec![(capture.path().into(), source.catalog.process.clone())]);
        let mut targets = Vec::new();
        for &format in &own {
            targets.extend(target::open(format, &source.prefix, &alone, &census, self.open_table)?);
        }

        let mut outlets = Vec::new();
        outlets.extend(own.contains(&Format::Csv).then(|| Outlet::whole(csv::Csv::new(&source))));
        outlets
            .extend(own.contains(&Format::Json).then(|| Outlet::whole(json::Json::new(&source))));
        let shared = formats.iter().filter_map(|&format| shared(format));
        for target in targets.iter().map(|target| &**target).chain(shared) {
            outlets.push(Outlet { cuts: target.cuts(), parts: target.exporters(&source)? });
        }
        outlets.extend(stats::Stats::new(&source).map(Outlet::whole));

        let counts = Reading { source: Some(&source), ..reading }.feed(&mut outlets, observer)?;
        let mut files = Vec::new();
        for exporter in outlets.iter_mut().flat_map(|outlet| &mut outlet.parts) {
            files.extend(exporter.finish(&counts)?);
        }
        for target in &targets {
            files.extend(target.publish()?);
        }
        Ok(Exported { files, counts })
    }
}
