//! The tracks of devices. Each agent is a made-up process, and each lane a made-up thread.

use super::events::{Events, Track};
use super::lanes::Lanes;
use crate::spelling;
use crate::text::put;
use hsatrace_capture::catalog::{AgentId, Catalog, QueueId};
use hsatrace_capture::event::{Direction, Span};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::collections::BTreeSet;

/// Above every id that Linux gives out.
const FIRST_PID: u32 = 5_000_000;
const FIRST_TID: u32 = 6_000_000;

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Row {
    Kernels(QueueId),
    Barriers(QueueId),
    Copies(Direction),
    Fills,
    WithoutTimes,
}

impl Row {
    fn name(self) -> String {
        match self {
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

#[derive(Default)]
pub struct Tracks {
    rows: FxHashMap<(AgentId, Row), RowLanes>,
    lane_count: u32,
}

impl Tracks {
    /// The formatted [`Track`] of a lane that is free during `span`. Instants need no room.
    #[inline]
    pub fn place(&mut self, agent: AgentId, row: Row, span: Option<Span>) -> &[u8] {
        let row = self.rows.entry((agent, row)).or_default();
        // An empty slice needs its moment to itself, or a viewer nests it in its neighbour.
        let lane = span.map_or(0, |Span { start_ns, end_ns }| {
            row.lanes.place(start_ns..end_ns.max(start_ns.saturating_add(1)))
        });
        if lane == row.tracks.len() {
            let (tid, mut text) = (FIRST_TID + self.lane_count, Vec::new());
            put!(&mut text, Track { pid: pid(agent), tid });
            row.tracks.push((tid, text));
            self.lane_count += 1;
        }
        &row.tracks[lane].1
    }

    pub fn describe(&self, catalog: &Catalog, events: &mut Events) {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|&(key, _)| key);
        let mut order = 0;
        for &(&(agent, row), lanes) in &rows {
            for (lane, &(tid, _)) in lanes.tracks.iter().enumerate() {
                let name = match lane {
                    0 => row.name(),
                    _ => format!("{} (lane {})", row.name(), lane + 1),
                };
                order += 1;
                events.metadata("thread_name", pid(agent), tid, json!({"name": name}));
                events.metadata("thread_sort_index", pid(agent), tid, json!({"sort_index": order}));
            }
        }
        for agent in rows.iter().map(|((agent, _), _)| *agent).collect::<BTreeSet<_>>() {
            let name = match catalog.agents.get(&agent) {
                Some(known) => {
                    format!("{}: {} ({})", spelling::device(known), known.product, known.name)
                }
                None => format!("Agent {}", agent.0),
            };
            events.metadata("process_name", pid(agent), 0, json!({"name": name}));
        }
    }
}

fn pid(agent: AgentId) -> u32 {
    FIRST_PID + u32::from(agent.0)
}
