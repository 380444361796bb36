//! Turns the records of markers into events, and remembers the ranges that are open.

use crate::catalog::{Catalog, NameId};
use crate::event::{Event, Marker, MarkerKind, Span};
use crate::format::marker::{IS_NAMED, OPENS};
use crate::record::Head;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

#[derive(Default)]
pub struct Markers {
    /// By correlation id: head, start and words.
    open: BTreeMap<u64, (Head, u64, Vec<u64>)>,
    text: Vec<u8>,
}

impl Markers {
    /// `words` are at least the running ones.
    pub fn add(
        &mut self,
        head: Head,
        words: &[u64],
        span: Span,
        catalog: &Catalog,
        visit: &mut impl FnMut(Event) -> io::Result<()>,
    ) -> io::Result<()> {
        if head.tag() & OPENS != 0 {
            self.open.insert(words[1], (head, span.start_ns, words.to_vec()));
            return Ok(());
        }
        self.open.remove(&words[1]);
        self.emit(head, words, (span.start_ns, Some(span.end_ns)), catalog, visit)
    }

    /// Yields the ranges that were never closed.
    pub fn finish(
        mut self,
        catalog: &Catalog,
        visit: &mut impl FnMut(Event) -> io::Result<()>,
    ) -> io::Result<()> {
        std::mem::take(&mut self.open).into_values().try_for_each(|(head, start_ns, words)| {
            self.emit(head, &words, (start_ns, None), catalog, visit)
        })
    }

    fn emit(
        &mut self,
        head: Head,
        words: &[u64],
        (start_ns, end_ns): (u64, Option<u64>),
        catalog: &Catalog,
        visit: &mut impl FnMut(Event) -> io::Result<()>,
    ) -> io::Result<()> {
        let (&[_, correlation, _, depth_and_length, ref text @ ..], Some(kind)) =
            (words, MarkerKind::from_code(head.tag() & 15))
        else {
            return Ok(());
        };
        let (depth, length) = (depth_and_length as u32, (depth_and_length >> 32) as u32);
        let text = if head.tag() & IS_NAMED != 0 {
            Cow::Borrowed(catalog.name(NameId(length)))
        } else {
            self.text.clear();
            self.text.extend(text.iter().flat_map(|word| word.to_le_bytes()));
            self.text.truncate(length as usize);
            String::from_utf8_lossy(&self.text)
        };
        let thread = head.id();
        visit(Event::Marker(&Marker {
            kind,
            text: &text,
            thread,
            correlation,
            depth,
            start_ns,
            end_ns,
        }))
    }
}
