//! The tracks of devices. Each agent is a made-up process, and each lane a made-up thread.

use super::events::{Events, Track};
use super::lanes::Lanes;
use crate::spelling;
use crate::text::put;
use hsatrace_capture::catalog::{AgentId, Catalog, QueueId, StreamId};
use hsatrace_capture::event::{Context, CopyKind, Direction, MemoryCopy, Ranges, Span};
use hsatrace_config::Settings;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::collections::BTreeSet;

/// Thread ids for the rows of streams, of queues, for the other rows, and for lanes that fit no range.
const STREAM_TIDS: u32 = 4_200_000;
const QUEUE_TIDS: u32 = 10_000_000;
const OTHER_TIDS: u32 = 1_000_000_000;
const SPARE_TIDS: u32 = 1_100_000_000;
const TIDS_PER_ROW: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Row {
    /// The ranges at one depth, of a stream or of the work that has none.
    Ranges(Option<StreamId>, u8),
    Stream(StreamId),
    Kernels(QueueId),
    Barriers(QueueId),
    Copies(Direction),
    Fills,
    WithoutTimes,
}

impl Row {
    pub fn of_copy(copy: &MemoryCopy) -> Self {
        if copy.kind == CopyKind::Fill { Row::Fills } else { Row::Copies(copy.direction) }
    }

    /// Work on a HIP stream goes on that stream's row, unless the settings say otherwise.
    #[inline]
    pub fn or_stream(self, context: &Context, settings: &Settings) -> Self {
        context.stream.filter(|_| !settings.group_by_queue).map_or(self, Row::Stream)
    }

    /// Perfetto ignores `thread_sort_index` and orders tracks by thread id.
    fn ordered_tid(self, agent: AgentId, lane: usize) -> Option<u32> {
        let of_queue = |queue: QueueId, row| (QUEUE_TIDS..OTHER_TIDS, 2 * u64::from(queue.0) + row);
        let of_agent = |row| (OTHER_TIDS..SPARE_TIDS, 10 * u64::from(agent.0) + row);
        let of_stream = |stream, row| {
            // Every GPU has a null stream of its own.
            let place = match stream {
                None => 2 * u64::from(agent.0 % 64),
                Some(StreamId(0)) => 2 * u64::from(agent.0 % 64) + 1,
                Some(StreamId(id)) => 128 + u64::from(id),
            };
            (STREAM_TIDS..QUEUE_TIDS, place * (Ranges::LIMIT as u64 + 1) + row)
        };
        let (range, row) = match self {
            Row::Ranges(stream, depth) => of_stream(stream, depth.into()),
            Row::Stream(stream) => of_stream(Some(stream), Ranges::LIMIT as u64),
            Row::Kernels(queue) => of_queue(queue, 0),
            Row::Barriers(queue) => of_queue(queue, 1),
            Row::Copies(direction) => of_agent(direction as u64),
            Row::Fills => of_agent(4),
            Row::WithoutTimes => of_agent(5),
        };
        let tid = u32::try_from(u64::from(range.start) + row * TIDS_PER_ROW + lane as u64).ok();
        tid.filter(|tid| range.contains(tid) && (lane as u64) < TIDS_PER_ROW)
    }

    pub fn name(self) -> String {
        match self {
            Row::Ranges(None, 0) => "Ranges".into(),
            Row::Ranges(None, depth) => format!("Ranges, depth {depth}"),
            Row::Ranges(Some(stream), 0) => format!("Stream {} ranges", stream.0),
            Row::Ranges(Some(stream), depth) => {
                format!("Stream {} ranges, depth {depth}", stream.0)
            }
            Row::Stream(stream) => format!("Stream {}", stream.0),
            Row::Kernels(queue) => format!("Queue {}", queue.0),
            Row::Barriers(queue) => format!("Queue {} barriers", queue.0),
            Row::Copies(Direction::HostToHost) => "Copies host to host".into(),
            Row::Copies(Direction::HostToDevice) => "Copies host to device".into(),
            Row::Copies(Direction::DeviceToHost) => "Copies device to host".into(),
            Row::Copies(Direction::DeviceToDevice) => "Copies device to device".into(),
            Row::Fills => "Fills".into(),
            Row::WithoutTimes => "Without times".into(),
        }
    }
}

#[derive(Default)]
struct RowLanes {
    lanes: Lanes,
    /// The thread id of each lane, and its formatted [`Track`].
    tracks: Vec<(u32, Vec<u8>)>,
}

pub struct Tracks {
    first_pid: u32,
    rows: FxHashMap<(AgentId, Row), RowLanes>,
    spare_tids: u32,
}

impl Tracks {
    pub fn new(first_pid: u32) -> Self {
        Self { first_pid, rows: FxHashMap::default(), spare_tids: 0 }
    }

    /// The formatted [`Track`] of a lane that is free during `span`. Instants need no room.
    #[inline]
    pub fn place(&mut self, agent: AgentId, kind: Row, span: Option<Span>) -> &[u8] {
        let row = self.rows.entry((agent, kind)).or_default();
        // An empty slice needs its moment to itself, or a viewer nests it in its neighbour.
        let lane = span.map_or(0, |Span { start_ns, end_ns }| {
            row.lanes.place(start_ns..end_ns.max(start_ns.saturating_add(1)))
        });
        if lane == row.tracks.len() {
            let tid = kind.ordered_tid(agent, lane).unwrap_or_else(|| {
                self.spare_tids += 1;
                SPARE_TIDS + self.spare_tids
            });
            let mut text = Vec::new();
            put!(&mut text, Track { pid: self.first_pid + u32::from(agent.0), tid });
            row.tracks.push((tid, text));
        }
        &row.tracks[lane].1
    }

    pub fn describe(&self, catalog: &Catalog, events: &mut Events) {
        let pid = |agent: AgentId| self.first_pid + u32::from(agent.0);
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|&(key, _)| key);
        for &(&(agent, row), lanes) in &rows {
            for (lane, &(tid, _)) in lanes.tracks.iter().enumerate() {
                let name = match lane {
                    0 => row.name(),
                    _ => format!("{} (lane {})", row.name(), lane + 1),
                };
                events.metadata("thread_name", pid(agent), tid, json!({"name": name}));
                events.metadata("thread_sort_index", pid(agent), tid, json!({"sort_index": tid}));
            }
        }
        for agent in rows.iter().map(|((agent, _), _)| *agent).collect::<BTreeSet<_>>() {
            let name = spelling::device_title(catalog, agent);
            events.metadata("process_name", pid(agent), 0, json!({"name": name}));
        }
    }
}
