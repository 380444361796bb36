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
pub struct Insertion(*mut ffi::sqlite3_stmt);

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
            check(handle, code, ffi::SQLITE_OK).map(|()| Self(statement))
        }
    }

    /// `cells` has a value for each parameter, and its texts lie in `text`.
    pub fn run(&mut self, cells: &[Cell], text: &str) -> Result<()> {
        // SAFETY: the statement is valid. Every parameter is bound anew before each step, so SQLite
        // reads no text of an earlier call, and it does not free a static one.
        unsafe {
            assert_eq!(ffi::sqlite3_bind_parameter_count(self.0) as usize, cells.len());
            let handle = ffi::sqlite3_db_handle(self.0);
            for (place, cell) in (1..).zip(cells) {
                let code = match cell {
                    Cell::Null => ffi::sqlite3_bind_null(self.0, place),
                    Cell::Integer(number) => ffi::sqlite3_bind_int64(self.0, place, *number),
                    Cell::Text(at) => {
                        let text = &text.as_bytes()[at.clone()];
                        let (start, length) = (text.as_ptr().cast(), text.len() as i32);
                        ffi::sqlite3_bind_text(self.0, place, start, length, ffi::SQLITE_STATIC())
                    }
                };
                check(handle, code, ffi::SQLITE_OK)?;
            }
            let done = check(handle, ffi::sqlite3_step(self.0), ffi::SQLITE_DONE);
            ffi::sqlite3_reset(self.0);
            done
        }
    }
}

impl Drop for Insertion {
    fn drop(&mut self) {
        // SAFETY: the statement is valid, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.0) };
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
