//! The runtimes' own kernels. Programs depend on their results, so we do what their arguments ask.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Acquire};

use super::memory::{Fault, Memory};
use super::transfer::{Pitched, Source, Transfer};

/// What a kernel does besides taking time.
pub enum Effect {
    Transfer(Transfer),
    /// `hipStreamWaitValue32` or `64`.
    Wait {
        address: u64,
        wide: bool,
        value: u64,
        test: u64,
        mask: u64,
    },
}

impl Effect {
    /// Returns whether it has finished.
    pub fn advance(&mut self, memory: &Memory) -> Result<bool, Fault> {
        match *self {
            Self::Transfer(ref mut transfer) => transfer.advance(memory),
            Self::Wait { address, wide, value, test, mask } => {
                let (seen, width) = match wide {
                    true => (memory.shared::<AtomicU64>(address)?.load(Acquire), u64::MAX),
                    false => {
                        (memory.shared::<AtomicU32>(address)?.load(Acquire).into(), 0xffff_ffff)
                    }
                };
                let (value, mask) = (value & width, mask & width);
                Ok(match test {
                    0 => seen & mask >= value,
                    1 => seen & mask == value,
                    2 => seen & mask & value != 0,
                    _ => (seen | value) & mask != mask,
                })
            }
        }
    }
}

/// Reads a launch's arguments.
pub type Builtin = fn(&Arguments) -> Result<Effect, Fault>;

pub struct Arguments<'a> {
    pub memory: &'a Memory,
    pub address: u64,
}

impl Arguments<'_> {
    /// The first `N` words of 64 bits. Two 32-bit arguments share one.
    fn words<const N: usize>(&self) -> Result<[u64; N], Fault> {
        self.memory.read(self.address)
    }

    fn pattern(&self, address: u64, bytes: u64) -> Result<Vec<u8>, Fault> {
        (0..bytes).map(|offset| self.memory.read(address.wrapping_add(offset))).collect()
    }
}

/// ROCr assembles its three kernels by hand. They have no symbols, but differ in register counts.
pub fn of_rocr(memory: &Memory, descriptor: u64) -> Option<Builtin> {
    let [0, 0, 256, _, _, _, resources] = memory.read::<[u64; 7]>(descriptor).ok()? else {
        return None;
    };
    match (resources >> 6 & 0xf, resources & 0x3f) {
        (3, 2) => Some(|arguments| {
            let [from, to, .., from_end] = arguments.words::<9>()?;
            copy(from, to, from_end.wrapping_sub(from))
        }),
        (2, 2) => Some(|arguments| {
            let [from, to, _, _, from_end] = arguments.words()?;
            copy(from, to, from_end.wrapping_sub(from))
        }),
        (2, 1) => Some(|arguments| {
            let [to, _, end, value] = arguments.words()?;
            fill((value as u32).to_le_bytes().into(), to, end.wrapping_sub(to))
        }),
        _ => None,
    }
}

/// Two of HIP's kernels changed their arguments between 5.2 and 6.3, and kept their names.
pub fn of_hip(name: &str) -> Option<Builtin> {
    Some(match name.strip_prefix("__amd_rocclr_")? {
        "copyBuffer" => copy_buffer,
        "copyBufferAligned" => |arguments| {
            let [from, to, from_origin, to_origin, count, unit] = arguments.words()?;
            let unit = low(unit);
            copy(from + from_origin * unit, to + to_origin * unit, count * unit)
        },
        "copyBufferRect" => |arguments| copy_rectangle(arguments, false),
        "copyBufferRectAligned" => |arguments| copy_rectangle(arguments, true),
        "fillBufferAligned" => fill_buffer,
        "fillBufferAligned2D" => fill_rectangle,
        "streamOpsWrite" => |arguments| {
            let [narrow, wide, value] = arguments.words()?;
            fill(value.to_le_bytes().into(), narrow | wide, if narrow == 0 { 8 } else { 4 })
        },
        "streamOpsWait" => |arguments| {
            let [narrow, wide, value, test, mask] = arguments.words()?;
            Ok(Effect::Wait { address: narrow | wide, wide: narrow == 0, value, test, mask })
        },
        _ => return None,
    })
}

fn copy_buffer(arguments: &Arguments) -> Result<Effect, Fault> {
    let [from, to, bytes, remainder, end] = arguments.words()?;
    if end.wrapping_add(low(remainder)) == to.wrapping_add(bytes) {
        return copy(from, to, bytes);
    }
    // The old form counts bytes if the remainder is 8, else words, the last of them partial.
    let [_, _, from_origin, to_origin, count, remainder] = arguments.words()?;
    let bytes = match low(remainder) {
        8 => count,
        remainder => count.saturating_sub(1) * 4 + remainder,
    };
    copy(from + from_origin, to + to_origin, bytes)
}

fn copy_rectangle(arguments: &Arguments, in_units: bool) -> Result<Effect, Fault> {
    let words = arguments.words::<16>()?;
    let [.., width, height, depth, unit] = words;
    let unit = if in_units { unit } else { 1 };
    let place = |base: u64, rectangle: &[u64]| Pitched {
        address: base + rectangle[2] * unit,
        row: rectangle[0] * unit,
        slice: rectangle[1] * unit,
    };
    let (from, to) = (place(words[0], &words[4..]), place(words[1], &words[8..]));
    Ok(Effect::Transfer(Transfer::new(Source::Memory(from), to, [width * unit, height, depth])))
}

fn fill_buffer(arguments: &Arguments) -> Result<Effect, Fault> {
    // The new form has two pointers first; the old one has four, of which three are null.
    if let [to @ (1..), pattern @ (1..), sizes, end] = arguments.words()? {
        return fill(arguments.pattern(pattern, low(sizes) * (sizes >> 32))?, to, end - to);
    }
    let (to, _, pattern) = typed_fill(arguments)?;
    let [.., count] = arguments.words::<8>()?;
    let bytes = count * pattern.len() as u64;
    fill(pattern, to, bytes)
}

fn fill_rectangle(arguments: &Arguments) -> Result<Effect, Fault> {
    let (address, unit, pattern) = typed_fill(arguments)?;
    let [.., width, height, pitch] = arguments.words::<10>()?;
    let to = Pitched { address, row: pitch * unit, slice: 0 };
    Ok(Effect::Transfer(Transfer::new(Source::Pattern(pattern), to, [width * unit, height, 1])))
}

/// The start, element size and pattern of a fill that has a pointer for each element size.
fn typed_fill(arguments: &Arguments) -> Result<(u64, u64, Vec<u8>), Fault> {
    let [pointers @ .., pattern, length, offset] = arguments.words::<7>()?;
    let position = pointers.iter().rposition(|pointer| *pointer != 0).ok_or(Fault(0))?;
    let unit = 1 << position;
    Ok((pointers[position] + offset * unit, unit, arguments.pattern(pattern, low(length) * unit)?))
}

fn low(word: u64) -> u64 {
    word & 0xffff_ffff
}

fn copy(from: u64, to: u64, bytes: u64) -> Result<Effect, Fault> {
    Ok(Effect::Transfer(Transfer::copy(from, to, bytes)))
}

fn fill(pattern: Vec<u8>, to: u64, bytes: u64) -> Result<Effect, Fault> {
    Ok(Effect::Transfer(Transfer::fill(pattern, to, bytes)))
}
