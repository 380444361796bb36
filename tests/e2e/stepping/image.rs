//! A snapshot's file as the memory of a process, with a stand-in for the GPU.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use hsatrace_waves::edit::Edit;
use hsatrace_waves::{Snapshot, Wave};
use tempfile::NamedTempFile;

pub const CODE: u64 = 0x7123_4567_8000;
/// Where the trap handler parks waves, at an `s_trap 2`.
pub const PARKING: u64 = CODE + 0x800;

// Control words.
pub const PC: u64 = 1;
const STATUS: u64 = 5;
const TRAPSTS: u64 = 6;
pub const TTMP: u64 = 16;

pub struct Image<'a> {
    pub file: NamedTempFile,
    first: &'a Snapshot<'a>,
}

impl<'a> Image<'a> {
    pub fn of(first: &'a Snapshot<'a>) -> Self {
        let file = NamedTempFile::new().unwrap();
        first.write(File::create(&file).unwrap()).unwrap();
        Self { file, first }
    }

    /// Each piece's address, and its place in the file, where only the checksum follows them.
    fn pieces(&self) -> impl Iterator<Item = (u64, Range<usize>)> {
        let mut end =
            self.file.as_file().metadata().unwrap().len() as usize - 4 - self.first.bytes();
        self.first.memory.pieces().map(move |(address, bytes)| {
            end += bytes.len();
            (address, end - bytes.len()..end)
        })
    }

    pub fn snapshot(&self) -> Snapshot<'static> {
        let (Snapshot { runtime, devices, queues, .. }, bytes) =
            (self.first, fs::read(&self.file).unwrap());
        let (runtime, devices, queues) = (*runtime, devices.clone(), queues.clone());
        let mut snapshot = Snapshot { runtime, devices, queues, ..Snapshot::default() };
        self.pieces().for_each(|(address, at)| snapshot.memory.insert(address, bytes[at].to_vec()));
        snapshot
    }

    pub fn offset(&self, address: u64) -> u64 {
        let (start, at) = self.pieces().take_while(|(start, _)| *start <= address).last().unwrap();
        assert!(address - start < at.len() as u64, "no memory at {address:#x}");
        at.start as u64 + address - start
    }

    pub fn get(&self, address: u64) -> u32 {
        let mut bytes = [0; 4];
        self.file.as_file().read_exact_at(&mut bytes, self.offset(address)).unwrap();
        u32::from_le_bytes(bytes)
    }

    pub fn pair(&self, address: u64) -> u64 {
        u64::from(self.get(address)) | u64::from(self.get(address + 4)) << 32
    }

    pub fn put(&self, address: u64, word: u32) {
        self.file.as_file().write_all_at(&word.to_le_bytes(), self.offset(address)).unwrap();
    }

    pub fn edit(&self, position: usize, change: impl FnOnce(&mut Edit)) {
        let snapshot = self.snapshot();
        let mut edit = Edit::of(&snapshot.decode().waves[position]).unwrap();
        change(&mut edit);
        edit.writes().for_each(|(address, word)| self.put(address, word));
    }

    /// What the GPU and the trap handler do to a wave that runs this many bytes and then traps.
    pub fn trap(&self, wave: &Wave, advance: u64, id: u32) {
        let change = |word, how: &dyn Fn(u32) -> u32| {
            self.put(control(wave, word), how(self.get(control(wave, word))));
        };
        let mut pc = self.pair(control(wave, PC)) + advance;
        change(TTMP + 6, &|old| old & 0x81ff_ffff | 1 << 30 | id << 25);
        change(STATUS, &|old| old | 1 << 13 | 1 << 18);
        if wave.device.gfx_version < 90400 {
            change(TTMP + 7, &|_| pc as u32);
            change(TTMP + 11, &|old| old & 0xff80_007f | ((pc >> 32) as u32) << 7);
            pc = PARKING;
        } else if id == 0 {
            change(TRAPSTS, &|old| old | 1 << 25);
        }
        change(PC, &|_| pc as u32);
        change(PC + 1, &|_| (pc >> 32) as u32);
    }
}

/// The address of one of a wave's control words.
pub fn control(wave: &Wave, word: u64) -> u64 {
    wave.saved.address + wave.saved.registers.len() as u64 - 128 + 4 * word
}
