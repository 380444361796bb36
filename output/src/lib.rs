//! Exports a capture, with one module for each format.

#[cfg(feature = "at-exit")]
mod at_exit;
pub mod calls;
mod chrome;
mod csv;
mod file;
pub mod names;
mod place;
mod projection;
mod source;
pub mod spelling;
mod stacks;
mod stream;
pub mod summary;
mod text;
pub mod units;

#[cfg(feature = "at-exit")]
pub use at_exit::export_at_exit;
pub use chrome::TIMELINE_SUFFIX;
pub use csv::inert;
pub use file::bytes_written;
pub use stacks::{Resolve, SourceLine};

use hsatrace_capture::Capture;
use hsatrace_capture::event::{Counts, Event};
use hsatrace_config::{Format, KernelNames, Settings};
use source::Source;
use stacks::Stacks;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use stream::{Exporter, Sink};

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
        }
    }

    /// With no format, this only counts.
    pub fn write(mut self, capture: &Capture) -> io::Result<Exported> {
        let observer = self.observer.as_mut().map(|observer| observer as &mut dyn Sink);
        if self.formats.is_empty() {
            let counts = stream::feed(capture, &mut [], observer, self.stop)?;
            return Ok(Exported { files: Vec::new(), counts });
        }
        let prefix = place::Prefix::claim(capture, self.folder, self.disk_reserve)?;
        let stacks = Stacks::collect(capture, self.resolve)?;
        let source = Source::new(capture, prefix, stacks, self.kernel_names);
        let mut exporters = Vec::<Box<dyn Exporter>>::new();
        for format in self.formats {
            exporters.push(match format {
                Format::Csv => Box::new(csv::Csv::new(&source)),
                Format::Chrome => Box::new(chrome::Chrome::new(&source)?),
            });
        }
        let counts = stream::feed(capture, &mut exporters, observer, self.stop)?;
        let mut files = Vec::new();
        for exporter in &mut exporters {
            files.extend(exporter.finish(&counts)?);
        }
        Ok(Exported { files, counts })
    }
}
