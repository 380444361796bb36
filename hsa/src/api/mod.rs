//! One description of every traced function, from which calls are recorded and formatted.
//!
//! A recorded call is a run of words: one for each argument, masked to its type, then a copy of what
//! each followed pointer led to. A copy is a header word and the bytes, padded with zeros to whole words.
//! Copies name their parameter, so a capture stays readable when the description follows more pointers.

mod argument;
mod copy;
mod description;
mod format;
mod generated;
pub mod hip;
pub mod rccl;
mod record;

pub use argument::{Argument, ByValue};
pub use description::{Field, Function, HandleKind, Param, Returns, Scalar, Shape, Target, When};
pub use format::HandleNames;
pub use generated::{functions::FUNCTIONS, id};

/// Stored in captures, so it never changes: the domain's first id plus the slot in the newest table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u16);

/// The ids of HSA's functions are below this.
pub const ID_LIMIT: usize = 1024;

/// The table that a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    Core,
    AmdExt,
    Image,
    Finalizer,
    Hip,
    /// The calls that hipcc puts around a `<<<...>>>` launch.
    HipCompiler,
    Rccl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Library {
    Hsa,
    Hip,
    Rccl,
}

impl Domain {
    /// The `Domain` column of rocprofv3's CSV files.
    pub const fn rocprof_name(self) -> &'static str {
        match self {
            Self::Core => "HSA_CORE_API",
            Self::AmdExt => "HSA_AMD_EXT_API",
            Self::Image => "HSA_IMAGE_EXT_API",
            Self::Finalizer => "HSA_FINALIZE_EXT_API",
            Self::Hip => "HIP_RUNTIME_API_EXT",
            Self::HipCompiler => "HIP_COMPILER_API_EXT",
            Self::Rccl => "RCCL_API",
        }
    }

    pub const fn library(self) -> Library {
        match self {
            Self::Core | Self::AmdExt | Self::Image | Self::Finalizer => Library::Hsa,
            Self::Hip | Self::HipCompiler => Library::Hip,
            Self::Rccl => Library::Rccl,
        }
    }
}

impl FunctionId {
    /// The HSA table and the slot in its newest layout, also for a function newer than the description.
    pub const fn place(self) -> Option<(Domain, usize)> {
        match self.0 as usize {
            id @ 0..256 => Some((Domain::Core, id)),
            id @ 256..512 => Some((Domain::AmdExt, id - 256)),
            id @ 512..576 => Some((Domain::Image, id - 512)),
            id @ 576..640 => Some((Domain::Finalizer, id - 576)),
            _ => None,
        }
    }
}

static BY_ID: [Option<&Function>; ID_LIMIT] = {
    let mut by_id = [None; ID_LIMIT];
    let mut index = 0;
    while index < FUNCTIONS.len() {
        by_id[FUNCTIONS[index].id.0 as usize] = Some(&FUNCTIONS[index]);
        index += 1;
    }
    by_id
};

/// A function of any library.
pub fn function(id: FunctionId) -> Option<&'static Function> {
    hsa_function(id).or_else(|| hip::function(id)).or_else(|| rccl::function(id))
}

/// The functions of all libraries, HSA's [`FUNCTIONS`] first.
pub fn all_functions() -> impl Iterator<Item = &'static Function> + Clone {
    let hip = hip::CALLS.iter().map(|call| &call.function);
    FUNCTIONS.iter().chain(hip).chain(rccl::FUNCTIONS)
}

/// Call it in a constant for a description that the compiler folds into [`Function::record_arguments`].
#[inline]
pub const fn hsa_function(id: FunctionId) -> Option<&'static Function> {
    if (id.0 as usize) < ID_LIMIT { BY_ID[id.0 as usize] } else { None }
}

/// The name of an `hsa_status_t`, those of the extensions included.
pub fn status_name(status: u32) -> Option<&'static str> {
    generated::enums::hsa_status_t(status)
}
