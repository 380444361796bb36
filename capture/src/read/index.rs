//! Finds the blocks of a capture file by their headers, stepping over damage.

use crate::format::block::{Content, FILE_HEADER_BYTES, HEADER_BYTES, Header, repair};
use crate::format::definition::Definitions;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub header: Header,
    pub payload_at: u64,
    /// Less than the header says if the file ends within the block.
    pub bytes_present: u32,
    /// It lies outside a window of time, and is read for the ends of what began in other blocks.
    pub gives_only_ends: bool,
}

/// Where payloads are read from: a file, or blocks recovered from the buffers.
pub trait Source {
    fn length(&self) -> io::Result<u64>;
    fn fill(&self, bytes: &mut [u8], at: u64) -> io::Result<()>;
}

impl Source for File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn fill(&self, bytes: &mut [u8], at: u64) -> io::Result<()> {
        self.read_exact_at(bytes, at)
    }
}

impl Source for Vec<u8> {
    fn length(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn fill(&self, bytes: &mut [u8], at: u64) -> io::Result<()> {
        bytes.copy_from_slice(&self[at as usize..][..bytes.len()]);
        Ok(())
    }
}

impl Block {
    pub fn is_whole(&self) -> bool {
        self.bytes_present == self.header.payload_bytes
    }

    /// Returns false if the payload is damaged. That of a cut block cannot be checked.
    pub fn load(&self, source: &dyn Source, payload: &mut Vec<u8>) -> io::Result<bool> {
        payload.resize(self.bytes_present as usize, 0);
        source.fill(payload, self.payload_at)?;
        Ok(!self.is_whole() || crc32fast::hash(payload) == self.header.payload_checksum)
    }
}

#[derive(Debug, Default)]
pub struct Index {
    pub blocks: Vec<Block>,
    /// Headers that were repaired, and stretches in which none could be read.
    pub damaged: u64,
    /// Where the last whole block ends.
    pub whole_bytes: u64,
    /// Whether bytes follow that.
    pub is_cut: bool,
}

impl Index {
    /// Lists the blocks of a capture file, up to the one numbered `last_number`.
    pub fn scan(file: &File, last_number: u64) -> io::Result<Self> {
        Self::scan_from(file, FILE_HEADER_BYTES as u64, last_number)
    }

    pub fn scan_from(source: &dyn Source, mut at: u64, last_number: u64) -> io::Result<Self> {
        let length = source.length()?;
        let mut index = Self { whole_bytes: at, ..Self::default() };
        let mut bytes = [0; HEADER_BYTES];
        while at + HEADER_BYTES as u64 <= length {
            source.fill(&mut bytes, at)?;
            let sound = repair(bytes);
            let header = sound.and_then(|sound| Header::decode(&sound));
            index.damaged += u64::from(header.is_none() || sound != Some(bytes));
            let Some(header) = header else {
                at = next_header(source, at + 1, length)?;
                continue;
            };
            if header.number > last_number {
                return Ok(index);
            }
            let payload_at = at + HEADER_BYTES as u64;
            at = length.min(payload_at + u64::from(header.payload_bytes));
            let bytes_present = (at - payload_at) as u32;
            let block = Block { header, payload_at, bytes_present, gives_only_ends: false };
            index.blocks.push(block);
            if block.is_whole() {
                index.whole_bytes = at;
            } else {
                index.is_cut = true;
            }
        }
        index.is_cut |= at < length;
        Ok(index)
    }

    pub fn last_whole_number(&self) -> u64 {
        self.blocks
            .iter()
            .filter(|block| block.is_whole())
            .map(|block| block.header.number)
            .max()
            .unwrap_or(0)
    }

    /// The definitions, and how many of their blocks are damaged.
    pub fn definitions(&self, source: &dyn Source) -> io::Result<(Definitions, u64)> {
        let mut definitions = Definitions::default();
        let damaged = self.add_definitions(source, &mut definitions)?;
        Ok((definitions, damaged))
    }

    pub fn add_definitions(
        &self,
        source: &dyn Source,
        definitions: &mut Definitions,
    ) -> io::Result<u64> {
        let (mut payload, mut previous, mut damaged) = (Vec::new(), None, 0);
        for block in self.blocks.iter().filter(|block| block.header.content == Content::Definitions)
        {
            if !block.load(source, &mut payload)? {
                damaged += 1;
            } else if previous.replace(block.header) != Some(block.header) {
                definitions.add_lines(&payload);
            }
        }
        Ok(damaged)
    }
}

fn next_header(source: &dyn Source, mut at: u64, length: u64) -> io::Result<u64> {
    const STEP: usize = 16 << 10;
    let mut bytes = Vec::new();
    while at < length {
        bytes.resize((length - at).min((STEP + HEADER_BYTES) as u64) as usize, 0);
        source.fill(&mut bytes, at)?;
        if let Some(offset) =
            bytes.windows(HEADER_BYTES).position(|window| Header::decode(window).is_some())
        {
            return Ok(at + offset as u64);
        }
        at += STEP as u64;
    }
    Ok(length)
}
