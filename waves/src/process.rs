//! This process's own memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Unlike a pointer, it reaches device memory and code, and a bad address is only an error.
pub struct Process(pub File);

impl Process {
    pub fn open(is_for_writing: bool) -> io::Result<Self> {
        // A copy is never descriptor 0, 1 or 2, to which a program writes even if they were closed.
        File::options()
            .read(true)
            .write(is_for_writing)
            .open("/proc/self/mem")?
            .try_clone()
            .map(Self)
    }

    pub fn word(&self, address: u64) -> io::Result<u32> {
        let mut bytes = [0; 4];
        self.0.read_exact_at(&mut bytes, address).map(|()| u32::from_le_bytes(bytes))
    }

    pub fn write(&self, words: impl IntoIterator<Item = (u64, u32)>) -> io::Result<()> {
        words.into_iter().try_for_each(|(at, word)| self.0.write_all_at(&word.to_le_bytes(), at))
    }
}
