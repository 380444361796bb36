//! A sequence of packets, with its own names and tracks. Several take turns in one file.

use super::wire::{
    Fixed, Number, Text, annotation, event, framed, interned, message, packet, track,
};
use crate::file::CHUNK_BYTES;
use crate::lineup::Seat;
use crate::text::{Put, put};
use crate::timeline::Part;
use hsatrace_capture::event::Span;
use rustc_hash::FxHashMap;
use std::io;

/// Marker texts can all differ. Past this many names, they are written out each time.
const MOST_INTERNED_TEXTS: usize = 1 << 16;

macro_rules! interned_words {
    ($name:ident { $($variant:ident = $word:literal,)* }) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant,)* }

        impl $name {
            const WORDS: &[&str] = &[$($word),*];
        }
    };
}

// Where rocprofv3 has a category or an argument, it is spelled alike.
interned_words!(Category {
    Kernel = "kernel_dispatch",
    Copy = "memory_copy",
    Barrier = "barrier",
    Hsa = "hsa_api",
    Hip = "hip_api",
    Rccl = "rccl_api",
    Marker = "marker_api",
    GpuRange = "gpu_range",
    Unfinished = "unfinished",
    Tracer = "hsatrace",
});

interned_words!(Key {
    Agent = "agent",
    Correlation = "corr_id",
    Begin = "begin_ns",
    Delta = "delta_ns",
    End = "end_ns",
    Dispatch = "dispatch_id",
    GridSize = "grid_size",
    WorkgroupSize = "workgroup_size",
    Grid = "grid",
    Workgroup = "workgroup",
    Vgprs = "VGPR_Count",
    AccumVgprs = "Accum_VGPR_Count",
    Sgprs = "SGPR_Count",
    Lds = "LDS_Block_Size",
    Scratch = "Scratch_Size",
    Stream = "stream_ID",
    Queue = "queue",
    Range = "range",
    RangeId = "range_id",
    Work = "kernels_and_copies",
    Operation = "operation",
    OperationBytes = "operation_bytes",
    Graph = "graph_exec_id",
    GraphLaunch = "graph_launch",
    GraphPosition = "graph_position",
    Bytes = "copy_bytes",
    Source = "src_agent",
    Destination = "dst_agent",
    Method = "method",
    WaitsOn = "waits_on",
    Arguments = "arguments",
    Result = "result",
    Stack = "stack",
    Status = "status",
    Error = "error",
    Notes = "notes",
});

impl Put for Category {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, Number(event::CATEGORY_IID, *self as u64 + 1));
    }
}

/// An event's argument.
pub struct Argument<F>(Key, F);

impl Key {
    #[inline(always)]
    pub fn number(self, value: impl Into<u64>) -> Argument<Number> {
        Argument(self, Number(annotation::NUMBER, value.into()))
    }

    pub fn text(self, value: &str) -> Argument<Text<'_>> {
        Argument(self, Text(annotation::TEXT, value))
    }
}

impl<F: Put> Put for Argument<F> {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        message(
            out,
            event::ANNOTATION,
            #[inline(always)]
            |out| {
                put!(out, Number(annotation::NAME_IID, self.0 as u64 + 1), self.1);
            },
        );
    }
}

pub enum Name<'a> {
    Interned(u64),
    Plain(&'a str),
}

impl Put for Name<'_> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Interned(iid) => put!(out, Number(event::NAME_IID, iid)),
            Self::Plain(text) => put!(out, Text(event::NAME, text)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Track(pub u64);

pub struct Sequence<'a> {
    pub part: &'a Part,
    pub seat: Seat,
    id: u64,
    bytes: Vec<u8>,
    names: FxHashMap<Box<str>, u64>,
    texts: u64,
    tracks: u64,
    /// The latest time written so far, on the process's own clock.
    pub latest_ns: u64,
}

