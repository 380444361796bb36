//! The copy of what a pointer led to.
//!
//! Its header word holds the parameter's index in bits 0 to 6, whether the copy was cut in bit 7, and
//! the number of bytes from bit 8.

const CUT: u64 = 0x80;

/// The words that a copy of `length` bytes takes.
pub(super) const fn words(length: usize) -> usize {
    1 + length.div_ceil(8)
}

/// # Safety
/// `length` bytes at `source` are readable. Nothing beyond them is touched.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn write(
    param: usize,
    source: *const u8,
    length: usize,
    cut: bool,
    out: &mut impl FnMut(u64),
) {
    out((length as u64) << 8 | if cut { CUT } else { 0 } | param as u64);
    let whole = length & !7;
    // SAFETY: every read ends within `length`.
    unsafe {
        for offset in (0..whole).step_by(8) {
            out(source.add(offset).cast::<u64>().read_unaligned());
        }
        let rest = source.add(whole);
        match length - whole {
            0 => {}
            4 => out(rest.cast::<u32>().read_unaligned().into()),
            bytes => {
                out((0..bytes).rev().fold(0, |word, index| word << 8 | u64::from(*rest.add(index))))
            }
        }
    }
}

/// The bytes copied for a parameter, and whether they were cut. `copies` may be damaged.
pub(super) fn find(mut copies: &[u64], param: usize) -> Option<(&[u8], bool)> {
    loop {
        let (&header, rest) = copies.split_first()?;
        let length = (header >> 8) as usize;
        let (body, rest) = rest.split_at_checked(length.div_ceil(8))?;
        if header & (CUT - 1) == param as u64 {
            return Some((&bytemuck::cast_slice(body)[..length], header & CUT != 0));
        }
        copies = rest;
    }
}
