//! Turns the words of chunks into blocks, for the writer and for recovery alike.

use super::loose_ends::LooseEnds;
use super::totals::Totals;
use crate::buffers::Class;
use crate::catalog::Ending;
use crate::format::block::{Content, Header, TARGET_PAYLOAD_BYTES};
use crate::format::codec::Encoder;
use crate::format::definition::{Definition, Omitted};
use crate::record::{self, Head, Kind};

#[derive(Default)]
pub struct Packer {
    header: Header,
    encoder: Encoder,
    lines: Vec<u8>,
    loose_ends: LooseEnds,
    pub totals: Totals,
}

impl Packer {
    /// Whether a chunk of this class can join the block in hand.
    pub fn accepts(&self, class: Class) -> bool {
        self.is_empty()
            || (self.header.content == content_of(class)
                && self.payload().len() < TARGET_PAYLOAD_BYTES)
    }

    pub fn is_empty(&self) -> bool {
        self.payload().is_empty()
    }

    fn payload(&self) -> &[u8] {
        match self.header.content {
            Content::Definitions => &self.lines,
            Content::Work | Content::Calls => self.encoder.bytes(),
        }
    }

    pub fn add(&mut self, class: Class, words: &[u64]) {
        self.header.content = content_of(class);
        let mut records = record::split(words);
        while let Some((kind, head, words)) = records.next() {
            match (kind, words.len()) {
                // The same code, made for the commonest records.
                (Kind::Dispatch, 8) => self.add_record(Kind::Dispatch, head, &words[..8]),
                (Kind::Dispatch, 9) => self.add_record(Kind::Dispatch, head, &words[..9]),
                (Kind::Completion, 3) => self.add_record(Kind::Completion, head, &words[..3]),
                // Those of HIP's launch calls.
                (Kind::Call, 8) => self.add_record(Kind::Call, head, &words[..8]),
                (Kind::Call, 12) => self.add_record(Kind::Call, head, &words[..12]),
                (Kind::Call, 14) => self.add_record(Kind::Call, head, &words[..14]),
                (Kind::Call, 15) => self.add_record(Kind::Call, head, &words[..15]),
                (Kind::Call, _) => self.add_record(Kind::Call, head, words),
                (Kind::Text, _) => {
                    self.lines.extend(
                        words.iter().flat_map(|word| word.to_le_bytes()).take(head.id() as usize),
                    );
                    self.lines.push(b'\n');
                }
                // Its end is the next record, and says all that this one does.
                (Kind::Entered | Kind::Marker, _)
                    if records.clone().next().is_some_and(|next| {
                        matches!(next.0, Kind::Call | Kind::Marker) && next.2[1] == words[1]
                    }) => {}
                _ => self.add_record(kind, head, words),
            }
        }
    }

    #[inline(always)]
    fn add_record(&mut self, kind: Kind, head: Head, words: &[u64]) {
        match kind {
            Kind::Dispatch | Kind::Copy => self.header.work += 1,
            Kind::Call => self.header.calls += 1,
            Kind::Barrier | Kind::Marker => self.header.others += 1,
            Kind::Memory => {
                self.header.others += 1;
                self.header.memory += 1;
            }
            Kind::Completion | Kind::Entered | Kind::Text => {}
        }
        self.totals.add(kind, head, words);
        self.loose_ends.add(kind, head, words);
        self.encoder.push(kind, head, words);
    }

    /// Appends the block in hand to `out`, and starts a new one.
    ///
    /// Definitions are stored twice: every other block depends on them, and damage must cost one block only.
    pub fn finish(&mut self, number: u64, between_ns: [u64; 2], out: &mut Vec<u8>) -> Header {
        let ([since_ns, until_ns], links) = (between_ns, self.loose_ends.finish(number));
        let mut header = Header { number, since_ns, until_ns, links, ..self.header };
        for _ in 0..if header.content == Content::Definitions { 2 } else { 1 } {
            header.frame(self.payload(), out);
        }
        self.header = Header::default();
        self.encoder.clear();
        self.lines.clear();
        header
    }
}

/// Appends blocks that hold `definitions`. They belong to no chunk, so they repeat the `number` of
/// the last block that did.
pub fn frame_definitions(
    definitions: impl IntoIterator<Item = Definition>,
    number: u64,
    out: &mut Vec<u8>,
) {
    let mut packer = Packer::default();
    for definition in definitions {
        definition.lines(|line| {
            if !packer.accepts(Class::Definitions) {
                packer.finish(number, [0, 0], out);
            }
            packer.lines.extend(line.iter().chain(b"\n"));
        });
    }
    if !packer.is_empty() {
        packer.finish(number, [0, 0], out);
    }
}

/// Appends the last blocks of a capture. The very last stands alone, so that any cut shows.
pub fn frame_end(omitted: Omitted, ending: Ending, number: u64, out: &mut Vec<u8>) {
    frame_definitions([Definition::Omitted(omitted)], number, out);
    Definition::End(ending).lines(|line| Header { number, ..Header::default() }.frame(line, out));
}

fn content_of(class: Class) -> Content {
    match class {
        Class::Definitions => Content::Definitions,
        Class::Calls => Content::Calls,
        Class::Submissions | Class::Completions => Content::Work,
    }
}
