//! A marker's record: start, correlation, ticks taken, the text's length with the depth, and the text.
//!
//! A range has two, each whole: one when it opens and one when it closes.

use super::record::Kind;
use crate::Stream;
use crate::catalog::NameId;
use crate::clock::HostTicks;
use crate::event::MarkerKind;

/// A longer text is stored as a name.
pub const MAX_MARKER_BYTES: usize = 4096;

/// In the tag: the range has opened.
pub(crate) const OPENS: u16 = 1 << 15;
/// In the tag: the length is a [`NameId`], and no text follows.
pub(crate) const IS_NAMED: u16 = 1 << 14;

#[derive(Clone, Copy, Debug)]
pub enum MarkerText<'a> {
    /// In any encoding. It is cut after [`MAX_MARKER_BYTES`].
    Bytes(&'a [u8]),
    Name(NameId),
}

#[derive(Clone, Copy, Debug)]
pub struct MarkerRecord<'a> {
    pub kind: MarkerKind,
    pub text: MarkerText<'a>,
    pub thread: u32,
    pub correlation: u64,
    pub depth: u32,
    pub start: HostTicks,
    /// `None` when a range opens.
    pub end: Option<HostTicks>,
}

impl MarkerRecord<'_> {
    #[inline(always)]
    pub fn write(&self, stream: &mut Stream) {
        let (length, text, named) = match self.text {
            MarkerText::Bytes(text) => {
                let text = &text[..text.len().min(MAX_MARKER_BYTES)];
                (text.len() as u32, text, 0)
            }
            MarkerText::Name(name) => (name.0, &[][..], IS_NAMED),
        };
        let Some(mut slot) = stream.slot(4 + text.len().div_ceil(8)) else { return };
        slot.put(self.start.0);
        slot.put(self.correlation);
        slot.put(self.end.map_or(0, |end| end.0.wrapping_sub(self.start.0)));
        slot.put(u64::from(self.depth) | u64::from(length) << 32);
        slot.put_bytes(text);
        let opens = if self.end.is_none() { OPENS } else { 0 };
        slot.publish(Kind::Marker, self.kind.code() | named | opens, self.thread);
    }
}
