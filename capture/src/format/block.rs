//! The framing of a capture file. Numbers are little-endian, and checksums are CRC-32.
//!
//! The file opens with 32 bytes: `HSATRACE`, the version (4), a token that ties the file to its
//! buffers (16), and a checksum (4). Blocks follow, each a header of 104 bytes and its payload:
//!
//! | Offset | Field |
//! |---|---|
//! | 0 | `HTRB` |
//! | 4 | content: 0 definitions, 1 work, 2 calls |
//! | 8 | number, rising from 1 |
//! | 16, 24 | its records were made between these two times |
//! | 32, 36, 40 | how many are kernels or copies, calls, and barriers, memory events or markers |
//! | 44 | length of the payload |
//! | 48 | checksum of the payload |
//! | 52, 56, 64 | its [`Links`]: `reach`, `earliest_ticks` and `open` |
//! | 96 | how many records are memory events |
//! | 100 | checksum of the header |

pub const VERSION: u32 = 1;
pub const FILE_HEADER_BYTES: usize = 32;
pub const HEADER_BYTES: usize = 104;
pub const OPEN_BLOCKS: usize = 8;
pub const MAGIC: [u8; 4] = *b"HTRB";
/// A block is closed once its payload has this size.
pub const TARGET_PAYLOAD_BYTES: usize = 64 << 10;
/// Readers refuse more, so that no size field makes them allocate without bound.
const MAX_PAYLOAD_BYTES: u32 = 512 << 10;
const FILE_MAGIC: [u8; 8] = *b"HSATRACE";

pub type Token = u128;

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().unwrap()
}

fn add_checksum(bytes: &mut [u8]) {
    let (body, checksum) = bytes.split_at_mut(bytes.len() - 4);
    checksum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

fn has_checksum(bytes: &[u8]) -> bool {
    let (body, checksum) = bytes.split_at(bytes.len() - 4);
    crc32fast::hash(body).to_le_bytes() == checksum
}

/// The header itself if it is sound, or with its one flipped bit put right. Such a bit would otherwise
/// cost the whole file, or the count of what a block held.
pub fn repair<const N: usize>(bytes: [u8; N]) -> Option<[u8; N]> {
    let flips = (0..8 * N).map(|bit| {
        let mut flipped = bytes;
        flipped[bit / 8] ^= 1 << (bit % 8);
        flipped
    });
    std::iter::once(bytes).chain(flips).find(|bytes| has_checksum(bytes))
}

pub struct FileHeader {
    pub version: u32,
    pub token: Token,
    /// A flipped bit was found and undone.
    pub repaired: bool,
}

impl FileHeader {
    pub fn encode(token: Token) -> [u8; FILE_HEADER_BYTES] {
        let mut bytes = [0; FILE_HEADER_BYTES];
        bytes[..8].copy_from_slice(&FILE_MAGIC);
        bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
        bytes[12..28].copy_from_slice(&token.to_le_bytes());
        add_checksum(&mut bytes);
        bytes
    }

    pub fn could_begin_with(bytes: &[u8]) -> bool {
        bytes.iter().zip(FILE_MAGIC).all(|(&found, wanted)| found == wanted)
    }

    pub fn decode(bytes: [u8; FILE_HEADER_BYTES]) -> Option<Self> {
        let sound = repair(bytes).filter(|sound| sound[..8] == FILE_MAGIC)?;
        Some(Self {
            version: u32::from_le_bytes(field(&sound, 8)),
            token: u128::from_le_bytes(field(&sound, 12)),
            repaired: sound != bytes,
        })
    }

    /// What a header that fails its checksum says, which a later version's may do.
    pub fn claimed_version(bytes: [u8; FILE_HEADER_BYTES]) -> u32 {
        u32::from_le_bytes(field(&bytes, 8))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Content {
    /// Lines of JSON.
    #[default]
    Definitions = 0,
    /// Packed submissions and completions.
    Work = 1,
    /// Packed records of host threads.
    Calls = 2,
}

/// What lets a reader find all that reaches into a window of time, without reading other blocks.
/// A block is named by how much lower its number is than this one's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Links {
    /// When the first of its calls, ranges and submissions began, or `u64::MAX` if it has none.
    pub earliest_ticks: u64,
    /// The oldest block with the start of something that ends in this one.
    pub reach: u32,
    /// The blocks with the start of something that is still open after this one, oldest first. The
    /// last place stands for all later blocks too.
    pub open: [u32; OPEN_BLOCKS],
}

impl Links {
    /// An empty place in `open`.
    pub const NONE: u32 = u32::MAX;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub content: Content,
    pub number: u64,
    pub since_ns: u64,
    pub until_ns: u64,
    pub work: u32,
    pub calls: u32,
    pub others: u32,
    /// Of the others.
    pub memory: u32,
    pub payload_bytes: u32,
    pub payload_checksum: u32,
    pub links: Links,
}

impl Header {
    pub fn records(&self) -> u64 {
        u64::from(self.work) + u64::from(self.calls) + u64::from(self.others)
    }

    /// The number of the oldest block with the start of something that ends in this one.
    pub fn oldest_ended(&self) -> u64 {
        self.number.saturating_sub(self.links.reach.into())
    }

    /// Whether something that began in the block of this number may be open after this one.
    pub fn may_leave_open(&self, number: u64) -> bool {
        let Some(back) = self.number.checked_sub(number) else { return true };
        let [.., last] = self.links.open;
        self.links.open.map(u64::from).contains(&back)
            || (last != Links::NONE && back < last.into())
    }

    /// Appends the whole block to `out`, and fills in the fields that describe the payload.
    pub fn frame(&mut self, payload: &[u8], out: &mut Vec<u8>) {
        self.payload_bytes = payload.len() as u32;
        self.payload_checksum = crc32fast::hash(payload);
        let start = out.len();
        out.extend(MAGIC);
        out.extend((self.content as u32).to_le_bytes());
        out.extend(
            [self.number, self.since_ns, self.until_ns].map(u64::to_le_bytes).as_flattened(),
        );
        let Self { work, calls, others, payload_bytes, payload_checksum, links, .. } = *self;
        let small = [work, calls, others, payload_bytes, payload_checksum, links.reach];
        out.extend(small.map(u32::to_le_bytes).as_flattened());
        out.extend(links.earliest_ticks.to_le_bytes());
        out.extend(links.open.map(u32::to_le_bytes).as_flattened());
        out.extend([self.memory, 0].map(u32::to_le_bytes).as_flattened());
        add_checksum(&mut out[start..]);
        out.extend(payload);
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES).filter(|b| b[..4] == MAGIC && has_checksum(b))?;
        let small = |at| u32::from_le_bytes(field(bytes, at));
        let large = |at| u64::from_le_bytes(field(bytes, at));
        let contents = [Content::Definitions, Content::Work, Content::Calls];
        (small(44) <= MAX_PAYLOAD_BYTES).then_some(Self {
            content: *contents.get(small(4) as usize)?,
            number: large(8),
            since_ns: large(16),
            until_ns: large(24),
            work: small(32),
            calls: small(36),
            others: small(40),
            memory: small(96),
            payload_bytes: small(44),
            payload_checksum: small(48),
            links: Links {
                reach: small(52),
                earliest_ticks: large(56),
                open: std::array::from_fn(|place| small(64 + 4 * place)),
            },
        })
    }
}
