//! Packs the records of one block. It knows of a record only how many running words its kind has.
//!
//! A record is the number of its head in the block's dictionary (0 and the eight bytes of the head
//! for a new one), then its words in groups of eight: a byte with a bit for each word that differs
//! from its prediction, and those differences as zigzag varints.
//!
//! A running word is predicted from the previous record of the kind: the first, a time, as unchanged,
//! and the others as moving on by their last step. Any other word is predicted to be as it was in
//! the previous record with the same head.
//!
//! A varint of n bytes, n up to 8, starts with n - 1 zero bits and a one. A zero byte precedes a full
//! 64-bit value. Unlike LEB128 this takes no branch for each byte.

use super::record::{Head, Kind, MAX_RUNNING_WORDS};
use rustc_hash::FxHashMap;

/// Varints are written and read eight bytes at a time, so buffers end with this much slack.
const SLACK: usize = 9;
/// The bits of a varint's value, by the number of its bytes after the first.
const VARINT_MASKS: [u64; 8] =
    [!0 >> 57, !0 >> 50, !0 >> 43, !0 >> 36, !0 >> 29, !0 >> 22, !0 >> 15, !0 >> 8];
const RECENT_HEADS: usize = 32;
const WINDOW_BYTES: usize = 256 + SLACK;

#[derive(Clone, Copy, Default)]
struct Running {
    predicted: [u64; MAX_RUNNING_WORDS],
    last: [u64; MAX_RUNNING_WORDS],
}

impl Running {
    #[inline(always)]
    fn learn<const N: usize>(&mut self, words: &[u64]) {
        for (index, &word) in words[..N].iter().enumerate() {
            let step = if index == 0 { 0 } else { word.wrapping_sub(self.last[index]) };
            // A long step is a jump to another queue or id range, and does not repeat.
            self.predicted[index] = word.wrapping_add(if step < 64 { step } else { 0 });
            self.last[index] = word;
        }
    }
}

/// The state that the encoder and the decoder keep alike.
#[derive(Default)]
struct Model {
    running: [Running; 16],
    /// Each head with its kind and the place of its latest words in `words`.
    entries: Vec<(Head, Kind, usize)>,
    words: Vec<u64>,
}

impl Model {
    fn clear(&mut self) {
        self.running = Default::default();
        self.entries.clear();
        self.words.clear();
    }

    fn add(&mut self, head: Head, kind: Kind) -> usize {
        self.entries.push((head, kind, self.words.len()));
        self.words.resize(self.words.len() + head.words() - 1, 0);
        self.entries.len() - 1
    }
}

/// Room for a record's head and one group. An index of one byte needs no check against it.
struct Window<'a> {
    bytes: &'a mut [u8; WINDOW_BYTES],
    at: u8,
}

impl Window<'_> {
    #[inline(always)]
    fn put_bytes(&mut self, word: u64, count: u8) {
        self.bytes[self.at.into()..][..8].copy_from_slice(&word.to_le_bytes());
        self.at += count;
    }

    #[inline(always)]
    fn put_varint(&mut self, value: u64) {
        let extra = match value {
            ..0x4000 => u8::from(value >= 0x80),
            0x4000..0x100_0000_0000_0000 => (value.ilog2() / 7) as u8,
            _ => {
                self.put_bytes(0, 1);
                return self.put_bytes(value, 8);
            }
        };
        self.put_bytes((value << 1 | 1) << extra, extra + 1);
    }

    /// Returns the bit for the group's mask.
    #[inline(always)]
    fn put_difference(&mut self, word: u64, predicted: u64) -> u8 {
        let difference = word.wrapping_sub(predicted) as i64;
        if difference != 0 {
            self.put_varint((difference << 1 ^ difference >> 63) as u64);
        }
        u8::from(difference != 0)
    }

    /// For words that are predicted to be as they were `before`. Returns their bits of the mask.
    #[inline(always)]
    fn put_changes(&mut self, words: &[u64], before: &mut [u64]) -> u8 {
        let mut mask = 0;
        for (bit, (&word, before)) in words.iter().zip(before).enumerate() {
            if word != *before {
                mask |= self.put_difference(word, std::mem::replace(before, word)) << bit;
            }
        }
        mask
    }
}

/// What a [`Window`] is for writing.
struct Cursor<'a> {
    bytes: &'a [u8; WINDOW_BYTES],
    at: u8,
}

impl<'a> Cursor<'a> {
    /// `padded` ends with a window of zeros, which is what a cursor past its payload reads.
    #[inline(always)]
    fn new(padded: &'a [u8], start: usize) -> Self {
        let window = &padded[start.min(padded.len() - WINDOW_BYTES)..];
        Self { bytes: window.first_chunk().expect("it is padded"), at: 0 }
    }

