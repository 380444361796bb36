//! The API tables that the runtime hands to `OnLoad`, in every layout since ROCm 5.2.
//!
//! A table opens with four `u32`: major version, size in bytes, step and padding. Pointers follow:
//! to the other tables in the root table, and to functions in those.

use std::{
    ffi::c_void,
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
};

use crate::api::{Domain, FunctionId};

const HEADER_BYTES: usize = 16;

/// The slots of one runtime. They last until the final `hsa_shut_down` has called `OnUnload`: it then
/// frees the image and finalizer tables, and resets the others.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    core: Slots,
    amd_ext: Slots,
    amd_ext_layout: AmdExtLayout,
    finalizer: Slots,
    image: Slots,
    tools: Slots,
}

type Slots = &'static [AtomicUsize];

impl Tables {
    /// Checks the layout and changes nothing.
    ///
    /// # Safety
    /// `root` is null or the table given to `OnLoad`, and no slot is used after `OnUnload`.
    pub unsafe fn new(root: *mut c_void) -> Result<Self, UnknownLayout> {
        // SAFETY: the caller vouches for the root.
        let root = unsafe { Table::read(root as usize) };
        let children = root.slots_if(1..=3);
        let [core, amd_ext, finalizer, image, tools] = std::array::from_fn(|index| {
            let address = children.get(index).map_or(0, |child| child.load(Ordering::Relaxed));
            // SAFETY: a root of a known version points to these tables, in this order.
            unsafe { Table::read(address) }
        });
        let unknown =
            UnknownLayout { root: root.version, core: core.version, amd_ext: amd_ext.version };
        let amd_ext_layout = amd_ext.version.and_then(AmdExtLayout::of).ok_or(unknown)?;
        let core = core.slots_if(1..=2);
        if core.is_empty() {
            return Err(unknown);
        }
        Ok(Self {
            core,
            amd_ext: amd_ext.slots,
            amd_ext_layout,
            finalizer: finalizer.slots_if(1..=2),
            image: image.slots_if(1..=2),
            tools: tools.slots_if(1..=1),
        })
    }

    /// Where this runtime keeps a function, if it has it.
    pub fn slot(&self, id: FunctionId) -> Option<&'static AtomicUsize> {
        let slot = match id.place()? {
            (Domain::Core, index) => self.core.get(index),
            (Domain::AmdExt, index) => self.amd_ext.get(self.amd_ext_layout.index(index)?),
            (Domain::Image, index) => self.image.get(index),
            (Domain::Finalizer, index) => self.finalizer.get(index),
            (Domain::Hip | Domain::HipCompiler | Domain::Rccl, _) => None,
        };
        slot.filter(|slot| slot.load(Ordering::Relaxed) != 0)
    }

    /// A slot of the tools table (ROCm 6.1 and later), which is null until a tool fills it.
    pub fn tool_slot(&self, index: usize) -> Option<&'static AtomicUsize> {
        self.tools.get(index)
    }
}

/// ROCm 5.5 and 5.6 inserted slots without raising the version, so only the size tells these apart.
#[derive(Clone, Copy, Debug)]
enum AmdExtLayout {
    /// Also lacks the three `hsa_amd_spm_` functions.
    Rocm52,
    /// Lacks `hsa_amd_memory_async_copy_on_engine` and `hsa_amd_memory_copy_engine_status`.
    Rocm55,
    AppendOnly,
}

impl AmdExtLayout {
    fn of(version: Version) -> Option<Self> {
        match (version.major, version.size) {
            (1, 400) => Some(Self::Rocm52),
            (1, 424) => Some(Self::Rocm55),
            (1, 456) | (2, _) => Some(Self::AppendOnly),
            _ => None,
        }
    }

    fn index(self, newest: usize) -> Option<usize> {
        match (self, newest) {
            (Self::AppendOnly, _) | (_, ..16) => Some(newest),
            (_, 16..18) | (Self::Rocm52, 49..52) => None,
            (Self::Rocm52, 52..) => Some(newest - 5),
            _ => Some(newest - 2),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct Version {
    major: u32,
    size: u32,
    step: u32,
}

#[derive(Clone, Copy, Default)]
struct Table {
    version: Option<Version>,
    slots: Slots,
}

impl Table {
    /// # Safety
    /// `address` is null or a table's.
    unsafe fn read(address: usize) -> Self {
        if address == 0 {
            return Self::default();
        }
        // SAFETY: a table is aligned, opens with its version and is as long as that says.
        unsafe {
            let version = *(address as *const Version);
            let count = (version.size as usize).saturating_sub(HEADER_BYTES) / size_of::<usize>();
            let slots =
                std::slice::from_raw_parts((address + HEADER_BYTES) as *const AtomicUsize, count);
            Self { version: Some(version), slots }
        }
    }

    fn slots_if(self, majors: std::ops::RangeInclusive<u32>) -> Slots {
        if self.version.is_some_and(|version| majors.contains(&version.major)) {
            self.slots
        } else {
            &[]
        }
    }
}

/// Tables that must be left alone, since their slots may hold other functions than we expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownLayout {
    root: Option<Version>,
    core: Option<Version>,
    amd_ext: Option<Version>,
}

impl fmt::Display for UnknownLayout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the HSA runtime's API tables are not those of ROCm 5.2 to 7.x")?;
        let tables = [(": root", self.root), (", core", self.core), (", amd_ext", self.amd_ext)];
        tables.into_iter().try_for_each(|(name, version)| match version {
            Some(Version { major, size, step }) => {
                write!(f, "{name} version {major}.{step} of {size} bytes")
            }
            None => write!(f, "{name} not found"),
        })
    }
}

impl std::error::Error for UnknownLayout {}
