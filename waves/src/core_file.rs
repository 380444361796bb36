//! A snapshot as an ELF core, in the form that AMD's dbgapi reads.
//!
//! ```text
//! ELF header | program headers | notes | memory | CRC-32 of all before it
//! ```
//! AMD's note has the driver's state. Ours have `Notes` as JSON, and the code objects.

use crate::Snapshot;
use crate::code::{CodeObject, segments};
use crate::driver::{Device, Queue, Runtime};
use crate::memory::pop;
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};
use object::LittleEndian as LE;
use object::elf;
use std::borrow::Cow;
use std::io::{self, Write};

const AMD: &[u8] = b"AMDGPU\0";
const DRIVER_STATE: u32 = 33;
const OURS: &[u8] = b"HSATRACE\0";
const NOTES: u32 = 1;
const CODE_OBJECT: u32 = 2;

/// 64 bits, little-endian, the HSA ABI; a core, for an AMD GPU.
const IDENTITY: [u8; 20] = *b"\x7fELF\x02\x01\x01\x40\0\0\0\0\0\0\0\0\x04\0\xe0\0";
const HEADER_BYTES: u64 = 64;
const SEGMENT_BYTES: u64 = 56;
/// ELF counts segments in 16 bits.
pub(crate) const MOST_PIECES: usize = 65_000;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DriverState {
    format: u64,
    version: [u32; 2],
    runtime_bytes: u64,
    devices: u32,
    device_bytes: u32,
    queues: u32,
    queue_bytes: u32,
    runtime: Runtime,
}

#[derive(Debug, thiserror::Error)]
pub enum Damaged {
    #[error("it is not a snapshot of GPU waves")]
    Foreign,
    #[error("its checksum is wrong: it is damaged or cut short, or hsatrace did not write it")]
    Checksum,
    #[error("its {0} cannot be read")]
    Part(&'static str),
}

/// One note in three pieces, so that its `tail` is not copied.
fn note<'a>(owner: &[u8], kind: u32, head: &[u8], tail: &'a [u8]) -> [Cow<'a, [u8]>; 3] {
    let length = head.len() + tail.len();
    let padding = |length: usize| &[0; 3][..length.next_multiple_of(4) - length];
    let numbers = [owner.len() as u32, length as u32, kind];
    let start = [bytes_of(&numbers), owner, padding(owner.len()), head].concat();
    [start.into(), tail.into(), padding(length).into()]
}

impl<'a> Snapshot<'a> {
    pub fn write(&self, mut file: impl Write) -> io::Result<()> {
        let state = DriverState {
            format: 1,
            version: self.driver_version,
            runtime_bytes: size_of::<Runtime>() as u64,
            devices: self.devices.len() as u32,
            device_bytes: size_of::<Device>() as u32,
            queues: self.queues.len() as u32,
            queue_bytes: size_of::<Queue>() as u32,
            runtime: self.runtime,
        };
        let state =
            [bytes_of(&state), cast_slice(&self.devices), cast_slice(&self.queues)].concat();
        let mut notes = Vec::from(note(AMD, DRIVER_STATE, &state, &[]));
        notes.extend(note(OURS, NOTES, &serde_json::to_vec(&self.notes)?, &[]));
        for code in &self.code_objects {
            let numbers = [code.base, code.is_file.into(), code.uri.len() as u64];
            let head = [bytes_of(&numbers), code.uri.as_bytes()].concat();
            notes.extend(note(OURS, CODE_OBJECT, &head, &code.bytes));
        }

        let count = u16::try_from(1 + self.memory.pieces().len()).map_err(io::Error::other)?;
        let sizes = [HEADER_BYTES as u16, SEGMENT_BYTES as u16, count, 0, 0, 0];
        let offsets = [0, HEADER_BYTES, 0];
        let mut headers =
            [&IDENTITY, bytes_of(&1u32), bytes_of(&offsets), &[0; 4], bytes_of(&sizes)].concat();
        let mut offset = HEADER_BYTES + u64::from(count) * SEGMENT_BYTES;
        let mut add = |kind: u32, address: u64, length: usize, alignment: u64| {
            let length = length as u64;
            headers.extend(bytes_of(&[kind, libc::PF_R]));
            headers.extend(bytes_of(&[offset, address, 0, length, length, alignment]));
            offset += length;
        };
        add(libc::PT_NOTE, 0, notes.iter().map(|part| part.len()).sum(), 4);
        self.memory
            .pieces()
            .for_each(|(address, piece)| add(libc::PT_LOAD, address, piece.len(), 1));

        let mut sum = crc32fast::Hasher::new();
        let memory = self.memory.pieces().map(|(_, piece)| piece);
        for part in [&headers[..]].into_iter().chain(notes.iter().map(|part| &**part)).chain(memory)
        {
            sum.update(part);
            file.write_all(part)?;
        }
        file.write_all(&sum.finalize().to_le_bytes())?;
        file.flush()
    }

    pub fn parse(file: &'a [u8]) -> Result<Self, Damaged> {
        let (file, sum) = file.split_last_chunk().ok_or(Damaged::Foreign)?;
        if !file.starts_with(&IDENTITY) {
            return Err(Damaged::Foreign);
        }
        if crc32fast::hash(file) != u32::from_le_bytes(*sum) {
            return Err(Damaged::Checksum);
        }
        let (mut snapshot, mut end) = (Self::default(), 0);
        for segment in segments(file) {
            let (offset, length) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
            let bytes = file.get(offset as usize..).and_then(|rest| rest.get(..length as usize));
            let bytes = bytes.filter(|_| offset >= end).ok_or(Damaged::Part("segments"))?;
            end = offset + length;
            match segment.p_type.get(LE) {
                elf::PT_LOAD => snapshot.memory.insert(segment.p_vaddr.get(LE), bytes),
                elf::PT_NOTE => snapshot.read_notes(bytes).ok_or(Damaged::Part("notes"))?,
                _ => {}
            }
        }
        if snapshot.devices.is_empty() { Err(Damaged::Part("list of GPUs")) } else { Ok(snapshot) }
    }

    fn read_notes(&mut self, mut notes: &'a [u8]) -> Option<()> {
        while !notes.is_empty() {
            let [owner_bytes, body_bytes, kind] = pop::<[u32; 3]>(&mut notes)?;
            let mut padded = |length: u32| {
                notes.split_off(..(length as usize).next_multiple_of(4))?.get(..length as usize)
            };
            let (owner, mut body) = (padded(owner_bytes)?, padded(body_bytes)?);
            match (owner, kind) {
                (AMD, DRIVER_STATE) => {
                    let state: DriverState = pop(&mut body)?;
                    (self.driver_version, self.runtime) = (state.version, state.runtime);
                    self.devices =
                        (0..state.devices).map(|_| pop(&mut body)).collect::<Option<_>>()?;
                    self.queues =
                        (0..state.queues).map(|_| pop(&mut body)).collect::<Option<_>>()?;
                }
                (OURS, NOTES) => self.notes = serde_json::from_slice(body).ok()?,
                (OURS, CODE_OBJECT) => {
                    let [base, is_file, uri_bytes] = pop::<[u64; 3]>(&mut body)?;
                    let uri = String::from_utf8_lossy(body.split_off(..uri_bytes as usize)?).into();
                    let (is_file, bytes) = (is_file != 0, body.into());
                    self.code_objects.push(CodeObject { uri, base, is_file, bytes });
                }
                _ => {}
            }
        }
        Some(())
    }
}
