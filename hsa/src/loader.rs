//! Executables: their symbols, and the code objects that AMD's loader extension describes.

use crate::api::id;
use crate::runtime::{RUNTIME, SUCCESS, collect_second, pointer};

const EXTENSION: u64 = 0x201;
const SYMBOL_IS_KERNEL: u32 = 1;

mod attribute {
    pub const AGENT: u32 = 3;
    pub const LOAD_DELTA: u32 = 8;
    pub const LOAD_BASE: u32 = 9;
    pub const LOAD_SIZE: u32 = 10;
    pub const URI_LENGTH: u32 = 11;
    pub const URI: u32 = 12;

    pub const SYMBOL_TYPE: u32 = 0;
    pub const NAME_LENGTH: u32 = 1;
    pub const NAME: u32 = 2;
    pub const KERNEL_OBJECT: u32 = 22;
}

pub struct LoadedCodeObject {
    pub agent: u64,
    pub uri: String,
    pub load_base: u64,
    pub load_size: u64,
    pub load_delta: i64,
    /// The loader's copy, which the host can read wherever the device's lies.
    pub host_base: Option<u64>,
}

type Entry = unsafe extern "C" fn(u64, u64, u64) -> u32;

#[derive(Clone, Copy)]
pub struct Loader {
    query_host_address: Entry,
    iterate_loaded_code_objects: Entry,
    get_info: Entry,
}

/// Text that comes as a length and then the bytes, without a NUL that can be relied on.
fn text(length: u32, fill: impl FnOnce(u64) -> bool) -> Option<String> {
    let mut bytes = vec![0u8; length as usize + 1];
    fill(bytes.as_mut_ptr() as u64)
        .then(|| String::from_utf8_lossy(&bytes[..length as usize]).into_owned())
}

impl Loader {
    pub fn find() -> Option<Self> {
        let mut table: [Option<Entry>; 5] = [None; 5];
        let args = [EXTENSION, 1, size_of_val(&table) as u64, pointer(&mut table)];
        // SAFETY: the runtime fills no more than the size that it is given.
        unsafe { RUNTIME.succeeds(id::HSA_SYSTEM_GET_MAJOR_EXTENSION_TABLE, args) };
        Some(Self {
            query_host_address: table[0]?,
            iterate_loaded_code_objects: table[3]?,
            get_info: table[4]?,
        })
    }

    /// # Safety
    /// `executable` is valid.
    pub unsafe fn code_objects(&self, executable: u64) -> Vec<LoadedCodeObject> {
        use attribute::*;
        let mut handles = Vec::new();
        // SAFETY: the callback and its context match.
        unsafe {
            (self.iterate_loaded_code_objects)(
                executable,
                collect_second as *const () as u64,
                pointer(&mut handles),
            )
        };
        let describe = |handle| {
            // SAFETY: the handle is of this executable, and each place below fits its attribute.
            let get = |attribute: u32, place| unsafe { (self.get_info)(handle, attribute.into(), place) } == SUCCESS;
            let number = |attribute| {
                let mut value = 0u64;
                get(attribute, pointer(&mut value)).then_some(value)
            };
            let (load_base, mut host_base) = (number(LOAD_BASE)?, 0u64);
            // SAFETY: it only looks the address up.
            unsafe { (self.query_host_address)(load_base, pointer(&mut host_base), 0) };
            let uri =
                number(URI_LENGTH).and_then(|length| text(length as u32, |place| get(URI, place)));
            Some(LoadedCodeObject {
                agent: number(AGENT).unwrap_or(0),
                uri: uri.unwrap_or_default(),
                load_base,
                load_size: number(LOAD_SIZE)?,
                load_delta: number(LOAD_DELTA)? as i64,
                host_base: (host_base != 0).then_some(host_base),
            })
        };
        handles.into_iter().filter_map(describe).collect()
    }
}

/// Its maker vouches that it is not used after its executable is destroyed.
#[derive(Clone, Copy)]
pub struct Symbol(u64);

impl Symbol {
    /// Each kernel's address and symbol.
    ///
    /// # Safety
    /// `executable` is valid for as long as the symbols are used.
    pub unsafe fn kernels_of(executable: u64) -> impl Iterator<Item = (u64, Self)> {
        let mut handles = Vec::new();
        let args = [executable, collect_second as *const () as u64, pointer(&mut handles)];
        // SAFETY: the callback and its context match.
        unsafe { RUNTIME.succeeds(id::HSA_EXECUTABLE_ITERATE_SYMBOLS, args) };
        let kernels = handles.into_iter().map(Self);
        let kernels = kernels.filter(|symbol| {
            symbol.number(attribute::SYMBOL_TYPE) == Some(SYMBOL_IS_KERNEL.into())
        });
        kernels.filter_map(|symbol| Some((symbol.number(attribute::KERNEL_OBJECT)?, symbol)))
    }

    fn number(self, attribute: u32) -> Option<u64> {
        // SAFETY: a `Symbol` is valid, and no number is longer than this.
        unsafe { RUNTIME.info(id::HSA_EXECUTABLE_SYMBOL_GET_INFO, self.0, attribute) }
    }

    pub fn name(self) -> Option<String> {
        text(self.number(attribute::NAME_LENGTH)? as u32, |place| {
            // SAFETY: a `Symbol` is valid, and the place has the name's length.
            unsafe {
                RUNTIME.succeeds(
                    id::HSA_EXECUTABLE_SYMBOL_GET_INFO,
                    [self.0, attribute::NAME.into(), place],
                )
            }
        })
    }
}
