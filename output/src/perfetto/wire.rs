//! Protobuf fields, and the numbers that Perfetto's schema gives them.
//!
//! Most of an event repeats the one before, so its fields are kept as bytes and copied. A message
//! type would encode them anew each time.

use crate::text::{Put, put};

pub mod packet {
    /// The one field of a trace.
    pub const IN_TRACE: u32 = 1;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACK_DESCRIPTOR: u32 = 60;

    pub const STATE_CLEARED: u64 = 1;
    pub const NEEDS_STATE: u64 = 2;
}

pub mod event {
    pub const CATEGORY_IID: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const FLOW: u32 = 47;

    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const ANNOTATION_TEXTS: u32 = 29;

    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}

pub mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const NUMBER: u32 = 3;
    pub const TEXT: u32 = 6;
    pub const TEXT_IID: u32 = 17;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const CHILD_ORDERING: u32 = 11;
    pub const ORDER_RANK: u32 = 12;

    pub const EXPLICIT: u64 = 3;

    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
    pub const UNIT_NAME: u32 = 6;
}

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const DELIMITED: u32 = 2;

#[inline(always)]
fn varint(out: &mut Vec<u8>, value: u64) {
    const ONE_WORD: u64 = 1 << 56;
    match value {
        ..0x80 => out.push(value as u8),
        // Most of a trace is timestamps. Spreading their bits at once is faster than a loop.
        0x80..ONE_WORD => {
            let halves = (value & 0x0fff_ffff) | (value >> 28 << 32);
            let quarters = (halves & 0x3fff_0000_3fff) | (halves & 0x0fff_c000_0fff_c000) << 2;
            let bytes =
                (quarters & 0x007f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
            let spare = bytes.leading_zeros() / 8;
            let continued = 0x0080_8080_8080_8080 >> (8 * spare);
            out.extend_from_slice(&(bytes | continued).to_le_bytes());
            out.truncate(out.len() - spare as usize);
        }
        _ => put!(out, unsigned_varint::encode::u64(value, &mut Default::default())),
    }
}

#[inline(always)]
fn key(out: &mut Vec<u8>, field: u32, wire_type: u32) {
    varint(out, u64::from(field << 3 | wire_type));
}

pub struct Number(pub u32, pub u64);

impl Put for Number {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        key(out, self.0, VARINT);
        varint(out, self.1);
    }
}

pub struct Fixed(pub u32, pub u64);

impl Put for Fixed {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        key(out, self.0, FIXED_64);
        put!(out, self.1.to_le_bytes());
    }
}

pub struct Text<'a>(pub u32, pub &'a str);

impl Put for Text<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        key(out, self.0, DELIMITED);
        varint(out, self.1.len() as u64);
        put!(out, self.1);
    }
}

/// A field that holds whatever `fill` appends.
#[inline(always)]
pub fn message(out: &mut Vec<u8>, field: u32, fill: impl FnOnce(&mut Vec<u8>)) {
    framed(out, field, false, fill);
}

/// As [`message`]. A long one gets two bytes for its length, so that it need not be moved when
/// that is known. Perfetto's own library pads lengths in this way.
#[inline(always)]
pub fn framed(out: &mut Vec<u8>, field: u32, is_long: bool, fill: impl FnOnce(&mut Vec<u8>)) {
    key(out, field, DELIMITED);
    let room = 1 + usize::from(is_long);
    out.extend_from_slice(&[0; 2][..room]);
    let start = out.len();
    fill(out);
    match (out.len() - start, is_long) {
        (length @ ..0x80, false) => out[start - 1] = length as u8,
        (length @ ..0x4000, true) => {
            out[start - 2..start].copy_from_slice(&[length as u8 | 0x80, (length >> 7) as u8]);
        }
        _ => widen_length(out, start, room),
    }
}

fn widen_length(out: &mut Vec<u8>, start: usize, room: usize) {
    let (end, mut bytes) = (out.len(), unsigned_varint::encode::usize_buffer());
    let length = unsigned_varint::encode::usize(end - start, &mut bytes);
    out.extend_from_slice(&length[room..]);
    out.copy_within(start..end, start + length.len() - room);
    out[start - room..][..length.len()].copy_from_slice(length);
}

#[cfg(test)]
mod tests {
    #[test]
    fn varints_of_every_length_are_the_librarys() {
        for value in
            (0..64).flat_map(|shift| [1, u64::MAX, 0x5ac3_96e1_78d2_b40f].map(|it| it >> shift))
        {
            let mut ours = Vec::new();
            super::varint(&mut ours, value);
            assert_eq!(ours, unsigned_varint::encode::u64(value, &mut Default::default()));
        }
    }
}