    #[inline(always)]
    fn peek_word(&self) -> u64 {
        u64::from_le_bytes(*self.bytes[self.at.into()..].first_chunk().expect("there is slack"))
    }

    #[inline(always)]
    fn take_word(&mut self) -> u64 {
        let word = self.peek_word();
        self.at += 8;
        word
    }

    #[inline(always)]
    fn take_byte(&mut self) -> u8 {
        let byte = self.bytes[usize::from(self.at)];
        self.at += 1;
        byte
    }

    #[inline(always)]
    fn take_varint(&mut self) -> u64 {
        let first = self.peek_word();
        self.at += 1;
        if first as u8 == 0 {
            return self.take_word();
        }
        let extra = first.trailing_zeros() % 8;
        self.at += extra as u8;
        first >> 1 >> extra & VARINT_MASKS[extra as usize]
    }

    #[inline(always)]
    fn take_difference(&mut self) -> u64 {
        let zigzag = self.take_varint();
        zigzag >> 1 ^ (zigzag & 1).wrapping_neg()
    }

    /// Changes the words that have a bit in `mask`.
    #[inline(always)]
    fn take_changes(&mut self, mut mask: u8, words: &mut [u64]) {
        while mask != 0 {
            let difference = self.take_difference();
            if let Some(word) = words.get_mut(mask.trailing_zeros() as usize) {
                *word = word.wrapping_add(difference);
            }
            mask &= mask - 1;
        }
    }

    /// Turns a head's latest `words`, of which `N` are running, into its next, as far as one group goes.
    #[inline(always)]
    fn take_first_group<const N: usize>(&mut self, running: &mut Running, words: &mut [u64]) {
        let mask = self.take_byte();
        // In registers, since a wide load of words that were just stored singly would stall.
        let mut settled = [0; N];
        for (bit, word) in settled.iter_mut().enumerate() {
            let difference = if mask >> bit & 1 == 0 { 0 } else { self.take_difference() };
            *word = running.predicted[bit].wrapping_add(difference);
        }
        running.learn::<N>(&settled);
        words[..N].copy_from_slice(&settled);
        self.take_changes(mask >> N, &mut words[N..]);
    }
}

#[inline(always)]
fn window_at(bytes: &mut Vec<u8>, start: usize) -> Window<'_> {
    if bytes.len() < start + WINDOW_BYTES {
        bytes.resize((start + WINDOW_BYTES).next_power_of_two(), 0);
    }
    Window { bytes: bytes[start..].first_chunk_mut().expect("it was just grown"), at: 0 }
}

#[derive(Default)]
pub struct Encoder {
    model: Model,
    dictionary: FxHashMap<u64, (u64, usize)>,
    /// Entries of the dictionary, found without hashing.
    recent: [(u64, (u64, usize)); RECENT_HEADS],
    bytes: Vec<u8>,
    length: usize,
}

impl Encoder {
    #[inline(always)]
    pub fn push(&mut self, kind: Kind, head: Head, words: &[u64]) {
        match kind.running_words() {
            5 => self.encode::<5>(kind, head, words),
            4 => self.encode::<4>(kind, head, words),
            2 => self.encode::<2>(kind, head, words),
            _ => self.encode::<0>(kind, head, words),
        }
    }

    /// The record has `N` running words.
    #[inline(always)]
    fn encode<const N: usize>(&mut self, kind: Kind, head: Head, words: &[u64]) {
        let (number, place) = self.look_up(kind, head);
        let before = &mut self.model.words[place..][..words.len()];
        let running = &mut self.model.running[kind.code() as usize];
        let mut window = window_at(&mut self.bytes, self.length);
        window.put_varint(number);
        if number == 0 {
            window.put_bytes(head.0, 8);
        }
        let (mask_at, mut mask) = (usize::from(window.at), 0);
        window.at += 1;
        for (bit, &word) in words[..N].iter().enumerate() {
            mask |= window.put_difference(word, running.predicted[bit]) << bit;
        }
        running.learn::<N>(words);
        // In calls and completions this is the time taken. The words after it seldom change.
        let varying = words.len().min(N + usize::from(N == 2));
        mask |= window.put_changes(&words[N..varying], &mut before[N..varying]) << N;
        window.bytes[mask_at] = mask;
        let pairs = words[varying..].iter().zip(&before[varying..]);
        if pairs.fold(0, |changed, (word, before)| changed | word ^ before) == 0
            && words.len() <= 8 * 9
        {
            window.put_bytes(0, (words.len().saturating_sub(1) / 8) as u8);
            self.length += usize::from(window.at);
            return;
        }
        let end = words.len().min(8);
        window.bytes[mask_at] |=
            window.put_changes(&words[varying..end], &mut before[varying..end]) << varying;
        self.length += usize::from(window.at);
        for (words, before) in words[end..].chunks(8).zip(before[end..].chunks_mut(8)) {
            let mut window = Window { at: 1, ..window_at(&mut self.bytes, self.length) };
            window.bytes[0] = window.put_changes(words, before);
            self.length += usize::from(window.at);
        }
    }

