//! HIP's calls, as its tracer callback presents them: a number, and a struct with the arguments.
//!
//! They are recorded from tables, by one routine. The callback gives no results.

use super::generated::hip_calls::{ARGUMENTS_AT, DATA_BYTES};
pub use super::generated::hip_calls::{CALLS, LAST_OPERATION};
use super::{Domain, Function, FunctionId, Param, Returns, Scalar, Shape, Target, copy};
use std::ffi::c_char;

/// A function's id is this plus HIP's number for it, which releases keep.
const FIRST_ID: u16 = 1024;
/// The arguments of this call are the largest since HIP 6.0, so they decide where [`Frame`] ends.
pub const LARGEST_CALL: &str = "hipChooseDeviceR0600";

/// Enough for the launch calls, and cleared without a call to `memset`.
const COMMON_BYTES: usize = 128;

pub type Phase = unsafe extern "C" fn(operation: u32, frame: &mut Frame);

/// What HIP 6 and 7 keep on their stack during a call, uninitialised. It is smaller in HIP 5.
#[repr(C)]
pub struct Frame {
    /// HIP passes it on to profilers of its commands.
    pub correlation: u64,
    _phase: u64,
    arguments: [u8; DATA_BYTES - ARGUMENTS_AT],
    /// For the tracer's own use.
    pub spare: [u64; 2],
    /// Called once the arguments are filled in.
    pub on_entry: Phase,
    pub on_exit: Phase,
}

// As in the binaries of 6.3.3 and 7.2.4. Another value means another layout for each release.
const _: () = assert!(std::mem::offset_of!(Frame, on_entry) == 1536 && ARGUMENTS_AT == 16);

#[derive(Debug)]
pub struct Call {
    pub function: Function,
    /// The bytes of its struct.
    size: u16,
    /// The offset and size of each parameter in it.
    offsets: &'static [(u16, u8)],
    pub stream: Option<Place>,
    pub role: Role,
    /// Whether any parameter has a target.
    follows_pointers: bool,
}

/// What a call means for the work that it submits.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Other,
    /// The product of these is the number of bytes. There are none if that is not known.
    Copy(&'static [Place]),
    /// An array of byte counts, and its length.
    Copies {
        sizes: Place,
        count: Place,
    },
    /// The product of these is the number of elements, and the number is their size.
    Fill(&'static [Place], u8),
    LaunchGraph(Place),
    DestroyGraph(Place),
    CreateStream,
    DestroyStream,
}

/// An unsigned value among the arguments, or in a struct that one of them points to.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pointer: Option<u16>,
    offset: u16,
    size: u8,
}

pub(super) const fn at(offset: u16, size: u8) -> Place {
    Place { pointer: None, offset, size }
}

pub(super) const fn via(pointer: u16, offset: u16, size: u8) -> Place {
    Place { pointer: Some(pointer), offset, size }
}

pub(super) const fn call(
    operation: u16,
    name: &'static str,
    blocking: bool,
    params: &'static [Param],
) -> Function {
    let domain = if name.as_bytes()[0] == b'_' { Domain::HipCompiler } else { Domain::Hip };
    let id = FunctionId(FIRST_ID + operation);
    Function { id, name, domain, params, returns: Returns::Nothing, blocking }
}

impl Function {
    pub(super) const fn lying(
        self,
        size: u16,
        offsets: &'static [(u16, u8)],
        stream: Option<Place>,
        role: Role,
    ) -> Call {
        let (mut follows_pointers, mut index) = (false, 0);
        while index < self.params.len() {
            follows_pointers |= self.params[index].target.is_some();
            index += 1;
        }
        Call { function: self, size, offsets, stream, role, follows_pointers }
    }
}

impl Frame {
    #[inline(always)]
    fn word(&self, offset: u16) -> u64 {
        let bytes = self.arguments[offset.into()..].first_chunk();
        bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }

    /// 0 behind a null pointer.
    ///
    /// # Safety
    /// `place` is of the call in progress, whose pointers are null or valid.
    #[inline(always)]
    pub unsafe fn read(&self, place: Place) -> u64 {
        let Place { pointer, offset, size } = place;
        let Some(pointer) = pointer else { return Scalar::Unsigned(size).mask(self.word(offset)) };
        let (base, mut bytes) = (self.word(pointer) as *const u8, [0; 8]);
        if !base.is_null() {
            // SAFETY: the caller vouches for the struct.
            unsafe { base.add(offset.into()).copy_to(bytes.as_mut_ptr(), size.min(8).into()) };
        }
        u64::from_le_bytes(bytes)
    }
}

