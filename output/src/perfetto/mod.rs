//! `_results.pftrace`: Perfetto's own format, which is much smaller than JSON and has counters.

mod calls;
mod canvas;
mod counters;
mod lanes;
mod sequence;
mod wire;
mod work;

use crate::lineup::Lineup;
use crate::source::Source;
use crate::stream::{Exporter, Sink};
use crate::summary;
use crate::text::put;
use crate::timeline::{Part, process_name};
use hsatrace_capture::event::Counts;
use sequence::{Category, Key, Name, Sequence, Track};
use std::io;
use std::path::PathBuf;
use wire::{Number, Text, message, packet, track};

pub const SUFFIX: &str = "_results.pftrace";

/// Viewers choose the order of real processes, and pids repeat across hosts. So the processes of
/// a job are plain tracks under this one.
const JOB: Track = Track(1);

/// What a file starts with.
pub fn head(lineup: &Lineup) -> Vec<u8> {
    let mut out = Vec::new();
    if lineup.members.len() > 1 {
        let aligned = lineup.alignment().map_or("", |_| ", hosts aligned by wall clock");
        let name = format!("{} processes{aligned}", lineup.members.len());
        message(&mut out, packet::IN_TRACE, |out| {
            put!(out, Number(packet::SEQUENCE, 1));
            message(out, packet::TRACK_DESCRIPTOR, |out| {
                put!(out, Number(track::UUID, JOB.0), Text(track::NAME, &name));
                put!(out, Number(track::CHILD_ORDERING, track::EXPLICIT));
            });
        });
    }
    out
}

pub struct Perfetto<'a> {
    source: &'a Source<'a>,
    process: Track,
    work: work::WorkTracks<'a>,
    calls: calls::CallTracks<'a>,
}

impl<'a> Perfetto<'a> {
    pub fn new(source: &'a Source, part: &'a Part) -> io::Result<Self> {
        let Source { seat, catalog, .. } = *source;
        let name = process_name(&catalog.process, seat.has_neighbours);
        let [mut work, calls] = [false, true].map(|side| Sequence::new(part, seat, side));
        let process = match seat.has_neighbours {
            true => work.child(JOB, &name, seat.index),
            false => work.track(|out| {
                message(out, track::PROCESS, |out| {
                    put!(out, Number(track::PID, catalog.process.pid.into()));
                    put!(out, Text(track::PROCESS_NAME, &name));
                });
            }),
        };
        work.flush()?;
        let work = work::WorkTracks::new(source, work, process);
        Ok(Self { source, process, work, calls: calls::CallTracks::new(source, calls, process) })
    }
}

impl Exporter for Perfetto<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        let Source { capture, catalog, seat, .. } = *self.source;
        self.work.finish();
        let sequence = &mut self.work.canvas.sequence;
        self.calls.finish(sequence.latest_ns)?;

        let line = summary::counts_line(counts);
        let is_incomplete = summary::is_incomplete(capture, counts);
        let name = if is_incomplete { format!("Incomplete trace: {line}") } else { line };
        let notes = summary::remarks(capture, counts).join("; ");
        let part_start_ns = sequence.part.times.start.saturating_sub(seat.shift_ns);
        let start_ns =
            (catalog.process.start_ns).max(part_start_ns).max(self.source.filter.first_ns());
        let track = sequence.child(self.process, "hsatrace", 0);
        sequence.instant(track, start_ns, |out| {
            put!(out, Category::Tracer, Name::Plain(&name), Key::Notes.text(&notes));
        });
        sequence.flush()?;
        Ok(Vec::new())
    }
}
