//! A database that appears whole or not at all, and is filled in batches of rows.

use crate::value::{Value, values};
use hsatrace_capture::keep_reserve;
use hsatrace_output::Prefix;
use hsatrace_output::file::{cannot_write, temporary_beside};
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use rustc_hash::FxHashMap;
use std::io;
use std::path::PathBuf;
use tempfile::NamedTempFile;

/// One statement for many rows spares SQLite most of its work for each.
const ROWS_PER_STATEMENT: usize = 128;
/// Asking a network file system for its free space costs a round trip.
const USES_PER_CHECK: u64 = 64;
/// The ids of one process among several start at a multiple of this, as RPD's pids do.
pub const ID_STRIDE: i64 = 10_000_000;

struct Open {
    connection: Connection,
    /// After the connection, so that it is removed once that has closed.
    temporary: NamedTempFile,
    uses: u64,
}

pub struct Database {
    path: PathBuf,
    /// This much of the disk stays free.
    reserve: u64,
    open: Mutex<Option<Open>>,
    strings: Mutex<FxHashMap<Box<str>, i64>>,
    string_table: String,
}

impl Database {
    /// `string_table` has the columns `id` and `string`.
    pub fn create(
        prefix: &Prefix,
        suffix: &str,
        schema: &str,
        string_table: String,
    ) -> io::Result<Self> {
        let (path, reserve) = (prefix.path(suffix), prefix.reserve());
        let temporary = temporary_beside(&path).map_err(|error| cannot_write(&path, error))?;
        // Nobody else knows the file, and a failed one is thrown away. Lustre and NFS may lack locks.
        let connection = Connection::open_with_flags_and_vfs(
            std::path::absolute(&temporary)?,
            Default::default(),
            "unix-none",
        );
        let connection =
            connection.map_err(|error| cannot_write(&path, io::Error::other(error)))?;
        connection.set_prepared_statement_cache_capacity(64);
        let open = Mutex::new(Some(Open { connection, temporary, uses: 0 }));
        let database = Self { path, reserve, open, strings: Mutex::default(), string_table };
        database.run(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
             PRAGMA foreign_keys = OFF; BEGIN",
        )?;
        database.run(schema)?;
        Ok(database)
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        let mut open = self.open.lock();
        let open = open.as_mut().ok_or_else(|| io::Error::other("the database is closed"))?;
        if open.uses.is_multiple_of(USES_PER_CHECK) {
            let room = keep_reserve(open.temporary.as_file(), self.reserve, 0);
            room.map_err(|error| cannot_write(&self.path, error))?;
        }
        open.uses += 1;
        work(&open.connection).map_err(|error| cannot_write(&self.path, io::Error::other(error)))
    }

    /// For statements of our own. Text from a program is only ever bound to a parameter.
    pub fn run(&self, statements: &str) -> io::Result<()> {
        self.with(|connection| connection.execute_batch(statements))
    }

    pub fn insert(&self, table: &str, columns: &str, values: &[Value]) -> io::Result<()> {
        let mut rows = Rows::new(self, table, columns, &[]);
        rows.add(values)?;
        rows.flush()
    }

    /// The id of a text in the table of strings.
    pub fn string(&self, text: &str) -> io::Result<i64> {
        let mut strings = self.strings.lock();
        if let Some(&id) = strings.get(text) {
            return Ok(id);
        }
        let id = strings.len() as i64 + 1;
        self.insert(&self.string_table, "id, string", &values![id, text])?;
        strings.insert(text.into(), id);
        Ok(id)
    }

    pub fn publish(&self) -> io::Result<Vec<PathBuf>> {
        self.run("COMMIT")?;
        let Some(Open { connection, temporary, .. }) = self.open.lock().take() else {
            return Ok(Vec::new());
        };
        let closed = connection.close().map_err(|(_, error)| io::Error::other(error));
        closed
            .and_then(|()| Ok(temporary.persist(&self.path)?))
            .map_err(|error| cannot_write(&self.path, error))?;
        Ok(vec![self.path.clone()])
    }
}

