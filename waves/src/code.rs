//! The code objects in a snapshot, and the kernels in them.

use crate::Wave;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::FileHeader;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub struct CodeObject<'a> {
    /// Where the runtime loaded it from.
    pub uri: String,
    /// What loading added to its addresses.
    pub base: u64,
    /// If the file was gone, `bytes` is the loaded image, which has no debug information.
    pub is_file: bool,
    pub bytes: Cow<'a, [u8]>,
}

/// The program headers of a file or an image.
pub(crate) fn segments(bytes: &[u8]) -> &[ProgramHeader64<LE>] {
    let header = FileHeader64::<LE>::parse(bytes);
    header.and_then(|header| header.program_headers(LE, bytes)).unwrap_or_default()
}

impl CodeObject<'_> {
    /// From an address of the process to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let address = address.checked_sub(self.base)?;
        let loaded = segments(&self.bytes).iter().filter(|it| it.p_type.get(LE) == elf::PT_LOAD);
        loaded.into_iter().find_map(|segment| {
            let (start, size) = (segment.p_vaddr.get(LE), segment.p_filesz.get(LE));
            let within = address.checked_sub(start).filter(|within| *within < size)?;
            let offset = if self.is_file { segment.p_offset.get(LE) } else { start };
            self.bytes.get(offset as usize..)?.get(within as usize..size as usize)
        })
    }

    /// The dynamic symbols, since an image has no others. Each has a name, an address and a size.
    fn symbols(&self) -> Option<impl Iterator<Item = (&str, u64, u64)>> {
        const STRINGS: u64 = 5;
        const SYMBOLS: u64 = 6;
        const OTHER_TABLES: [u64; 4] = [4, STRINGS, 0x6fff_fef5, 0x6fff_fff0];
        const LONGEST_NAME: usize = 1 << 16;
        let at = |address: u64| self.bytes_at(self.base.wrapping_add(address));
        let dynamic =
            segments(&self.bytes).iter().find(|it| it.p_type.get(LE) == elf::PT_DYNAMIC)?;
        let entries = at(dynamic.p_vaddr.get(LE))?.chunks_exact(16);
        let entries = entries.map(bytemuck::pod_read_unaligned::<[u64; 2]>);
        let table = |tag| {
            let mut entries = entries.clone().take_while(|entry| entry[0] != 0);
            entries.find(|entry| entry[0] == tag).map(|entry| entry[1])
        };
        // Nothing states the size of the symbol table, but one of the others comes right after it.
        let (start, strings) = (table(SYMBOLS)?, at(table(STRINGS)?)?);
        let end = OTHER_TABLES.into_iter().filter_map(table).filter(|end| *end > start).min()?;
        let symbols =
            at(start)?.get(..(end - start) as usize)?.chunks_exact(size_of::<Sym64<LE>>());
        Some(symbols.filter_map(move |symbol| {
            let (symbol, _) = object::from_bytes::<Sym64<LE>>(symbol).ok()?;
            let name = strings.get(symbol.st_name.get(LE) as usize..)?;
            let name = std::ffi::CStr::from_bytes_until_nul(&name[..name.len().min(LONGEST_NAME)]);
            let address = self.base.wrapping_add(symbol.st_value.get(LE));
            Some((name.ok()?.to_str().ok()?, address, symbol.st_size.get(LE)))
        }))
    }

    /// Each kernel's mangled name, and the addresses of its code.
    pub fn kernels(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        let all = Vec::from_iter(self.symbols().into_iter().flatten());
        let names = BTreeSet::from_iter(all.iter().filter_map(|it| it.0.strip_suffix(".kd")));
        let kernels = all.into_iter().filter(move |(name, ..)| names.contains(name));
        kernels.map(|(name, start, size)| (name, start..start.saturating_add(size)))
    }
}

/// Kernels and their descriptors, by address.
pub struct Symbols<'a>(BTreeMap<u64, (&'a str, u64)>);

impl<'a> Symbols<'a> {
    pub fn of(code_objects: &'a [CodeObject]) -> Self {
        let all = code_objects.iter().filter_map(CodeObject::symbols).flatten();
        let sized = all.filter(|(.., size)| *size > 0);
        Self(sized.map(|(name, address, size)| (address, (name, size))).collect())
    }

    /// The mangled name of the kernel with its code or descriptor at `address`, and the offset.
    pub fn at(&self, address: u64) -> Option<(&'a str, u64)> {
        let (start, &(name, size)) = self.0.range(..=address).next_back()?;
        (address - start < size)
            .then(|| (name.strip_suffix(".kd").unwrap_or(name), address - start))
    }

    /// The wave's kernel and the PC's offset in it. Inside a called function there is no offset,
    /// and only the wave's packet can name the kernel.
    pub fn locate(&self, wave: &Wave) -> (Option<&'a str>, Option<u64>) {
        let by_pc = self.at(wave.pc());
        let by_packet = wave.dispatch().and_then(|dispatch| self.at(dispatch.descriptor));
        let kernel = by_packet.or(by_pc).map(|(name, _)| name);
        (kernel, by_pc.filter(|(name, _)| Some(*name) == kernel).map(|(_, offset)| offset))
    }
}

/// What [`Symbols::locate`] found, in words.
pub fn location(kernel: Option<&str>, offset: Option<u64>, pc: u64) -> String {
    match (kernel, offset) {
        (Some(kernel), Some(offset)) => format!("{kernel}+{offset:#x}"),
        (Some(kernel), None) => format!("{pc:#x}, called from {kernel}"),
        (None, _) => format!("{pc:#x}"),
    }
}
