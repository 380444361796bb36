//! A kernel that ends at once, for each family of GPUs.

pub const SYMBOL: &str = "hsatrace_self_test.kd";
/// From the descriptor. Code starts on a multiple of 256.
pub const ENTRY_OFFSET: usize = 256;

/// Each instruction set's number in an ELF header.
#[rustfmt::skip]
const MACHINES: [(u32, u32); 34] = [
    (0x803, 0x2a), (0x900, 0x2c), (0x902, 0x2d), (0x904, 0x2e), (0x906, 0x2f), (0x908, 0x30),
    (0x909, 0x31), (0x90a, 0x3f), (0x90c, 0x32), (0x940, 0x40), (0x941, 0x4b), (0x942, 0x4c),
    (0x950, 0x4f), (0x1010, 0x33), (0x1011, 0x34), (0x1012, 0x35), (0x1013, 0x42), (0x1030, 0x36),
    (0x1031, 0x37), (0x1032, 0x38), (0x1033, 0x39), (0x1034, 0x3e), (0x1035, 0x3d), (0x1036, 0x45),
    (0x1100, 0x41), (0x1101, 0x46), (0x1102, 0x47), (0x1103, 0x44), (0x1150, 0x43), (0x1151, 0x4a),
    (0x1152, 0x55), (0x1153, 0x58), (0x1200, 0x48), (0x1201, 0x4e),
];

const KEEP_DENORMALS: u32 = 3 << 18;
/// These two bits mean other things from gfx12 on.
const CLAMP_AND_IEEE_MODE: u32 = 1 << 21 | 1 << 23;
const WGP_MODE_AND_ORDERED_MEMORY: u32 = 1 << 29 | 1 << 30;
const WORKGROUP_ID_X: u32 = 1 << 7;
const WAVE32: u32 = 1 << 10;

pub struct Kernel {
    pub machine: u32,
    /// It asks for the fewest registers, and for no argument, LDS or scratch.
    pub descriptor: [u32; 16],
    /// `s_endpgm`.
    pub instruction: u32,
}

impl Kernel {
    pub fn for_isa(isa: &str) -> Option<Self> {
        let (version, machine) = MACHINES.into_iter().find(|it| format!("gfx{:x}", it.0) == isa)?;
        let (modes, properties, instruction) = match version >> 8 {
            ..0x10 => (CLAMP_AND_IEEE_MODE, 0, 0xbf81_0000),
            0x10 => (CLAMP_AND_IEEE_MODE | WGP_MODE_AND_ORDERED_MEMORY, WAVE32, 0xbf81_0000),
            0x11 => (CLAMP_AND_IEEE_MODE | WGP_MODE_AND_ORDERED_MEMORY, WAVE32, 0xbfb0_0000),
            _ => (WGP_MODE_AND_ORDERED_MEMORY, WAVE32, 0xbfb0_0000),
        };
        let mut descriptor = [0; 16];
        descriptor[4] = ENTRY_OFFSET as u32;
        descriptor[12..15].copy_from_slice(&[KEEP_DENORMALS | modes, WORKGROUP_ID_X, properties]);
        Some(Self { machine, descriptor, instruction })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use object::{Object, ObjectSection};
    use std::process::Command;

    /// `HSA_TEST_CLANG` can name a newer assembler, which knows more of them.
    #[test]
    fn it_is_what_llvm_assembles_for_each_instruction_set_that_llvm_knows() {
        let folder = tempfile::tempdir().unwrap();
        let clang = std::env::var("HSA_TEST_CLANG").unwrap_or("clang-15".into());
        let known = Command::new(&clang)
            .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"])
            .output();
        let known = String::from_utf8(known.unwrap().stderr).unwrap();
        let isas = MACHINES.map(|(version, _)| format!("gfx{version:x}"));
        let isas = Vec::from_iter(isas.iter().filter(|isa| known.contains(*isa)));
        assert!(isas.len() >= 25, "{known}");
        for isa in isas {
            let of_family = match &isa[3..5] {
                "94" | "95" => ".amdhsa_accum_offset 4",
                _ if isa == "gfx90a" => ".amdhsa_accum_offset 4",
                "10" | "11" | "12" => ".amdhsa_wavefront_size32 1",
                _ => "",
            };
            let source = format!(
                ".text\nk: s_endpgm\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n\
                 .amdhsa_next_free_sgpr 1\n{of_family}\n.end_amdhsa_kernel\n"
            );
            std::fs::write(folder.path().join("k.s"), source).unwrap();
            let mut assemble = Command::new(&clang);
            assemble.args(["--target=amdgcn-amd-amdhsa", "-c", "k.s", &format!("-mcpu={isa}")]);
            assert!(assemble.current_dir(&folder).status().unwrap().success(), "{isa}");

            let bytes = std::fs::read(folder.path().join("k.o")).unwrap();
            let file = object::File::parse(&bytes[..]).unwrap();
            let section = |name| file.section_by_name(name).unwrap().data().unwrap();
            let words = |name| section(name).as_chunks().0.iter().copied().map(u32::from_le_bytes);
            let mut descriptor = Vec::from_iter(words(".rodata"));
            // The linker fills in the first. The second, forward progress, is a matter of choice.
            descriptor[4] = ENTRY_OFFSET as u32;
            descriptor[12] &= !(1 << 31);
            let ours = Kernel::for_isa(isa).unwrap();
            assert_eq!(ours.machine, u32::from(bytes[48]), "{isa}");
            assert_eq!(ours.descriptor[..], descriptor, "{isa}");
            assert_eq!(Some(ours.instruction), words(".text").next(), "{isa}");
        }
    }
}