enum Cell {
    Null,
    Integer(i64),
    Text(std::ops::Range<usize>),
}

/// Rows on their way into one table.
pub struct Rows<'a> {
    database: &'a Database,
    head: String,
    /// The parameters and constants of one row.
    row: String,
    width: usize,
    full_statement: String,
    cells: Vec<Cell>,
    text: String,
}

impl<'a> Rows<'a> {
    /// `constants` are further columns, which have one value in every row.
    pub fn new(
        database: &'a Database,
        table: &str,
        columns: &str,
        constants: &[(&str, i64)],
    ) -> Self {
        let width = columns.split(',').count();
        let names = String::from_iter(constants.iter().map(|(name, _)| format!(", {name}")));
        let values = String::from_iter(constants.iter().map(|(_, value)| format!(",{value}")));
        // With FAIL, a statement need not be able to undo its earlier rows.
        let head = format!("INSERT OR FAIL INTO {table} ({columns}{names}) VALUES ");
        let row = format!("({}{values})", vec!["?"; width].join(","));
        let (full_statement, cells, text) = Default::default();
        Self { database, head, row, width, full_statement, cells, text }
    }

    #[inline]
    pub fn add(&mut self, values: &[Value]) -> io::Result<()> {
        debug_assert_eq!(values.len(), self.width, "{}", self.head);
        self.cells.extend(values.iter().map(|value| match *value {
            Value::Null => Cell::Null,
            Value::Integer(number) => Cell::Integer(number),
            Value::Text(text) => {
                self.text.push_str(text);
                Cell::Text(self.text.len() - text.len()..self.text.len())
            }
        }));
        if self.cells.len() == ROWS_PER_STATEMENT * self.width { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let statement = |rows| self.head.clone() + &vec![&*self.row; rows].join(",");
        let (rows, partial) = match self.cells.len() / self.width {
            0 => return Ok(()),
            ROWS_PER_STATEMENT => (ROWS_PER_STATEMENT, None),
            _ => (1, Some(statement(1))),
        };
        if partial.is_none() && self.full_statement.is_empty() {
            self.full_statement = statement(rows);
        }
        self.database.with(|connection| {
            let sql = partial.as_ref().unwrap_or(&self.full_statement);
            let mut statement = connection.prepare_cached(sql)?;
            for cells in self.cells.chunks(rows * self.width) {
                for (place, cell) in (1_usize..).zip(cells) {
                    let value = match cell {
                        Cell::Null => ValueRef::Null,
                        Cell::Integer(number) => ValueRef::Integer(*number),
                        Cell::Text(at) => ValueRef::Text(self.text[at.clone()].as_bytes()),
                    };
                    statement.raw_bind_parameter(place, value)?;
                }
                statement.raw_execute()?;
            }
            Ok(())
        })?;
        self.cells.clear();
        self.text.clear();
        Ok(())
    }
}

/// Remembers the ids of strings by a key that is cheaper than their text.
pub struct StringIds<'a, K>(&'a Database, FxHashMap<K, i64>);

impl<'a, K: std::hash::Hash + Eq> StringIds<'a, K> {
    pub fn new(database: &'a Database) -> Self {
        Self(database, FxHashMap::default())
    }

    #[inline]
    pub fn get<T: AsRef<str>>(&mut self, key: K, text: impl FnOnce() -> T) -> io::Result<i64> {
        if let Some(&id) = self.1.get(&key) {
            return Ok(id);
        }
        let id = self.0.string(text().as_ref())?;
        self.1.insert(key, id);
        Ok(id)
    }
}

impl StringIds<'_, &'static str> {
    #[inline]
    pub fn word(&mut self, word: &'static str) -> io::Result<i64> {
        self.get(word, || word)
    }
}
