//! The types in which a wrapper receives and forwards arguments.

pub trait Argument: Copy {
    /// What stands for the argument in the slice given to `Function::record_arguments`.
    fn word(&self) -> u64;
}

/// Any integer, enum, pointer or handle. The bits above its C type are garbage.
impl Argument for u64 {
    #[inline(always)]
    fn word(&self) -> u64 {
        *self
    }
}

/// A struct of `BYTES` bytes, more than 16, which is passed on the stack and not recorded.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct ByValue<const BYTES: usize>(pub [std::mem::MaybeUninit<u8>; BYTES]);

impl<const BYTES: usize> Argument for ByValue<BYTES> {
    #[inline(always)]
    fn word(&self) -> u64 {
        0
    }
}
