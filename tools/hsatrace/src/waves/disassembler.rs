//! Disassembly by ROCm's comgr, which is loaded only if it is needed and installed.

use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;

type Read = unsafe extern "C" fn(u64, *mut u8, u64, *mut Exchange) -> u64;
type Print = unsafe extern "C" fn(*const c_char, *mut Exchange);
type Annotate = extern "C" fn(u64, *mut c_void);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, *mut u64) -> u32;
type Disassemble = unsafe extern "C" fn(u64, u64, *mut Exchange, *mut u64) -> u32;
type Destroy = unsafe extern "C" fn(u64) -> u32;

pub struct Instruction {
    pub address: u64,
    pub text: String,
}

struct Exchange<'a> {
    start: u64,
    code: &'a [u8],
    text: String,
}

unsafe extern "C" fn read(from: u64, to: *mut u8, size: u64, exchange: *mut Exchange) -> u64 {
    // SAFETY: comgr passes on our pointer, and has room for `size` bytes.
    unsafe {
        let Exchange { start, code, .. } = *exchange;
        let bytes = code.get(from.wrapping_sub(start) as usize..).unwrap_or_default();
        let size = size.min(bytes.len() as u64);
        to.copy_from(bytes.as_ptr(), size as usize);
        size
    }
}

unsafe extern "C" fn print(text: *const c_char, exchange: *mut Exchange) {
    // SAFETY: comgr passes on our pointer, with a C string.
    unsafe { (*exchange).text = CStr::from_ptr(text).to_string_lossy().trim().to_owned() };
}

extern "C" fn annotate(_: u64, _: *mut c_void) {}

pub struct Comgr {
    create: Create,
    disassemble: Disassemble,
    destroy: Destroy,
}

impl Comgr {
    pub fn load() -> Option<Self> {
        let rocm = PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
        let names = ["libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"];
        let places = [rocm.join("lib"), PathBuf::new()];
        let mut paths = places.iter().flat_map(|place| names.map(|name| place.join(name)));
        // SAFETY: comgr has these functions with these types, and is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(paths.find_map(|path| Library::new(path).ok())?));
            Some(Self {
                create: *library.get(b"amd_comgr_create_disassembly_info").ok()?,
                disassemble: *library.get(b"amd_comgr_disassemble_instruction").ok()?,
                destroy: *library.get(b"amd_comgr_destroy_disassembly_info").ok()?,
            })
        }
    }

    /// `code` starts with an instruction, at `start`. `None` if comgr does not know the architecture.
    pub fn disassemble(
        &self,
        architecture: &str,
        start: u64,
        code: &[u8],
    ) -> Option<Vec<Instruction>> {
        let (isa, mut info) = (CString::new(format!("amdgcn-amd-amdhsa--{architecture}")).ok()?, 0);
        // SAFETY: the name is a C string, and the callbacks have comgr's types.
        if unsafe { (self.create)(isa.as_ptr(), read, print, annotate, &mut info) } != 0 {
            return None;
        }
        let (mut all, mut offset) = (Vec::new(), 0);
        while let Some(word) = code.get(offset..offset + 4) {
            let address = start.wrapping_add(offset as u64);
            let (mut exchange, mut size) = (Exchange { start, code, text: String::new() }, 0);
            // SAFETY: `info` is alive, and the callbacks expect an `Exchange`.
            let is_valid =
                unsafe { (self.disassemble)(info, address, &mut exchange, &mut size) } == 0;
            all.push(Instruction {
                address,
                text: if is_valid { exchange.text } else { raw(word) },
            });
            offset += if is_valid { (size as usize).max(4) } else { 4 };
        }
        // SAFETY: it is not used again.
        unsafe { (self.destroy)(info) };
        Some(all)
    }
}

/// Four bytes as an assembler would take them.
pub fn raw(word: &[u8]) -> String {
    format!(".long {:#010x}", word.iter().rev().fold(0, |high, byte| high << 8 | u32::from(*byte)))
}
