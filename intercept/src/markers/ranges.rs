//! The ranges that a thread has open.

use super::names::NameCache;
use crate::tracer::tracer;
use hsatrace_capture::catalog::NameId;
use hsatrace_capture::clock::HostTicks;
use hsatrace_capture::event::{self, Range};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

/// What the end of a range needs from its beginning.
#[derive(Clone, Copy)]
pub struct Opening {
    pub thread: u32,
    pub id: u64,
    pub depth: u32,
    pub start: HostTicks,
    pub is_recorded: bool,
    /// It matches `range_include`.
    pub is_selected: bool,
}

/// A start and stop range. Whoever stops it drops it.
pub struct Started {
    pub opening: Opening,
    pub text: Box<[u8]>,
}

struct Nested {
    opening: Opening,
    text_at: usize,
    name: Option<NameId>,
}

#[derive(Default)]
pub struct Ranges {
    /// Borrowed already only in a signal handler that interrupted a marker.
    open: RefCell<Open>,
    has_any: Cell<bool>,
}

#[derive(Default)]
pub struct Open {
    nested: Vec<Nested>,
    /// Those of the nested ranges, end to end.
    texts: Vec<u8>,
    started: Vec<Weak<Started>>,
    names: NameCache,
    /// What work is tied to; kept for its allocation.
    enclosing: Vec<Range>,
}

impl Ranges {
    /// Whether work may have ranges to carry.
    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.has_any.get()
    }

    #[inline(always)]
    pub fn change(&self, are_carried: bool, change: impl FnOnce(&mut Open)) {
        let Ok(mut open) = self.open.try_borrow_mut() else { return };
        change(&mut open);
        self.has_any.set(are_carried && !(open.nested.is_empty() && open.started.is_empty()));
    }

    #[inline(never)]
    pub fn put_words(&self, put: &mut dyn FnMut(u64)) {
        let Some(tracer) = tracer() else { return };
        self.change(true, |Open { nested, texts, started, names, enclosing }| {
            enclosing.clear();
            let mut end = texts.len();
            for Nested { opening, text_at, name } in nested.iter_mut().rev() {
                let name = *name.get_or_insert_with(|| names.id(&texts[*text_at..end], tracer));
                enclosing.push(Range { id: opening.id, name });
                end = *text_at;
            }
            if !started.is_empty() {
                started.retain(|range| range.strong_count() > 0);
                let latest =
                    started.iter().rev().take(event::Ranges::LIMIT).filter_map(Weak::upgrade);
                enclosing.extend(
                    latest.map(|it| Range { id: it.opening.id, name: names.id(&it.text, tracer) }),
                );
                enclosing.sort_unstable_by_key(|range| std::cmp::Reverse(range.id));
            }
            let (innermost, outer) = enclosing.split_at(enclosing.len().min(1));
            let outermost = outer.iter().rev().take(event::Ranges::LIMIT - 1);
            outermost.chain(innermost).for_each(|range| put(range.word()));
        });
    }
}

impl Open {
    #[inline(always)]
    pub fn depth(&self) -> u32 {
        self.nested.len() as u32
    }

    #[inline(always)]
    pub fn push(&mut self, opening: Opening, text: &[u8]) {
        self.nested.push(Nested { opening, text_at: self.texts.len(), name: None });
        self.texts.extend_from_slice(text);
    }

    /// False if there is none to end.
    #[inline(always)]
    pub fn pop(&mut self, end: impl FnOnce(Opening, &[u8])) -> bool {
        let Some(Nested { opening, text_at, .. }) = self.nested.pop() else { return false };
        end(opening, &self.texts[text_at..]);
        self.texts.truncate(text_at);
        true
    }

    pub fn start(&mut self, range: &Arc<Started>) {
        if self.started.len() == self.started.capacity() {
            self.started.retain(|range| range.strong_count() > 0);
            self.started.reserve(self.started.len());
        }
        self.started.push(Arc::downgrade(range));
    }
}
