//! Keeps a bounded sample of intervals: those that hold an instant of a regular grid.
//!
//! The grid starts at one nanosecond, which keeps everything, and doubles whenever the sample is
//! full. Coarser grids are subsets of finer ones, so two samples that were taken apart can be
//! joined: the instants in an overlap, times the spacing, estimate its length without bias.

use hsatrace_capture::event::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grid {
    doublings: u32,
}

impl Grid {
    pub fn spacing_ns(self) -> u64 {
        1 << self.doublings
    }

    /// The length of `span` as this grid sees it.
    #[inline]
    pub fn measure(self, span: Span) -> u64 {
        let instants =
            (span.end_ns >> self.doublings).saturating_sub(span.start_ns >> self.doublings);
        instants << self.doublings
    }
}

pub fn overlap(a: Span, b: Span) -> Span {
    Span { start_ns: a.start_ns.max(b.start_ns), end_ns: a.end_ns.min(b.end_ns) }
}

pub struct Sampler<T> {
    pub grid: Grid,
    pub kept: Vec<(Span, T)>,
    capacity: usize,
}

impl<T> Sampler<T> {
    pub fn new(capacity: usize) -> Self {
        Self { grid: Grid::default(), kept: Vec::new(), capacity }
    }

    #[inline]
    pub fn add(&mut self, span: Span, item: T) {
        if self.grid.measure(span) > 0 && self.capacity > 0 {
            self.kept.push((span, item));
            if self.kept.len() > self.capacity {
                self.thin();
            }
        }
    }

    #[cold]
    fn thin(&mut self) {
        while self.kept.len() > self.capacity / 4 * 3 && self.grid.doublings < 63 {
            self.grid.doublings += 1;
            self.kept.retain(|(span, _)| self.grid.measure(*span) > 0);
        }
        self.kept.truncate(self.capacity);
    }
}
