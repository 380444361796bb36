//! A CSV file in rocprofv3's dialect: text in quotes, numbers bare, lines ending in LF.

use crate::file::{CHUNK_BYTES, Draft};
use crate::text::{Put, put};
use hsatrace_capture::event::Span;
use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

/// Appends values as fields, each followed by a comma.
macro_rules! fields {
    ($out:expr, $($value:expr),+ $(,)?) => { $crate::text::put!($out, $($value, ","),+) };
}
pub(crate) use fields;

pub struct Table {
    draft: Draft,
    /// Until the first row, since a table without rows gets no file.
    header: Option<&'static str>,
    text: Vec<u8>,
}

impl Table {
    /// `header` has the column names between commas.
    pub fn new(draft: Draft, header: &'static str) -> Self {
        Self { draft, header: Some(header), text: Vec::new() }
    }

    /// Adds the row that `fill` writes with [`fields!`].
    #[inline]
    pub fn row(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        if let Some(header) = self.header.take() {
            put!(&mut self.text, "\"", header.replace(',', "\",\""), "\"\n");
        }
        fill(&mut self.text);
        self.text.pop();
        self.text.push(b'\n');
        if self.text.len() >= CHUNK_BYTES { self.draft.drain(&mut self.text) } else { Ok(()) }
    }

    pub fn publish(&mut self) -> io::Result<Option<PathBuf>> {
        self.draft.drain(&mut self.text)?;
        self.draft.publish()
    }
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe leads.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// Text from the traced program.
pub struct Text<'a>(pub &'a str);

impl Put for Text<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        let text = inert(self.0);
        out.push(b'"');
        let start = out.len();
        out.resize(start + 2 * text.len(), 0);
        let (.., written) = csv_core::quote(text.as_bytes(), &mut out[start..], b'"', b'\\', true);
        out.truncate(start + written);
        out.push(b'"');
    }
}

/// Text of our own, which needs no escaping.
pub struct Word<'a>(pub &'a str);

impl Put for Word<'_> {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, "\"", self.0, "\"");
    }
}

/// The `Flags` column, which marks odd times.
pub struct Flags(pub Span);

impl Put for Flags {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        if self.0.is_inverted() { Word("INVERTED").put(out) } else { Word("").put(out) }
    }
}
