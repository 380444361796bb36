//! rocprofv3's CSV files, with our columns after its own, and a few files that it lacks.

mod calls;
mod catalog;
mod context;
mod kernels;
mod markers;
pub mod table;
mod unfinished;
mod work;

pub use catalog::agent_properties;
pub use table::inert;

use crate::source::Source;
use crate::stream::{Exporter, Sink};
use hsatrace_capture::event::Counts;
use std::io;
use std::path::PathBuf;

pub struct Csv<'a> {
    source: &'a Source<'a>,
    work: work::WorkTables<'a>,
    calls: calls::CallTable<'a>,
}

impl<'a> Csv<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, work: work::WorkTables::new(source), calls: calls::CallTable::new(source) }
    }
}

impl Exporter for Csv<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, _: &Counts) -> io::Result<Vec<PathBuf>> {
        for call in &self.calls.never_returned {
            self.work.unfinished.call(call)?;
        }
        for range in &self.calls.markers.never_closed {
            self.work.unfinished.range(range)?;
        }
        let mut files = Vec::new();
        for table in self.work.tables().into_iter().chain(self.calls.tables()) {
            files.extend(table.publish()?);
        }
        files.extend(catalog::write(self.source)?.into_iter().flatten());
        Ok(files)
    }
}
