//! Fuzz targets. `cargo xtask slow` runs them under libFuzzer, and the tests on seeded mutations.

mod parsers;
mod reader;
mod waves;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use peak_alloc::PeakAlloc;
use tempfile::TempDir;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

pub struct Target {
    pub name: &'static str,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    feed: fn(&Scratch, &[u8]),
}

pub const TARGETS: [Target; 3] = [
    Target { name: "reader", seeds: reader::seeds, feed: reader::feed },
    Target { name: "parsers", seeds: parsers::seeds, feed: parsers::feed },
    Target { name: "waves", seeds: waves::seeds, feed: waves::feed },
];

impl Target {
    /// Panics if the code under test does, or takes memory out of proportion to the input.
    pub fn check(&self, scratch: &Scratch, input: &[u8]) {
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        (self.feed)(scratch, input);
        let taken = HEAP.peak_usage().saturating_sub(before);
        assert!(taken < (1 << 20) + 512 * input.len(), "{taken} bytes for {}", input.len());
    }
}

/// A folder for the inputs, which the code under test takes by path.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(TempDir::with_prefix("hsatrace-fuzz-").unwrap())
    }
}

impl Scratch {
    /// Overwrites in place, since ext4 flushes a file that was emptied first.
    fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        let file = File::options().write(true).create(true).truncate(false).open(&path).unwrap();
        file.write_all_at(bytes, 0).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        path
    }
}
