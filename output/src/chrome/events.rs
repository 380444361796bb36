//! Writes trace events into a file that two threads may share.

use crate::file::{CHUNK_BYTES, Draft};
use crate::text::{Micros, Put, Series, put};
use hsatrace_capture::event::Span;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::io;
use std::sync::Arc;

pub struct Events {
    draft: Arc<Mutex<Draft>>,
    /// Subtracted from every time, since a double cannot hold a machine's uptime in nanoseconds.
    base_ns: u64,
    shift_ns: u64,
    /// Each event starts with the comma that follows the one before.
    pub text: Vec<u8>,
    /// The latest time written so far.
    pub latest_ns: u64,
    times: Series,
    durations: Series,
}

impl Events {
    pub fn new(draft: Arc<Mutex<Draft>>, base_ns: u64, shift_ns: u64) -> Self {
        let (text, times, durations) = Default::default();
        Self { draft, base_ns, shift_ns, text, latest_ns: 0, times, durations }
    }

    /// On the file's clock.
    pub fn time(&self, ns: u64) -> u64 {
        ns.saturating_add(self.shift_ns).saturating_sub(self.base_ns)
    }

    /// Starts a complete event. The caller adds its track, name and arguments, and closes it.
    #[inline]
    pub fn open_slice(&mut self, span: Span) -> &mut Vec<u8> {
        let (start, end) = (self.time(span.start_ns), self.time(span.end_ns));
        self.latest_ns = self.latest_ns.max(span.start_ns).max(span.end_ns);
        let duration = Micros(self.durations.next(end.saturating_sub(start)));
        let start = Micros(self.times.next(start));
        put!(&mut self.text, ",\n{\"ph\":\"X\",\"ts\":", start, ",\"dur\":", duration);
        &mut self.text
    }

    /// Starts an instant event, like [`Self::open_slice`].
    pub fn open_instant(&mut self, ns: u64) -> &mut Vec<u8> {
        let time = Micros(self.times.next(self.time(ns)));
        self.latest_ns = self.latest_ns.max(ns);
        put!(&mut self.text, ",\n{\"ph\":\"i\",\"s\":\"t\",\"ts\":", time);
        &mut self.text
    }

    /// Starts one end of a slice that belongs to no thread, like [`Self::open_slice`].
    pub fn open_async(&mut self, phase: &str, id: u64, ns: u64) -> &mut Vec<u8> {
        let time = Micros(self.times.next(self.time(ns)));
        self.latest_ns = self.latest_ns.max(ns);
        put!(
            &mut self.text,
            ",\n{\"ph\":\"",
            phase,
            "\",\"id2\":{\"local\":",
            id,
            "},\"ts\":",
            time
        );
        &mut self.text
    }

    pub fn metadata(&mut self, name: &str, pid: u32, tid: u32, args: Value) {
        let event = json!({"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args});
        put!(&mut self.text, ",\n", event.to_string());
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.text.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Gives its memory back.
    pub fn rest(&mut self) -> io::Result<()> {
        self.flush().map(|()| self.text = Vec::new())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.draft.lock().drain(&mut self.text)
    }
}

/// A JSON string.
pub struct Text<'a>(pub &'a str);

impl Put for Text<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        // Unlike the library, this looks at many bytes at once.
        let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
        if !self.0.bytes().fold(false, |found, byte| found | is_special(byte)) {
            return put!(out, "\"", self.0, "\"");
        }
        serde_json::to_writer(out, self.0).expect("a string can always be written to memory");
    }
}

/// The members that place an event on a track.
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

impl Put for Track {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, ",\"pid\":", self.pid, ",\"tid\":", self.tid);
    }
}