impl<'a> Sequence<'a> {
    /// `side` tells a process's two sequences apart.
    pub fn new(part: &'a Part, seat: Seat, side: bool) -> Self {
        // The file's head is the first sequence.
        let id = 2 + 2 * u64::from(seat.index) + u64::from(side);
        let (bytes, names) = Default::default();
        let mut sequence = Self { part, seat, id, bytes, names, texts: 0, tracks: 0, latest_ns: 0 };
        sequence.packet(|out| {
            put!(out, Number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
            message(out, packet::INTERNED_DATA, |out| {
                let tables = [
                    (interned::CATEGORIES, Category::WORDS),
                    (interned::ANNOTATION_NAMES, Key::WORDS),
                ];
                for (table, words) in tables {
                    (1..).zip(words).for_each(|(iid, word)| intern(out, table, iid, word));
                }
            });
        });
        sequence
    }

    #[inline(always)]
    fn packet(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        message(
            &mut self.bytes,
            packet::IN_TRACE,
            #[inline(always)]
            |out| {
                put!(out, Number(packet::SEQUENCE, self.id));
                fill(out);
            },
        );
    }

    pub fn name<'t>(&mut self, text: &'t str) -> Name<'t> {
        if let Some(&iid) = self.names.get(text) {
            return Name::Interned(iid);
        }
        if self.names.len() >= MOST_INTERNED_TEXTS {
            return Name::Plain(text);
        }
        let iid = self.names.len() as u64 + 1;
        self.names.insert(text.into(), iid);
        self.define(interned::EVENT_NAMES, iid, text);
        Name::Interned(iid)
    }

    /// An argument that any number of events can have for a few bytes each.
    pub fn interned(&mut self, key: Key, text: &str) -> Argument<Number> {
        self.texts += 1;
        self.define(interned::ANNOTATION_TEXTS, self.texts, text);
        Argument(key, Number(annotation::TEXT_IID, self.texts))
    }

    fn define(&mut self, table: u32, iid: u64, text: &str) {
        self.packet(|out| {
            put!(out, Number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE));
            message(out, packet::INTERNED_DATA, |out| intern(out, table, iid, text));
        });
    }

    /// A new track, which `describe` gives its fields.
    pub fn track(&mut self, describe: impl FnOnce(&mut Vec<u8>)) -> Track {
        self.tracks += 1;
        let uuid = self.tracks << 24 | self.id;
        self.packet(|out| {
            message(out, packet::TRACK_DESCRIPTOR, |out| {
                put!(out, Number(track::UUID, uuid));
                describe(out);
            });
        });
        Track(uuid)
    }

    /// Children are shown by rising `rank`. Viewers join the lanes that share a name.
    pub fn child(&mut self, parent: Track, name: &str, rank: u32) -> Track {
        self.track(|out| put!(out, Child(parent, name, rank)))
    }

    pub fn counter_track(&mut self, parent: Track, name: &str, rank: u32, unit: &str) -> Track {
        self.track(|out| {
            put!(out, Child(parent, name, rank));
            message(out, track::COUNTER, |out| put!(out, Text(track::UNIT_NAME, unit)));
        })
    }

    #[inline(always)]
    fn event(&mut self, ns: u64, kind: u64, track: Track, fill: impl FnOnce(&mut Vec<u8>)) {
        self.latest_ns = self.latest_ns.max(ns);
        let timestamp = ns.wrapping_add(self.seat.shift_ns);
        let is_described = matches!(kind, event::BEGIN | event::INSTANT);
        framed(
            &mut self.bytes,
            packet::IN_TRACE,
            is_described,
            #[inline(always)]
            |out| {
                put!(out, Number(packet::SEQUENCE, self.id), Number(packet::TIMESTAMP, timestamp));
                if is_described {
                    put!(out, Number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE));
                }
                framed(
                    out,
                    packet::TRACK_EVENT,
                    is_described,
                    #[inline(always)]
                    |out| {
                        put!(out, Number(event::TYPE, kind), Number(event::TRACK, track.0));
                        fill(out);
                    },
                );
            },
        );
    }

    /// One that ends before its start is drawn with no length.
    #[inline(always)]
    pub fn slice(&mut self, track: Track, span: Span, describe: impl FnOnce(&mut Vec<u8>)) {
        self.event(span.start_ns, event::BEGIN, track, describe);
        self.event(span.end_ns.max(span.start_ns), event::END, track, |_| {});
    }

    pub fn instant(&mut self, track: Track, ns: u64, describe: impl FnOnce(&mut Vec<u8>)) {
        self.event(ns, event::INSTANT, track, describe);
    }

    #[inline]
    pub fn counter(&mut self, track: Track, ns: u64, value: u64) {
        self.event(ns, event::COUNTER, track, |out| put!(out, Number(event::COUNTER_VALUE, value)));
    }

    /// An arrow leads through the slices that have this, in order of time.
    #[inline]
    pub fn flow(&self, correlation: u64) -> Fixed {
        Fixed(event::FLOW, u64::from(self.seat.index) << 44 ^ correlation)
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.bytes.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Gives its memory back.
    pub fn rest(&mut self) -> io::Result<()> {
        self.flush().map(|()| self.bytes = Vec::new())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.part.draft.lock().drain(&mut self.bytes)
    }
}

/// The fields that give a track its parent, name and rank.
struct Child<'a>(Track, &'a str, u32);

impl Put for Child<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, Number(track::PARENT, self.0.0), Text(track::NAME, self.1));
        put!(out, Number(track::ORDER_RANK, self.2.min(i32::MAX as u32).into()));
        put!(out, Number(track::CHILD_ORDERING, track::EXPLICIT));
    }
}

fn intern(out: &mut Vec<u8>, table: u32, iid: u64, text: &str) {
    message(out, table, |out| put!(out, Number(interned::IID, iid), Text(interned::NAME, text)));
}
