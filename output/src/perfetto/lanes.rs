//! A row of slices that may overlap.

use super::sequence::{Sequence, Track};
use crate::chrome::Lanes;
use hsatrace_capture::event::Span;

pub struct LaneTracks {
    parent: Track,
    name: String,
    rank: u32,
    lanes: Lanes,
    tracks: Vec<Track>,
    latest_start_ns: u64,
}

impl LaneTracks {
    pub fn new(parent: Track, name: String, rank: u32) -> Self {
        Self { parent, name, rank, lanes: Lanes::default(), tracks: Vec::new(), latest_start_ns: 0 }
    }

    /// A track that is free during `span`.
    #[inline]
    pub fn place(&mut self, sequence: &mut Sequence, Span { start_ns, end_ns }: Span) -> Track {
        // Events of one time are read in the order of the file, so the end of a slice that comes
        // late would close the neighbour that begins just then.
        let is_late = start_ns < self.latest_start_ns;
        self.latest_start_ns = self.latest_start_ns.max(start_ns);
        let end_ns = end_ns.saturating_add(is_late.into()).max(start_ns.saturating_add(1));
        let lane = self.lanes.place(start_ns..end_ns);
        self.track(sequence, lane)
    }

    /// For instants, which need no room.
    pub fn first(&mut self, sequence: &mut Sequence) -> Track {
        self.track(sequence, 0)
    }

    #[inline]
    fn track(&mut self, sequence: &mut Sequence, lane: usize) -> Track {
        if lane == self.tracks.len() {
            self.tracks.push(sequence.child(self.parent, &self.name, self.rank));
        }
        self.tracks[lane]
    }
}
