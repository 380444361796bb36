//! Parquet: a folder for each kind of record, with a partition for each process.
//!
//! Hosts export side by side, without knowing of each other, so every row says whose it is.

mod table;
mod texts;

use crate::ended::{Ended, ended};
use crate::fingerprint;
use crate::value::values;
use hsatrace_capture::event::{Counts, Event, Outcome};
use hsatrace_output::calls::CallText;
use hsatrace_output::file::{Draft, cannot_write};
use hsatrace_output::{Exporter, Sink, Source, Target, boot_unix_ns, spelling, summary};
use std::path::PathBuf;
use std::{fs, io};
use table::Table;

const TIMES: &str = "name$ start_ns end_ns duration_ns thread correlation";
const WORK: &str = "submit_ns gpu? stream? range$? range_id?";
const KERNELS: &str = "queue dispatch grid_x grid_y grid_z workgroup_x workgroup_y workgroup_z \
    lds_bytes scratch_bytes";
const COPIES: &str =
    "bytes method$ source_gpu? destination_gpu? source_address destination_address";
const CALLS: &str = "domain$ result$ arguments$";
const MARKERS: &str = "kind$ depth";
const PROCESS: &str = "host$ rank? pid run$ unix_offset_ns";

pub struct Parquet;

fn table(source: &Source, folder: &str, columns: &[&str]) -> io::Result<Table> {
    let (process, prefix) = (&source.catalog.process, source.prefix.path(""));
    let name = prefix.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    // Hosts that use one prefix in folders of their own can still be copied together.
    let identity = fingerprint((&process.run, &process.host, process.pid, process.start_unix_ns));
    let partition = format!("{folder}/process={name}-{:012x}", identity >> 16);
    let partition = prefix.with_file_name(partition);
    fs::create_dir_all(&partition).map_err(|error| cannot_write(&partition, error))?;
    let constants =
        values![&process.host, process.rank, process.pid, &process.run, boot_unix_ns(process)];
    let columns = [&[TIMES], columns, &[PROCESS]].concat().join(" ");
    Table::create(
        Draft::new(partition.join("data.parquet"), source.prefix.reserve()),
        &columns,
        &constants,
    )
}

impl Target for Parquet {
    fn exporters<'a>(&'a self, source: &'a Source) -> io::Result<Vec<Box<dyn Exporter + 'a>>> {
        let work = WorkTables {
            source,
            kernels: table(source, "kernels", &[WORK, KERNELS])?,
            copies: table(source, "copies", &[WORK, COPIES])?,
        };
        let calls = CallTables {
            text: CallText::new(source.catalog),
            calls: table(source, "calls", &[CALLS])?,
            markers: table(source, "markers", &[MARKERS])?,
        };
        Ok(vec![Box::new(Both(work, calls))])
    }

    fn publish(&self) -> io::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

struct WorkTables<'a> {
    source: &'a Source<'a>,
    kernels: Table,
    copies: Table,
}

impl Sink for WorkTables<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let source = self.source;
        // A row that starts with the columns of `TIMES` and `WORK`.
        macro_rules! row {
            ($it:ident, $span:ident, $name:expr, $($more:expr),+) => {{
                let (origin, range) = ($it.origin, $it.context.ranges.last());
                values![
                    $name, $span.start_ns, $span.end_ns, $span.duration_ns(), origin.thread,
                    origin.correlation, origin.submit_ns, source.gpu_index($it.agent),
                    $it.context.stream.map(|stream| stream.0),
                    range.map(|range| source.catalog.name(range.name)), range.map(|range| range.id),
                    $($more),+
                ]
            }};
        }
        match event {
            Event::Dispatch(it) if let Outcome::Timed(span) = it.outcome => {
                let ([x, y, z], [grid_x, grid_y, grid_z]) = (it.workgroup, it.grid);
                let (name, queue) = (source.kernel_name(it.kernel), it.queue.0);
                let (id, lds, scratch) = (it.id, it.lds_bytes, it.scratch_bytes);
                self.kernels.add(&row!(
                    it, span, name, queue, id, grid_x, grid_y, grid_z, x, y, z, lds, scratch
                ))
            }
            Event::Copy(it) if let Outcome::Timed(span) = it.outcome => {
                let (name, method) = (spelling::copy_name(it), spelling::copy_method(it.kind));
                let [from, to] =
                    [it.source_agent, it.destination_agent].map(|it| source.gpu_index(it));
                self.copies.add(&row!(
                    it,
                    span,
                    name,
                    it.bytes,
                    method,
                    from,
                    to,
                    it.source,
                    it.destination
                ))
            }
            _ => Ok(()),
        }
    }
}

struct CallTables {
    text: CallText,
    calls: Table,
    markers: Table,
}

impl Sink for CallTables {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let Some((ended, span)) = ended(event) else { return Ok(()) };
        macro_rules! row {
            ($it:ident, $name:expr, $($more:expr),+) => {
                values![
                    $name, span.start_ns, span.end_ns, span.duration_ns(), $it.thread,
                    $it.correlation, $($more),+
                ]
            };
        }
        match ended {
            Ended::Call(it) => {
                let text = self.text.describe(it);
                self.calls.add(&row!(it, &*text.function, text.domain, text.result, text.arguments))
            }
            Ended::Marker(it) => {
                self.markers.add(&row!(it, it.text, spelling::marker_kind(it.kind), it.depth))
            }
        }
    }
}

struct Both<'a>(WorkTables<'a>, CallTables);

impl Exporter for Both<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.0, &mut self.1)
    }

    /// A table without rows gets its file too, so that a query for it does not fail.
    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        let Self(work, calls) = self;
        let description = summary::description(work.source.capture, counts).to_string();
        let mut tables =
            [&mut work.kernels, &mut work.copies, &mut calls.calls, &mut calls.markers];
        tables.iter_mut().try_for_each(|table| table.finish(&description))?;
        tables.into_iter().filter_map(|table| table.publish().transpose()).collect()
    }
}
