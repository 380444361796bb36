//! SQL over captures, with SQLite.
//!
//! Only the tables that a query reads are filled, in a temporary database that spills to disk.

mod load;
mod output;

pub use output::Style;

use hsatrace_capture::Capture;
use hsatrace_config::Settings;
use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc;

const SCHEMA: &str = include_str!("schema.sql");
const NAME_ERRORS: [&str; 2] = ["no such table", "no such column"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Sql(rusqlite::Error),
    #[error(
        "{0}; the tables are kernels, copies, calls and markers, and `PRAGMA table_info(kernels)` lists columns"
    )]
    Name(rusqlite::Error),
    #[error("a query can only read, and must give a table")]
    NotReading,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) => Self::NotReading,
            _ if NAME_ERRORS.iter().any(|it| error.to_string().starts_with(it)) => {
                Self::Name(error)
            }
            _ => Self::Sql(error),
        }
    }
}

/// A query with its tables filled.
pub struct Query<'a> {
    database: Connection,
    sql: &'a str,
    /// What the captures lack.
    pub notes: BTreeSet<String>,
    /// Captures that are damaged, cut or unreadable.
    pub errors: Vec<String>,
}

impl<'a> Query<'a> {
    /// A bad query is refused before any capture is read.
    pub fn prepare(sql: &'a str, paths: &[PathBuf], settings: &Settings) -> Result<Self, Error> {
        let mut database = Connection::open("")?;
        database.execute_batch(SCHEMA)?;
        let tables = tables_read(&mut database, sql)?;
        let mut query = Self { database, sql, notes: BTreeSet::new(), errors: Vec::new() };
        let transaction = query.database.transaction()?;
        let mut loader = load::Loader::new(&transaction, &tables)?;
        for path in paths {
            match Capture::open(path) {
                Ok(capture) => {
                    let counts = loader.load(&capture, settings)?;
                    query.errors.extend(crate::scope::damage(&capture, &counts));
                    query.notes.extend(hsatrace_output::summary::notes(capture.catalog(), &counts));
                    if counts.filtered + counts.unseen + counts.lost > 0 {
                        query.notes.insert(hsatrace_output::summary::counts_line(&counts));
                    }
                }
                Err(error) => query.errors.push(error.to_string()),
            }
        }
        loader.finish(&transaction)?;
        transaction.commit()?;
        Ok(query)
    }

    pub fn write(&self, style: Style, out: &mut dyn Write) -> Result<(), Error> {
        output::write(&mut self.database.prepare(self.sql)?, style, out)
    }
}

fn tables_read(database: &mut Connection, sql: &str) -> Result<BTreeSet<String>, Error> {
    let (sender, tables) = mpsc::channel();
    database.authorizer(Some(move |context: AuthContext| match context.action {
        AuthAction::Read { table_name, .. } => {
            let _ = sender.send(table_name.to_ascii_lowercase());
            Authorization::Allow
        }
        AuthAction::Select
        | AuthAction::Recursive
        | AuthAction::Function { .. }
        | AuthAction::Pragma { pragma_name: "table_info", .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }))?;
    if !database.prepare(sql).map(|it| it.readonly() && it.column_count() > 0)? {
        return Err(Error::NotReading);
    }
    database.authorizer(None::<fn(AuthContext) -> Authorization>)?;
    Ok(tables.try_iter().collect())
}
