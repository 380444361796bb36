//! The rows of a query as a table, CSV or JSON. All three stream.

use super::Error;
use crate::view::table::{Cell, Table};
use rusqlite::Statement;
use rusqlite::types::ValueRef;
use serde_json::Value;
use std::io::{self, Write};

/// A table aligns this many rows at a time, under a heading each.
const PAGE_ROWS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Table,
    Csv,
    Json,
}

fn value(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

fn cell(value: Value) -> Cell {
    match value {
        Value::String(text) => Cell { text, value: None },
        Value::Null => Cell::text(""),
        number => Cell { text: number.to_string(), value: number.as_f64() },
    }
}

pub fn write(statement: &mut Statement, style: Style, out: &mut dyn Write) -> Result<(), Error> {
    let mut columns = Vec::<String>::new();
    for name in statement.column_names() {
        // A join repeats names, and JSON readers keep only one value of a key.
        let mut unique =
            [name.to_owned()].into_iter().chain((2..).map(|nth| format!("{name}:{nth}")));
        columns.extend(unique.find(|name| !columns.contains(name)));
    }
    let count = columns.len();
    let rows =
        statement.query_map([], |row| (0..count).map(|at| row.get_ref(at).map(value)).collect())?;
    let rows = rows.map(|row: rusqlite::Result<Vec<Value>>| row.map_err(Error::from));
    match style {
        Style::Table => as_table(columns, rows, out),
        Style::Csv => as_csv(&columns, rows, out),
        Style::Json => as_json(&columns, rows, out),
    }
}

trait Rows: Iterator<Item = Result<Vec<Value>, Error>> {}
impl<I: Iterator<Item = Result<Vec<Value>, Error>>> Rows for I {}

fn as_table(columns: Vec<String>, rows: impl Rows, out: &mut dyn Write) -> Result<(), Error> {
    let mut table = Table { title: String::new(), columns, rows: Vec::new() };
    let mut rows = rows.map(|row| Ok(row?.into_iter().map(cell).collect())).peekable();
    loop {
        table.rows = rows.by_ref().take(PAGE_ROWS).collect::<Result<_, Error>>()?;
        out.write_all(table.render(usize::MAX, usize::MAX).as_bytes())?;
        if rows.peek().is_none() {
            return Ok(());
        }
    }
}

fn as_csv(columns: &[String], rows: impl Rows, out: &mut dyn Write) -> Result<(), Error> {
    let mut writer = csv::Writer::from_writer(out);
    let heading = Ok(columns.iter().map(|name| name.as_str().into()).collect());
    for row in [heading].into_iter().chain(rows) {
        let fields = row?.into_iter().map(cell).map(|cell| match cell.value {
            Some(_) => cell.text,
            None => hsatrace_output::inert(&cell.text).into(),
        });
        writer.write_record(fields).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    Ok(writer.flush()?)
}

fn as_json(columns: &[String], rows: impl Rows, out: &mut dyn Write) -> Result<(), Error> {
    let keys = Vec::from_iter(columns.iter().map(|name| Value::from(name.as_str()).to_string()));
    write!(out, "[")?;
    for (at, row) in rows.enumerate() {
        let fields =
            Vec::from_iter(keys.iter().zip(row?).map(|(key, value)| format!("{key}:{value}")));
        write!(out, "{}\n{{{}}}", if at == 0 { "" } else { "," }, fields.join(","))?;
    }
    Ok(writeln!(out, "\n]")?)
}
