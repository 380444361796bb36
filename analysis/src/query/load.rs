//! Fills the tables of `schema.sql`.

use super::Error;
use crate::model::Class;
use crate::names::Names;
use crate::scope::settings_for;
use hsatrace_capture::catalog::{AgentId, AgentKind, Catalog, Kernel};
use hsatrace_capture::event::*;
use hsatrace_capture::{Capture, Select};
use hsatrace_config::Settings;
use hsatrace_output::calls::Describer;
use hsatrace_output::{names, spelling};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement, params_from_iter};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::io;

/// In the order of `Loader::inserts`.
const TABLES: [&str; 4] = ["kernel_rows", "copies", "calls", "markers"];

pub struct Loader<'a> {
    inserts: Vec<Statement<'a>>,
    select: Select,
    names: Names,
}

fn number(value: impl Into<u64>) -> ValueRef<'static> {
    ValueRef::Integer(value.into() as i64)
}

fn optional(value: Option<impl Into<u64>>) -> ValueRef<'static> {
    value.map_or(ValueRef::Null, number)
}

impl<'a> Loader<'a> {
    pub fn new(database: &'a Connection, tables: &BTreeSet<String>) -> Result<Self, Error> {
        let insert = |table| {
            let columns = database.prepare(&format!("SELECT * FROM {table}"))?.column_count();
            database
                .prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))
        };
        let [kernels, copies, calls, markers] = TABLES.map(|table| tables.contains(table));
        Ok(Self {
            inserts: TABLES.into_iter().map(insert).collect::<Result<_, _>>()?,
            select: Select { kernels, copies, calls, markers, ..Select::default() },
            names: Names::default(),
        })
    }

    pub fn load(&mut self, capture: &Capture, given: &Settings) -> io::Result<Counts> {
        let catalog = capture.catalog();
        let settings = settings_for(catalog, given);
        let (mut describer, unknown) = (Describer::new(catalog), Kernel::default());
        let mut identities = FxHashMap::default();
        let visit = |event: Event| match event {
            Event::Dispatch(it) => {
                let kernel = catalog.kernels.get(&it.kernel).unwrap_or(&unknown);
                let (name, class) = *identities.entry(it.kernel).or_insert_with(|| {
                    let name = names::display(&kernel.symbol, settings.kernel_names);
                    (self.names.number(&name), Class::of_symbol(&kernel.symbol, &settings))
                });
                let ([x, y, z], [a, b, c]) = (it.grid, it.workgroup.map(u32::from));
                let sizes = [x, y, z, a, b, c, it.lds_bytes, it.scratch_bytes];
                let registers = [kernel.vgprs, kernel.accum_vgprs, kernel.sgprs];
                let node = if let Task::Graph(node) = it.context.task { Some(node) } else { None };
                let graph =
                    [node.map(|node| node.graph.0), node.map(|node| node.launch)].map(optional);
                let work = work(catalog, &it.origin, &it.context, it.outcome, it.agent);
                let rest = [number(it.queue.0), number(it.id)].into_iter();
                let rest = rest.chain(sizes.map(number)).chain(registers.map(number)).chain(graph);
                let class = class.in_task(&it.context.task).word().into();
                insert(&mut self.inserts[0], number(name), work.chain(rest).chain([class]))
            }
            Event::Copy(it) => {
                let direction =
                    spelling::direction(it.direction).trim_start_matches("MEMORY_COPY_");
                let ends = [it.source_agent, it.destination_agent].map(|agent| gpu(catalog, agent));
                let rest = [number(it.bytes), spelling::copy_method(it.kind).into()]
                    .into_iter()
                    .chain(ends);
                let work = work(catalog, &it.origin, &it.context, it.outcome, it.agent);
                insert(&mut self.inserts[1], direction.into(), work.chain(rest))
            }
            Event::Call(it) => {
                let text = describer.describe(it);
                let result = it.end_ns.filter(|_| !text.result.is_empty()).map(|_| text.result);
                let rest = [text.domain.into(), result.into(), text.arguments.into()];
                let common =
                    common(catalog, it.thread, it.correlation, Some(it.start_ns), it.end_ns);
                insert(
                    &mut self.inserts[2],
                    (*text.function).into(),
                    common.into_iter().chain(rest),
                )
            }
            Event::Marker(it) => {
                let kind = match it.kind {
                    MarkerKind::Mark => "MARK",
                    MarkerKind::Nested | MarkerKind::StartStop => "RANGE",
                    MarkerKind::Unmatched => "UNMATCHED",
                    MarkerKind::Control => "CONTROL",
                };
                let common =
                    common(catalog, it.thread, it.correlation, Some(it.start_ns), it.end_ns);
                let rest = [kind.into(), number(it.depth)];
                insert(&mut self.inserts[3], it.text.into(), common.into_iter().chain(rest))
            }
            Event::Barrier(_) | Event::Memory(_) => Ok(()),
        };
        let select = self.select;
        names::with_deep_stack(|| capture.read(select, visit))
    }

    pub fn finish(self, database: &Connection) -> Result<(), Error> {
        let mut insert = database.prepare("INSERT INTO kernel_names VALUES (?, ?)")?;
        for (id, name) in (0_u32..).zip(self.names.into_texts()) {
            insert.execute((id, name))?;
        }
        Ok(())
    }
}

fn insert<'a>(
    statement: &mut Statement,
    name: ValueRef<'a>,
    rest: impl Iterator<Item = ValueRef<'a>>,
) -> io::Result<()> {
    let values = [name].into_iter().chain(rest);
    statement.execute(params_from_iter(values)).map(drop).map_err(io::Error::other)
}

fn gpu(catalog: &Catalog, agent: AgentId) -> ValueRef<'static> {
    optional(catalog.agents.get(&agent).filter(|it| it.kind == AgentKind::Gpu).map(|it| it.index))
}

/// The columns that every table has after its first. What ends before it starts has no duration.
fn common<'a>(
    catalog: &'a Catalog,
    thread: u32,
    correlation: u64,
    start_ns: Option<u64>,
    end_ns: Option<u64>,
) -> [ValueRef<'a>; 8] {
    let duration_ns = start_ns.zip(end_ns).and_then(|(start, end)| end.checked_sub(start));
    let [start, end, duration] = [start_ns, end_ns, duration_ns].map(optional);
    let process = &catalog.process;
    [
        process.host.as_str().into(),
        number(process.pid),
        optional(process.rank),
        number(thread),
        number(correlation),
        start,
        end,
        duration,
    ]
}

/// Those that kernels and copies share.
fn work<'a>(
    catalog: &'a Catalog,
    origin: &Origin,
    context: &Context,
    outcome: Outcome,
    agent: AgentId,
) -> impl Iterator<Item = ValueRef<'a>> + use<'a> {
    let span = if let Outcome::Timed(span) = outcome { Some(span) } else { None };
    let (start_ns, end_ns) = span.map(|span| (span.start_ns, span.end_ns)).unzip();
    common(catalog, origin.thread, origin.correlation, start_ns, end_ns).into_iter().chain([
        number(origin.submit_ns),
        spelling::status(outcome).into(),
        gpu(catalog, agent),
        optional(context.stream.map(|stream| stream.0)),
        optional(context.ranges.last().map(|range| range.id)),
    ])
}
