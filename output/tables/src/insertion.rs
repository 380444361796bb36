//! A prepared statement whose texts SQLite reads in place. rusqlite has it copy each of them,
//! which was a third of an export's time.

use rusqlite::{Connection, Error, Result, ffi};
use std::ffi::CStr;
use std::ops::Range;
use std::ptr;

pub enum Cell {
    Null,
    Integer(i64),
    Text(Range<usize>),
}

/// It must be dropped before its connection, and used by one thread at a time, as that is.
pub struct Insertion {
    statement: *mut ffi::sqlite3_stmt,
    /// The integer that each parameter still holds, if any. Most are as in the rows before.
    bound: Vec<Option<i64>>,
}

// SAFETY: SQLite ties a statement to no thread.
unsafe impl Send for Insertion {}

impl Insertion {
    /// # Safety
    /// The connection outlives the statement, and no other thread uses it while this one is used.
    pub unsafe fn prepare(connection: &Connection, sql: &str) -> Result<Self> {
        let (mut statement, text) = (ptr::null_mut(), sql.as_ptr().cast());
        // SAFETY: the connection is open, and the text has this length.
        unsafe {
            let (handle, length) = (connection.handle(), sql.len() as i32);
            let code =
                ffi::sqlite3_prepare_v2(handle, text, length, &mut statement, ptr::null_mut());
            check(handle, code, ffi::SQLITE_OK)?;
            let bound = vec![None; ffi::sqlite3_bind_parameter_count(statement) as usize];
            Ok(Self { statement, bound })
        }
    }

    /// `cells` has a value for each parameter, and its texts lie in `text`.
    pub fn run(&mut self, cells: &[Cell], text: &str) -> Result<()> {
        assert_eq!(self.bound.len(), cells.len());
        // SAFETY: the statement is valid. Every text is replaced before each step, so SQLite
        // reads no text of an earlier call, and it does not free a static one.
        unsafe {
            let handle = ffi::sqlite3_db_handle(self.statement);
            for ((place, cell), bound) in (1..).zip(cells).zip(&mut self.bound) {
                let integer = if let Cell::Integer(number) = cell { Some(*number) } else { None };
                if std::mem::replace(bound, integer) == integer && integer.is_some() {
                    continue;
                }
                let code = match cell {
                    Cell::Null => ffi::sqlite3_bind_null(self.statement, place),
                    Cell::Integer(number) => {
                        ffi::sqlite3_bind_int64(self.statement, place, *number)
                    }
                    Cell::Text(at) => {
                        let text = &text.as_bytes()[at.clone()];
                        let (start, length) = (text.as_ptr().cast(), text.len() as i32);
                        ffi::sqlite3_bind_text(
                            self.statement,
                            place,
                            start,
                            length,
                            ffi::SQLITE_STATIC(),
                        )
                    }
                };
                check(handle, code, ffi::SQLITE_OK)?;
            }
            let done = check(handle, ffi::sqlite3_step(self.statement), ffi::SQLITE_DONE);
            ffi::sqlite3_reset(self.statement);
            done
        }
    }
}

impl Drop for Insertion {
    fn drop(&mut self) {
        // SAFETY: the statement is valid, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.statement) };
    }
}

/// # Safety
/// The connection is open.
#[inline]
unsafe fn check(connection: *mut ffi::sqlite3, code: i32, expected: i32) -> Result<()> {
    if code == expected {
        return Ok(());
    }
    // SAFETY: an open connection always has a message.
    let message = unsafe { CStr::from_ptr(ffi::sqlite3_errmsg(connection)) };
    Err(Error::SqliteFailure(ffi::Error::new(code), Some(message.to_string_lossy().into())))
}
