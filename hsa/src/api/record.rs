//! Recording a call's arguments, on the program's thread.
//!
//! With a constant `Function`, an optimised build keeps only the stores. A debug build would keep
//! every branch in every wrapper, so it does not inline.

use super::{Function, Returns, Shape, Target, copy};

/// Arrays are cut after this many elements.
const ARRAY_LIMIT: usize = 32;
/// No attribute's value is larger.
const ATTRIBUTE_LIMIT: usize = 64;
const PARAM_LIMIT: usize = 12;

/// A loop over the parameter indices, written out because the compiler would not always unroll it.
macro_rules! for_each_index {
    ($step:ident) => {
        for_each_index!($step: 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($step:ident: $($index:literal)*) => {
        const { assert!([$($index),*].len() == PARAM_LIMIT) };
        $($step!($index);)*
    };
}

impl Function {
    /// The most words that recording one call gives.
    pub const fn max_words(&self) -> usize {
        assert!(self.params.len() <= PARAM_LIMIT || matches!(self.domain, super::Domain::Hip));
        let (mut words, mut index) = (self.params.len(), 0);
        while index < self.params.len() {
            if let Some((target, _)) = &self.params[index].target {
                words += copy::words(match target {
                    Target::One(shape) | Target::SelfSized(shape) => shape.size(),
                    Target::Counted(_, shape) | Target::Bits(_, shape) => {
                        ARRAY_LIMIT * shape.size()
                    }
                    Target::Attribute(..) => ATTRIBUTE_LIMIT,
                });
            }
            index += 1;
        }
        words
    }

    /// The result without the garbage that the rest of its register holds.
    #[inline(always)]
    pub fn clean_result(&self, raw: u64) -> u64 {
        match self.returns {
            Returns::Nothing => 0,
            Returns::Status(scalar) | Returns::Value(scalar) => scalar.mask(raw),
        }
    }

    /// Gives `out` the words of a call that has just returned `result`, which may be raw or clean.
    ///
    /// # Safety
    /// `args` has one word for each parameter, and the real function returned `result` for them.
    #[inline(always)]
    pub unsafe fn record_arguments(&self, args: &[u64], result: u64, out: &mut impl FnMut(u64)) {
        // SAFETY: as the caller promises.
        unsafe { self.record(args, Some(self.clean_result(result)), out) }
    }

    /// Gives `out` the words of a call that is about to be made: the arguments, and the signals of a
    /// wait on several.
    ///
    /// # Safety
    /// `args` has one word for each parameter, and the real function is called with them next.
    #[inline(always)]
    pub unsafe fn record_entry(&self, args: &[u64], out: &mut impl FnMut(u64)) {
        // SAFETY: as the caller promises.
        unsafe { self.record(args, None, out) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn record(&self, args: &[u64], result: Option<u64>, out: &mut impl FnMut(u64)) {
        macro_rules! argument {
            ($index:literal) => {
                if $index < self.params.len() {
                    out(self.argument(args, $index));
                }
            };
        }
        macro_rules! target {
            ($index:literal) => {
                if let Some(super::Param { target: Some((target, when)), .. }) =
                    self.params.get($index)
                    && when.holds(result)
                {
                    // SAFETY: `when` holds, so the function itself reads or writes the target.
                    unsafe { self.record_target($index, target, args, out) }
                }
            };
        }
        for_each_index!(argument);
        for_each_index!(target);
    }

    #[inline(always)]
    fn argument(&self, args: &[u64], index: usize) -> u64 {
        match (self.params.get(index), args.get(index)) {
            (Some(param), Some(&raw)) => param.scalar.mask(raw),
            _ => 0,
        }
    }

    /// A negative count is none.
    #[inline(always)]
    fn count(&self, args: &[u64], index: usize) -> usize {
        let count = self.argument(args, index);
        let signed = self.params.get(index).and_then(|param| param.scalar.signed(count));
        if signed.is_some_and(i64::is_negative) { 0 } else { count as usize }
    }

    /// # Safety
    /// The pointer is null, or its target is readable.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn record_target(
        &self,
        index: usize,
        target: &Target,
        args: &[u64],
        out: &mut impl FnMut(u64),
    ) {
        let source = self.argument(args, index) as *const u8;
        if source.is_null() {
            return;
        }
        let elements = |count: usize, shape: &Shape| {
            (count.min(ARRAY_LIMIT) * shape.size(), count > ARRAY_LIMIT)
        };
        // SAFETY: the target is readable, and each length is at most the target's.
        unsafe {
            let (length, cut) = match target {
                Target::One(shape) => shape.length_at(source),
                Target::Counted(count, shape) => elements(self.count(args, *count), shape),
                Target::Bits(bits, shape) => {
                    elements(self.count(args, *bits) / (8 * shape.size()), shape)
                }
                Target::SelfSized(shape) => {
                    (shape.size().min(source.cast::<u32>().read_unaligned() as usize), false)
                }
                Target::Attribute(attribute, shapes) => {
                    match shapes(self.argument(args, *attribute) as u32) {
                        // The buffer may be no longer than its text.
                        Some(Shape::Text(limit)) => {
                            (libc::strnlen(source.cast(), ATTRIBUTE_LIMIT.min(*limit)), false)
                        }
                        Some(shape) => (shape.size().min(ATTRIBUTE_LIMIT), false),
                        None => return,
                    }
                }
            };
            copy::write(index, source, length, cut, out);
        }
    }
}
