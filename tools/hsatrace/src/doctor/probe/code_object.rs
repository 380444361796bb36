//! Wraps the kernel in the least ELF file that the runtime's loader accepts: a code object of version 4.

use super::kernel::{ENTRY_OFFSET, Kernel, SYMBOL};
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const IDENTITY: [u8; 16] = *b"\x7fELF\x02\x01\x01\x40\x02\0\0\0\0\0\0\0";
const EM_AMDGPU: u16 = 224;
/// An offset in the file and an address alike.
const DESCRIPTOR_AT: usize = 256;
/// The GPU fetches instructions well ahead, so the one instruction is repeated.
const CODE_WORDS: usize = 512;
/// The loader expects a note. This one holds the metadata `{}`, in MessagePack.
const NOTE: &[u8] = b"\x07\0\0\0\x01\0\0\0\x20\0\0\0AMDGPU\0\0\x80\0\0\0";
const SECTION_NAMES: &str = "\0.text\0.note\0.strtab\0.symtab\0.dynsym\0.shstrtab\0";
const TEXT_SECTION: u16 = 1;
const STRINGS_SECTION: u32 = 3;

const PROGBITS: u32 = 1;
const SYMTAB: u32 = 2;
const STRTAB: u32 = 3;
const NOTES: u32 = 7;
const DYNSYM: u32 = 11;
const ALLOCATED_AND_EXECUTABLE: u64 = 6;
const GLOBAL_OBJECT: u8 = 0x11;

pub fn of(kernel: &Kernel) -> Vec<u8> {
    let mut text = kernel.descriptor.map(u32::to_le_bytes).concat();
    let descriptor = Elf64_Sym {
        st_name: 1,
        st_info: GLOBAL_OBJECT,
        st_other: 0,
        st_shndx: TEXT_SECTION,
        st_value: DESCRIPTOR_AT as u64,
        st_size: text.len() as u64,
    };
    text.resize(ENTRY_OFFSET, 0);
    text.extend(kernel.instruction.to_le_bytes().repeat(CODE_WORDS));
    let symbols = [&[0; size_of::<Elf64_Sym>()], bytes_of(&descriptor)].concat();
    let strings = format!("\0{SYMBOL}\0");
    let sections = [
        (".text", PROGBITS, &text[..]),
        (".note", NOTES, NOTE),
        (".strtab", STRTAB, strings.as_bytes()),
        (".symtab", SYMTAB, &symbols),
        (".dynsym", DYNSYM, &symbols),
        (".shstrtab", STRTAB, SECTION_NAMES.as_bytes()),
    ];

    let (mut file, mut table) = (vec![0; DESCRIPTOR_AT], vec![0; size_of::<Elf64_Shdr>()]);
    for (name, kind, content) in sections {
        table.extend(bytes_of(&section_header(name, kind, file.len(), content.len())));
        file.extend(content);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let header = file_header(kernel.machine, file.len(), sections.len() as u16);
    let headers = [bytes_of(&header), bytes_of(&segment(DESCRIPTOR_AT + text.len()))].concat();
    file[..headers.len()].copy_from_slice(&headers);
    [file, table].concat()
}

fn file_header(machine: u32, table_at: usize, last_section: u16) -> Elf64_Ehdr {
    Elf64_Ehdr {
        e_ident: IDENTITY,
        e_type: libc::ET_DYN,
        e_machine: EM_AMDGPU,
        e_version: 1,
        e_entry: 0,
        e_phoff: size_of::<Elf64_Ehdr>() as u64,
        e_shoff: table_at as u64,
        // With no word on XNACK and ECC, it suits either setting.
        e_flags: machine,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: 1,
        e_shentsize: size_of::<Elf64_Shdr>() as u16,
        e_shnum: last_section + 1,
        e_shstrndx: last_section,
    }
}

fn segment(bytes: usize) -> Elf64_Phdr {
    Elf64_Phdr {
        p_type: libc::PT_LOAD,
        p_flags: libc::PF_R | libc::PF_X,
        p_offset: 0,
        p_vaddr: 0,
        p_paddr: 0,
        p_filesz: bytes as u64,
        p_memsz: bytes as u64,
        p_align: 4096,
    }
}

fn section_header(name: &str, kind: u32, offset: usize, bytes: usize) -> Elf64_Shdr {
    let (is_loaded, has_symbols) = (kind == PROGBITS, kind == SYMTAB || kind == DYNSYM);
    Elf64_Shdr {
        sh_name: SECTION_NAMES.find(name).unwrap_or(0) as u32,
        sh_type: kind,
        sh_flags: if is_loaded { ALLOCATED_AND_EXECUTABLE } else { 0 },
        sh_addr: if is_loaded { offset as u64 } else { 0 },
        sh_offset: offset as u64,
        sh_size: bytes as u64,
        sh_link: if has_symbols { STRINGS_SECTION } else { 0 },
        sh_info: has_symbols.into(),
        sh_addralign: 4,
        sh_entsize: if has_symbols { size_of::<Elf64_Sym>() as u64 } else { 0 },
    }
}

/// Only for ELF's structures.
fn bytes_of<T>(structure: &T) -> &[u8] {
    // SAFETY: they hold only integers, with no padding.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(structure).cast(), size_of::<T>()) }
}