/// All that the callback needs of a call, so that it misses the cache but once.
#[derive(Clone, Copy)]
pub struct Preparation {
    phases: [Phase; 2],
    cleared_bytes: u16,
}

impl Preparation {
    /// Makes a frame that HIP has yet to fill safe to read: some releases leave arguments out.
    ///
    /// # Safety
    /// `frame` is one that HIP handed over for this call.
    #[inline(always)]
    pub unsafe fn apply(&self, frame: *mut Frame) {
        // SAFETY: the caller vouches for the frame.
        unsafe {
            match self.cleared_bytes.into() {
                ..=COMMON_BYTES => frame.cast::<[u8; COMMON_BYTES]>().write([0; _]),
                bytes => frame.cast::<u8>().write_bytes(0, bytes),
            }
            (&raw mut (*frame).spare).write([0; 2]);
            (&raw mut (*frame).on_entry).write(self.phases[0]);
            (&raw mut (*frame).on_exit).write(self.phases[1]);
        }
    }
}

impl Call {
    pub const fn operation(&self) -> u32 {
        (self.function.id.0 - FIRST_ID) as u32
    }

    pub fn preparation(&self, phases: [Phase; 2]) -> Preparation {
        // The extra word is what `Frame::word` may read past the end.
        Preparation { phases, cleared_bytes: ARGUMENTS_AT as u16 + self.size + 8 }
    }

    /// The most words that [`Self::record`] gives.
    #[inline(always)]
    pub fn max_words(&self) -> usize {
        if self.follows_pointers { self.function.max_words() } else { self.offsets.len() }
    }

    /// Gives `out` the words of the call.
    ///
    /// # Safety
    /// `frame` is of this call, which has written its outputs if `has_ended`.
    #[inline(always)]
    pub unsafe fn record(&self, frame: &Frame, has_ended: bool, out: &mut impl FnMut(u64)) {
        for &(offset, size) in self.offsets {
            out(Scalar::Unsigned(size).mask(frame.word(offset)));
        }
        if self.follows_pointers && has_ended {
            for (index, shape, source) in self.targets(frame) {
                // SAFETY: a string is HIP's own copy, and the call has just written any other target.
                unsafe {
                    let (length, cut) = shape.length_at(source);
                    copy::write(index, source, length, cut, out);
                }
            }
        }
    }

    /// HIP duplicates string arguments for the callback, and never frees them.
    ///
    /// # Safety
    /// `frame` is of this call, and is not read again.
    #[inline(always)]
    pub unsafe fn release(&self, frame: &Frame) {
        if self.follows_pointers {
            for (.., text) in self.targets(frame).filter(|it| matches!(it.1, Shape::Text(_))) {
                // SAFETY: it came from `strdup`, and HIP does not use it.
                unsafe { libc::free(text.cast::<c_char>().cast_mut().cast()) };
            }
        }
    }

    fn targets(&self, frame: &Frame) -> impl Iterator<Item = (usize, &Shape, *const u8)> {
        let params = self.function.params.iter().zip(self.offsets).enumerate();
        params.filter_map(|(index, (param, &(offset, _)))| {
            match (&param.target, frame.word(offset)) {
                (Some((Target::One(shape), _)), address @ 1..) => {
                    Some((index, shape, address as _))
                }
                _ => None,
            }
        })
    }
}

/// The call that has this number in HIP.
#[inline(always)]
pub const fn numbered(operation: u32) -> Option<&'static Call> {
    static PLACES: [u16; LAST_OPERATION as usize + 1] = {
        let (mut places, mut place) = ([u16::MAX; _], 0);
        while place < CALLS.len() {
            places[CALLS[place].operation() as usize] = place as u16;
            place += 1;
        }
        places
    };
    let place = if operation > LAST_OPERATION { u16::MAX } else { PLACES[operation as usize] };
    if place == u16::MAX { None } else { Some(&CALLS[place as usize]) }
}

pub(super) fn function(id: FunctionId) -> Option<&'static Function> {
    numbered(id.0.checked_sub(FIRST_ID)?.into()).map(|call| &call.function)
}
