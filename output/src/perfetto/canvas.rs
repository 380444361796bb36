//! The tracks of a process's devices, each made when it is first drawn on.

use super::counters::Level;
use super::lanes::LaneTracks;
use super::sequence::{Category, Key, Sequence, Track};
use crate::chrome::Row;
use crate::spelling;
use crate::text::put;
use hsatrace_capture::catalog::{AgentId, Catalog, QueueId, StreamId};
use hsatrace_capture::event::{Origin, Outcome, Ranges, Span};
use rustc_hash::FxHashMap;

/// Devices follow the threads, whose rank is twice their id.
const DEVICE_RANKS: u32 = 1 << 24;

/// Its place within its device. The next rank is left for its counter.
fn rank(row: Row) -> u32 {
    let per_stream = Ranges::LIMIT as u32 + 1;
    let of_stream =
        |stream: Option<StreamId>| stream.map_or(0, |it| it.0 % (1 << 20) + 1) * per_stream;
    let of_queue = |queue: QueueId| (1 << 26) + 2 * (queue.0 % (1 << 26));
    2 * match row {
        Row::Ranges(stream, depth) => of_stream(stream) + u32::from(depth),
        Row::Stream(stream) => of_stream(Some(stream)) + per_stream - 1,
        Row::Kernels(queue) => of_queue(queue),
        Row::Barriers(queue) => of_queue(queue) + 1,
        Row::Copies(direction) => (1 << 28) + direction as u32,
        Row::Fills => (1 << 28) + 4,
        Row::WithoutTimes => (1 << 28) + 5,
    }
}

struct Devices<'a> {
    catalog: &'a Catalog,
    process: Track,
    tracks: FxHashMap<AgentId, Track>,
}

impl Devices<'_> {
    fn track(&mut self, sequence: &mut Sequence, agent: AgentId) -> Track {
        *self.tracks.entry(agent).or_insert_with(|| {
            let name = spelling::device_title(self.catalog, agent);
            sequence.child(self.process, &name, DEVICE_RANKS + u32::from(agent.0))
        })
    }
}

pub struct Canvas<'a> {
    pub sequence: Sequence<'a>,
    devices: Devices<'a>,
    rows: FxHashMap<(AgentId, Row), LaneTracks>,
    levels: FxHashMap<(AgentId, Row), Level>,
    allocated: FxHashMap<AgentId, Track>,
}

impl<'a> Canvas<'a> {
    pub fn new(catalog: &'a Catalog, sequence: Sequence<'a>, process: Track) -> Self {
        let (tracks, rows, levels, allocated) = Default::default();
        Self { sequence, devices: Devices { catalog, process, tracks }, rows, levels, allocated }
    }

    /// An instant, for which `span` is `None`, needs no room.
    #[inline]
    fn place(&mut self, (agent, row): (AgentId, Row), span: Option<Span>) -> Track {
        let Self { sequence, devices, .. } = self;
        let new = || LaneTracks::new(devices.track(sequence, agent), row.name(), rank(row));
        let lanes = self.rows.entry((agent, row)).or_insert_with(new);
        match span {
            Some(span) => lanes.place(sequence, span),
            None => lanes.first(sequence),
        }
    }

    #[inline]
    pub fn slice(&mut self, row: (AgentId, Row), span: Span, describe: impl FnOnce(&mut Vec<u8>)) {
        let track = self.place(row, Some(span));
        self.sequence.slice(track, span, describe);
    }

    /// Draws work, or marks its submission if it has no times. `describe` adds its name.
    #[inline]
    pub fn draw(
        &mut self,
        row: (AgentId, Row),
        category: Category,
        origin: Origin,
        outcome: Outcome,
        describe: impl FnOnce(&mut Vec<u8>),
    ) {
        let correlation = Key::Correlation.number(origin.correlation);
        let Outcome::Timed(span) = outcome else {
            let track = self.place((row.0, Row::WithoutTimes), None);
            return self.sequence.instant(track, origin.submit_ns, |out| {
                describe(out);
                put!(out, Category::Unfinished, correlation);
                put!(out, Key::Status.text(spelling::status(outcome)));
                put!(out, Key::Error.text(&spelling::error(outcome)));
            });
        };
        // With skewed clocks, the arrow would lead from the work to its call.
        let has_arrow = origin.has_call && origin.submit_ns <= span.start_ns;
        let flow = has_arrow.then(|| self.sequence.flow(origin.correlation));
        self.slice(row, span, |out| {
            describe(out);
            put!(out, category, flow, correlation);
            put!(out, Key::Begin.number(span.start_ns), Key::Delta.number(span.duration_ns()));
            if span.is_inverted() {
                put!(out, Key::Status.text("INVERTED"), Key::End.number(span.end_ns));
            }
        });
    }

    /// Adds to a queue's depth, or to the bandwidth of a kind of copy, for a while.
    #[inline]
    pub fn raise(&mut self, agent: AgentId, row: Row, from_ns: u64, until_ns: u64, amount: u64) {
        let Self { sequence, devices, .. } = self;
        let level = self.levels.entry((agent, row)).or_insert_with(|| {
            let is_queue = matches!(row, Row::Kernels(_));
            let (what, unit) = if is_queue { ("depth", "kernels") } else { ("bandwidth", "B/s") };
            let (device, name) = (devices.track(sequence, agent), format!("{} {what}", row.name()));
            Level::new(sequence.counter_track(device, &name, rank(row) + 1, unit))
        });
        level.add(sequence, from_ns, until_ns, amount);
    }

    pub fn set_allocated(&mut self, agent: AgentId, ns: u64, bytes: u64) {
        let Self { sequence, devices, .. } = self;
        let track = *self.allocated.entry(agent).or_insert_with(|| {
            let device = devices.track(sequence, agent);
            sequence.counter_track(device, "Allocated memory", u32::MAX, "B")
        });
        sequence.counter(track, ns, bytes);
    }

    pub fn finish(&mut self) {
        self.levels.values_mut().for_each(|level| level.finish(&mut self.sequence));
    }
}
