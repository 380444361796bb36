//! A database that appears whole or not at all, and is filled in batches of rows.

use crate::insertion::{Cell, Insertion};
use crate::value::{Value, values};
use hsatrace_capture::keep_reserve;
use hsatrace_output::Prefix;
use hsatrace_output::file::{cannot_write, temporary_beside};
use parking_lot::Mutex;
use rusqlite::Connection;
use rustc_hash::FxHashMap;
use std::io;
use std::path::PathBuf;
use tempfile::NamedTempFile;

/// One statement for many rows spares SQLite most of its work for each.
const ROWS_PER_STATEMENT: usize = 64;
/// Each process of a job has statements of its own.
const MOST_STATEMENTS: usize = 64;
/// Asking a network file system for its free space costs a round trip.
const USES_PER_CHECK: u64 = 64;
/// The ids of one process among several start at a multiple of this, as RPD's pids do.
pub const ID_STRIDE: i64 = 10_000_000;

struct Open {
    /// For one row and for many, by the start of the statement and the text of a row. Before the
    /// connection, so that they are dropped first.
    insertions: FxHashMap<(String, String), [Option<Insertion>; 2]>,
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
        let open = Mutex::new(Some(Open {
            insertions: FxHashMap::default(),
            connection,
            temporary,
            uses: 0,
        }));
        let database = Self { path, reserve, open, strings: Mutex::default(), string_table };
        database.run(
            "PRAGMA page_size = 65536; PRAGMA cache_size = 128; PRAGMA journal_mode = OFF;
             PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN",
        )?;
        database.run(schema)?;
        Ok(database)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Open) -> rusqlite::Result<T>) -> io::Result<T> {
        let mut open = self.open.lock();
        let open = open.as_mut().ok_or_else(|| io::Error::other("the database is closed"))?;
        if open.uses.is_multiple_of(USES_PER_CHECK) {
            let room = keep_reserve(open.temporary.as_file(), self.reserve, 0);
            room.map_err(|error| cannot_write(&self.path, error))?;
        }
        open.uses += 1;
        work(open).map_err(|error| cannot_write(&self.path, io::Error::other(error)))
    }

    /// For statements of our own. Text from a program is only ever bound to a parameter.
    pub fn run(&self, statements: &str) -> io::Result<()> {
        self.with(|open| open.connection.execute_batch(statements))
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
        let Some(Open { insertions, connection, temporary, .. }) = self.open.lock().take() else {
            return Ok(Vec::new());
        };
        drop(insertions);
        let closed = connection.close().map_err(|(_, error)| io::Error::other(error));
        closed
            .and_then(|()| Ok(temporary.persist(&self.path)?))
            .map_err(|error| cannot_write(&self.path, error))?;
        Ok(vec![self.path.clone()])
    }
}

/// Rows on their way into one table.
pub struct Rows<'a> {
    database: &'a Database,
    /// The start of the statement, and the parameters and constants of one row.
    sql: (String, String),
    width: usize,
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
        let (cells, text) = Default::default();
        Self { database, sql: (head, row), width, cells, text }
    }

    #[inline(always)]
    pub fn add(&mut self, values: &[Value]) -> io::Result<()> {
        debug_assert_eq!(values.len(), self.width, "{}", self.sql.0);
        for value in values {
            let cell = match *value {
                Value::Null => Cell::Null,
                Value::Integer(number) => Cell::Integer(number),
                Value::Text(text) => {
                    self.text.push_str(text);
                    Cell::Text(self.text.len() - text.len()..self.text.len())
                }
            };
            self.cells.push(cell);
        }
        if self.cells.len() == ROWS_PER_STATEMENT * self.width { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let rows = match self.cells.len() / self.width {
            0 => return Ok(()),
            ROWS_PER_STATEMENT => ROWS_PER_STATEMENT,
            _ => 1,
        };
        self.database.with(|Open { insertions, connection, .. }| {
            if !insertions.contains_key(&self.sql) {
                if insertions.len() == MOST_STATEMENTS {
                    insertions.clear();
                }
                insertions.insert(self.sql.clone(), [None, None]);
            }
            let known = insertions.get_mut(&self.sql).expect("it was just added");
            let insertion = match &mut known[usize::from(rows > 1)] {
                Some(insertion) => insertion,
                empty => {
                    let sql = self.sql.0.clone() + &vec![&*self.sql.1; rows].join(",");
                    // SAFETY: it is kept under one lock with the connection, and is dropped first.
                    empty.insert(unsafe { Insertion::prepare(connection, &sql)? })
                }
            };
            self.cells.chunks(rows * self.width).try_for_each(|it| insertion.run(it, &self.text))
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
