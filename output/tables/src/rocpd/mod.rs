//! `_results.db`: rocpd, the database of rocprofv3.

mod calls;
mod catalog;
mod schema;
mod work;

use crate::fingerprint;
use crate::sqlite::{Database, ID_STRIDE, Rows, StringIds};
use crate::value::{Value, values};
use hsatrace_capture::event::{Counts, Span};
use hsatrace_output::{Exporter, Lineup, Prefix, Sink, Source, Target};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

pub struct Rocpd {
    database: Database,
    suffix: String,
    /// The id of each host.
    nodes: BTreeMap<String, i64>,
    events: AtomicI64,
}

/// A UUID of version 7, which is the same whenever the same processes are exported.
fn guid(lineup: &Lineup) -> String {
    let processes = Vec::from_iter(lineup.members.iter().map(|member| &member.process));
    let millis = processes.first().map_or(0, |process| process.start_unix_ns / 1_000_000);
    let rest = fingerprint(&processes);
    let (high, low) = (millis >> 16 & 0xffff_ffff, millis & 0xffff);
    let (a, b, c) = (rest >> 52, rest >> 40 & 0xfff, rest & 0xff_ffff_ffff);
    format!("{high:08x}-{low:04x}-7{a:03x}-8{b:03x}-{c:012x}")
}

impl Rocpd {
    pub fn create(prefix: &Prefix, lineup: &Lineup) -> io::Result<Self> {
        let guid = guid(lineup);
        let suffix = format!("_{}", guid.replace('-', "_"));
        let (schema, strings) = (schema::create(&guid, &suffix), format!("rocpd_string{suffix}"));
        let database = Database::create(prefix, "_results.db", &schema, strings)?;
        let hosts = BTreeSet::from_iter(lineup.members.iter().map(|it| it.process.host.clone()));
        // Readers tell the hosts of several files apart by this id.
        let nodes = hosts.into_iter().map(|host| ((fingerprint(&host) >> 33) as i64, host));
        let nodes = nodes.map(|(id, host)| (host, id)).collect();
        let rocpd = Self { database, suffix, nodes, events: AtomicI64::new(1) };

        let alignment = lineup.alignment();
        let tags = [
            ("schema_version", "3"),
            ("schema_version_major", "3"),
            ("schema_version_minor", "0"),
            ("schema_version_patch", "0"),
            ("uuid", &rocpd.suffix),
            ("guid", &guid),
        ];
        for (tag, value) in tags.into_iter().chain(alignment.as_deref().map(|it| ("alignment", it)))
        {
            rocpd.database.insert(&rocpd.table("metadata"), "tag, value", &values![tag, value])?;
        }
        for (host, &id) in &rocpd.nodes {
            let columns = "id, hash, machine_id, system_name, hostname";
            let node = values![id, id, host, "Linux", host];
            rocpd.database.insert(&rocpd.table("info_node"), columns, &node)?;
        }
        Ok(rocpd)
    }

    fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }
}

impl Target for Rocpd {
    fn exporters<'a>(&'a self, source: &'a Source) -> io::Result<Vec<Box<dyn Exporter + 'a>>> {
        let process = Process { rocpd: self, source };
        let (work, calls) = (work::WorkRows::new(process), calls::CallRows::new(process));
        Ok(vec![Box::new(Both { process, work, calls })])
    }

    fn publish(&self) -> io::Result<Vec<PathBuf>> {
        self.database.publish()
    }
}

/// One process of the database.
#[derive(Clone, Copy)]
struct Process<'a> {
    rocpd: &'a Rocpd,
    source: &'a Source<'a>,
}

impl<'a> Process<'a> {
    /// The row of something that the process knows by `id`. For the first process they are equal.
    #[inline]
    fn id(self, id: impl Into<i64>) -> i64 {
        ID_STRIDE * i64::from(self.source.seat.index) + id.into()
    }

    /// Rows of a table that has `nid` and `pid`.
    fn rows(self, table: &str, columns: &str) -> Rows<'a> {
        let process = &self.source.catalog.process;
        let node = self.rocpd.nodes.get(&process.host).copied().unwrap_or(0);
        let constants = [("nid", node), ("pid", self.id(process.pid))];
        Rows::new(&self.rocpd.database, &self.rocpd.table(table), columns, &constants)
    }

    fn insert(self, table: &str, columns: &str, values: &[Value]) -> io::Result<()> {
        let mut rows = self.rows(table, columns);
        rows.add(values)?;
        rows.flush()
    }
}

/// Every record has a row in `rocpd_event`, and a thread.
struct Events<'a> {
    process: Process<'a>,
    rows: Rows<'a>,
    words: StringIds<'a, &'static str>,
    threads: FxHashSet<u32>,
    latest_ns: u64,
}

/// The ids of a record's event and thread, and its times on the shared clock.
struct Stamp {
    event: i64,
    thread: i64,
    start: u64,
    end: u64,
}

impl<'a> Events<'a> {
    fn new(process: Process<'a>) -> Self {
        let Rocpd { database, .. } = process.rocpd;
        let (table, columns) = (process.rocpd.table("event"), "id, category_id, stack_id, extdata");
        let rows =
            Rows::new(database, &table, columns, &[("parent_stack_id", 0), ("correlation_id", 0)]);
        let words = StringIds::new(database);
        Self { process, rows, words, threads: FxHashSet::default(), latest_ns: 0 }
    }

    #[inline]
    fn add(
        &mut self,
        category: &'static str,
        (thread, correlation): (u32, u64),
        span: Span,
        extdata: &str,
    ) -> io::Result<Stamp> {
        let event = self.process.rocpd.events.fetch_add(1, Relaxed);
        self.rows.add(&values![event, self.words.word(category)?, correlation, extdata])?;
        self.threads.insert(thread);
        let shift_ns = self.process.source.seat.shift_ns;
        let [start, end] = [span.start_ns, span.end_ns].map(|ns| ns.wrapping_add(shift_ns));
        self.latest_ns = self.latest_ns.max(end);
        Ok(Stamp { event, thread: self.process.id(thread), start, end })
    }
}

struct Both<'a> {
    process: Process<'a>,
    work: work::WorkRows<'a>,
    calls: calls::CallRows<'a>,
}

impl Exporter for Both<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        self.work.finish()?;
        self.calls.finish()?;
        catalog::write(self.process, [&self.work.events, &self.calls.events], counts)?;
        Ok(Vec::new())
    }
}
