//! Exports a capture, with one module for each format.

#[cfg(feature = "at-exit")]
mod at_exit;
mod calls;
mod chrome;
mod csv;
mod file;
pub mod names;
mod place;
mod source;
mod spelling;
mod stream;
pub mod summary;
mod text;

#[cfg(feature = "at-exit")]
pub use at_exit::export_at_exit;
pub use chrome::TIMELINE_SUFFIX;

use hsatrace_capture::Capture;
use hsatrace_capture::event::Counts;
use hsatrace_config::{Format, KernelNames, Settings};
use source::Source;
use std::io;
use std::path::{Path, PathBuf};
use stream::Exporter;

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
}

pub struct Exported {
    pub files: Vec<PathBuf>,
    pub counts: Counts,
}

impl Export<'_> {
    /// With no format, this only counts.
    pub fn write(&self, capture: &Capture) -> io::Result<Exported> {
        if self.formats.is_empty() {
            return Ok(Exported { files: Vec::new(), counts: stream::feed(capture, &mut [])? });
        }
        let prefix = place::Prefix::claim(capture, self.folder)?;
        let source = Source::new(capture, prefix, self.kernel_names);
        let mut exporters = Vec::<Box<dyn Exporter>>::new();
        for format in self.formats {
            exporters.push(match format {
                Format::Csv => Box::new(csv::Csv::new(&source)),
                Format::Chrome => Box::new(chrome::Chrome::new(&source)?),
            });
        }
        let counts = stream::feed(capture, &mut exporters)?;
        let mut files = Vec::new();
        for exporter in &mut exporters {
            files.extend(exporter.finish(&counts)?);
        }
        Ok(Exported { files, counts })
    }
}