    /// The head's number, which is 0 if it is new, and the place of its latest words.
    #[inline(always)]
    fn look_up(&mut self, kind: Kind, head: Head) -> (u64, usize) {
        // Kernel ids count up, and so do the functions in the tag.
        let slot = (head.id() as usize + usize::from(head.tag()) + kind as usize) % RECENT_HEADS;
        match self.recent[slot] {
            (known, found) if known == head.0 => found,
            _ => self.look_up_slowly(kind, head, slot),
        }
    }

    #[inline(never)]
    fn look_up_slowly(&mut self, kind: Kind, head: Head, slot: usize) -> (u64, usize) {
        let (next, place) = (self.model.entries.len() as u64 + 1, self.model.words.len());
        let found = *self.dictionary.entry(head.0).or_insert_with(|| {
            self.model.add(head, kind);
            (next, place)
        });
        self.recent[slot] = (head.0, found);
        if found.0 == next { (0, place) } else { found }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn clear(&mut self) {
        self.model.clear();
        self.dictionary.clear();
        self.recent = Default::default();
        self.length = 0;
    }
}

#[derive(Default)]
pub struct Decoder {
    model: Model,
}

impl Decoder {
    /// Visits the whole records at the start of `payload`, and tells whether that was all of it.
    pub fn decode<E>(
        &mut self,
        payload: &mut Vec<u8>,
        mut visit: impl FnMut(Kind, Head, &[u64]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let end = payload.len();
        payload.resize(end + WINDOW_BYTES, 0);
        let padded = &payload[..];
        self.model.clear();
        let mut at = 0;
        while at < end {
            let mut cursor = Cursor::new(padded, at);
            // Most take one byte, and then the next read need not wait for this one.
            let number = match cursor.bytes[0] & 1 {
                1 => usize::from(cursor.take_byte() >> 1),
                _ => cursor.take_varint() as usize,
            };
            let entry = match number {
                0 => {
                    let head = Head(cursor.take_word());
                    let Some(kind) = head.kind() else { return Ok(false) };
                    self.model.add(head, kind)
                }
                number => number - 1,
            };
            let Some(&(head, kind, place)) = self.model.entries.get(entry) else {
                return Ok(false);
            };
            let words = &mut self.model.words[place..][..head.words() - 1];
            let running = &mut self.model.running[kind.code() as usize];
            match kind.running_words() {
                5 => cursor.take_first_group::<5>(running, words),
                4 => cursor.take_first_group::<4>(running, words),
                2 => cursor.take_first_group::<2>(running, words),
                _ => cursor.take_first_group::<0>(running, words),
            }
            at += usize::from(cursor.at);
            for group in words.get_mut(8..).unwrap_or_default().chunks_mut(8) {
                let mut cursor = Cursor::new(padded, at);
                let mask = cursor.take_byte();
                cursor.take_changes(mask, group);
                at += usize::from(cursor.at);
            }
            if at > end {
                return Ok(false);
            }
            visit(kind, head, words)?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    type Record = (Head, Vec<u64>);

    fn record() -> impl Strategy<Value = Record> {
        let word = (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift);
        // Most words of a real record are as they were in the last one.
        let changes = prop::collection::vec((0..80usize, word), 0..12);
        let length = prop::sample::select(&[5, 8, 9, 17, 72, 73]);
        (1..8u16, 0..2u32, length, changes).prop_map(|(kind, id, length, changes)| {
            let mut words = vec![0; length];
            changes.into_iter().for_each(|(at, word)| words[at % length] = word);
            (Head::new(Kind::from_code(kind).unwrap(), length + 1, 0, id), words)
        })
    }

    fn decode(bytes: &[u8]) -> (Vec<Record>, bool) {
        let mut records = Vec::new();
        let whole = Decoder::default().decode(&mut bytes.to_vec(), |_, head, words| {
            records.push((head, words.to_vec()));
            Ok::<(), ()>(())
        });
        (records, whole.unwrap())
    }

    proptest! {
        #[test]
        fn any_prefix_gives_exactly_its_whole_records(records in prop::collection::vec(record(), 1..24)) {
            let mut encoder = Encoder::default();
            let mut ends = Vec::new();
            for (head, words) in &records {
                encoder.push(head.kind().unwrap(), *head, words);
                ends.push(encoder.bytes().len());
            }
            for cut in 1..=encoder.bytes().len() {
                let whole = ends.iter().filter(|&&end| end <= cut).count();
                prop_assert_eq!(decode(&encoder.bytes()[..cut]), (records[..whole].to_vec(), ends.contains(&cut)));
            }
        }
    }
}
