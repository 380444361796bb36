//! Finds a kernel's name in the GPU's memory: a loaded code object starts with its ELF header and
//! includes its dynamic symbols.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use super::memory::Memory;

const CODE_ALIGNMENT: u64 = 256;
const EM_AMDGPU: u16 = 224;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;

/// The mangled name, without `.kd`, of the kernel whose descriptor is at this address.
pub fn kernel_name(memory: &Memory, descriptor: u64) -> Option<String> {
    let floor = memory.allocation(descriptor).ok()?.address;
    let mut starts =
        (floor / CODE_ALIGNMENT..=descriptor / CODE_ALIGNMENT).rev().map(|n| n * CODE_ALIGNMENT);
    let (base, header) = starts.find_map(|start| {
        let header: Elf64_Ehdr = memory.read(start).ok()?;
        let ours = header.e_ident.starts_with(b"\x7fELF") && header.e_machine == EM_AMDGPU;
        ours.then_some((start, header))
    })?;
    let at = |table: u64, offset: u64| base.wrapping_add(table).wrapping_add(offset);

    let segment = |n: u64| memory.read::<Elf64_Phdr>(at(header.e_phoff, n * 56)).ok();
    let mut segments = (0..u64::from(header.e_phnum)).map_while(segment);
    let dynamic = segments.find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
    let entries =
        (0..dynamic.p_memsz / 16).map_while(|n| memory.read(at(dynamic.p_vaddr, n * 16)).ok());
    let entries: Vec<[u64; 2]> = entries.collect();
    let table = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);

    // Nothing states the size of the symbol table, but one of these comes right after it.
    let (symbols, strings) = (table(DT_SYMTAB)?, table(DT_STRTAB)?);
    let others = [DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_STRTAB].into_iter().filter_map(table);
    let end = others.filter(|start| *start > symbols).min()?;
    (symbols..end)
        .step_by(size_of::<Elf64_Sym>())
        .map_while(|symbol| memory.read::<Elf64_Sym>(at(symbol, 0)).ok())
        .filter(|symbol| symbol.st_value == descriptor - base)
        .find_map(|symbol| {
            let letters = (symbol.st_name.into()..).map_while(|n| memory.read(at(strings, n)).ok());
            let name: Vec<u8> = letters.take_while(|letter| *letter != 0).collect();
            Some(String::from_utf8_lossy(name.strip_suffix(b".kd")?).into())
        })
}
