//! The terms in which functions are described. Sizes and offsets are in bytes.

use super::{Domain, FunctionId};

#[derive(Debug)]
pub struct Function {
    pub id: FunctionId,
    pub name: &'static str,
    pub domain: Domain,
    pub params: &'static [Param],
    pub returns: Returns,
    /// It can wait for the GPU or for another thread.
    pub blocking: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Returns {
    Nothing,
    /// Zero is success.
    Status(Scalar),
    Value(Scalar),
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub scalar: Scalar,
    /// For a pointer that is followed, what it leads to and when that may be read.
    pub target: Option<(Target, When)>,
}

/// A value that fits a register.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Unsigned(u8),
    Signed(u8),
    Bool,
    Float,
    Address,
    Handle(HandleKind),
    /// Holds the lookup of the enumerators' names.
    Enum(fn(u32) -> Option<&'static str>),
    /// Stands for a large struct passed by value.
    Omitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HandleKind {
    Agent,
    /// The address of an `hsa_queue_t`.
    Queue,
    Signal,
    Region,
    MemoryPool,
    Executable,
    /// A symbol of an executable.
    Symbol,
    Other,
}

/// A value in memory.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Scalar(Scalar),
    /// Ends at a NUL, and is cut after this many bytes.
    Text(usize),
    Array(&'static Shape, usize),
    /// The size and the fields.
    Struct(usize, &'static [Field]),
}

/// Long enough for nearly any mangled kernel name.
pub(super) const STRING: Shape = Shape::Text(2048);

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub shape: Shape,
}

/// What a pointer leads to. A number is the index of another parameter.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    One(Shape),
    /// As many as the other parameter says.
    Counted(usize, Shape),
    /// As many as hold the number of bits that the other parameter says.
    Bits(usize, Shape),
    /// A struct that opens with its size as a `u32`, and is shorter in older programs.
    SelfSized(Shape),
    /// A value whose shape is looked up by the other parameter.
    Attribute(usize, fn(u32) -> Option<&'static Shape>),
}

/// The results which show that the function itself read or wrote a target.
#[derive(Clone, Copy, Debug)]
pub enum When {
    Always,
    Success,
    SuccessOr(u64),
    Unless(u64),
}

impl Scalar {
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            Self::Unsigned(size) | Self::Signed(size) => size as usize,
            Self::Bool => 1,
            Self::Enum(_) | Self::Float => 4,
            Self::Address | Self::Handle(_) | Self::Omitted => 8,
        }
    }

    /// Clears the bits of a register that are not part of the value.
    #[inline(always)]
    pub const fn mask(self, raw: u64) -> u64 {
        raw & (u64::MAX >> (64 - 8 * self.size()))
    }

    /// The value with its sign, if the type has one.
    #[inline(always)]
    pub const fn signed(self, raw: u64) -> Option<i64> {
        let Self::Signed(size) = self else { return None };
        let unused = 64 - 8 * size;
        Some((raw << unused) as i64 >> unused)
    }
}

impl Shape {
    #[inline]
    pub const fn size(&self) -> usize {
        // A loop, since recursion would keep the size of a constant shape from folding.
        let (mut shape, mut count) = (self, 1);
        loop {
            match *shape {
                Self::Scalar(scalar) => return count * scalar.size(),
                Self::Text(size) | Self::Struct(size, _) => return count * size,
                Self::Array(element, length) => (shape, count) = (element, count * length),
            }
        }
    }

    /// The bytes to copy, and whether that cuts a text.
    ///
    /// # Safety
    /// `source` leads to a value of this shape.
    #[inline(always)]
    pub(super) unsafe fn length_at(&self, source: *const u8) -> (usize, bool) {
        let Self::Text(limit) = *self else { return (self.size(), false) };
        // SAFETY: the caller vouches for the text.
        let length = unsafe { libc::strnlen(source.cast(), limit + 1) };
        (length.min(limit), length > limit)
    }
}

impl When {
    /// `result` is clean, or `None` before the call.
    #[inline(always)]
    pub(super) fn holds(self, result: Option<u64>) -> bool {
        match (self, result) {
            (Self::Always, _) => true,
            (_, None) => false,
            (Self::Success, Some(result)) => result == 0,
            (Self::SuccessOr(status), Some(result)) => result == 0 || result == status,
            (Self::Unless(failure), Some(result)) => result != failure,
        }
    }
}
