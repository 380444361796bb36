//! The source lines and instructions around a wave's PC.

use super::disassembler::{Comgr, Instruction, raw};
use crate::symbols;
use addr2line::Loader;
use hsatrace_waves::code::CodeObject;
use hsatrace_waves::edit::LONGEST_INSTRUCTION;
use hsatrace_waves::{Stop, Wave};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Write;

const BEFORE: usize = 3;
const AFTER: usize = 2;
const NEARBY_WORDS: u64 = 16;
/// Instructions differ in length, so they can be told apart only from a function's start.
const FURTHEST_START: u64 = 1 << 20;
const ACCESSES: [&str; 5] = ["global_", "flat_", "buffer_", "scratch_", "s_load_"];
/// `s_trap 2`, up to gfx10 and after.
const ABORTS: [[u8; 4]; 2] = [[2, 0, 0x92, 0xbf], [2, 0, 0x90, 0xbf]];

pub struct Sites<'a> {
    code_objects: &'a [CodeObject<'a>],
    /// By base address.
    loaders: HashMap<u64, Option<Loader>>,
    comgr: OnceCell<Option<Comgr>>,
    shows_instructions: bool,
}

fn part<'a>(code: &'a CodeObject, start: u64, most_bytes: usize) -> &'a [u8] {
    let bytes = code.bytes_at(start).unwrap_or_default();
    &bytes[..bytes.len().min(most_bytes)]
}

fn load(code: &CodeObject) -> Option<Loader> {
    let mut file = code.is_file.then(tempfile::NamedTempFile::new)?.ok()?;
    file.write_all(&code.bytes).ok()?;
    Loader::new(file.path()).ok()
}

fn file_and_line(loader: Option<&Loader>, code: &CodeObject, address: u64) -> Option<String> {
    let place = loader?.find_location(address.wrapping_sub(code.base)).ok()??;
    Some(format!("{}:{}", place.file?.rsplit('/').next()?, place.line?))
}

impl<'a> Sites<'a> {
    pub fn new(code_objects: &'a [CodeObject<'a>]) -> Self {
        Self {
            code_objects,
            loaders: HashMap::new(),
            comgr: OnceCell::new(),
            shows_instructions: true,
        }
    }

    /// comgr holds all of LLVM, and a crash in it must not become the program's exit status.
    pub fn leave_out_instructions(&mut self) {
        self.shows_instructions = false;
    }

    /// `None` if the code object has only its loaded image.
    pub fn loader(&mut self, code: &CodeObject) -> Option<&Loader> {
        self.loaders.entry(code.base).or_insert_with(|| load(code)).as_ref()
    }

    /// `None` without a comgr that knows the architecture.
    pub fn disassemble(
        &self,
        architecture: &str,
        code: &CodeObject,
        start: u64,
        most_bytes: usize,
    ) -> Option<Vec<Instruction>> {
        let comgr = self.comgr.get_or_init(Comgr::load).as_ref()?;
        comgr.disassemble(architecture, start, part(code, start, most_bytes))
    }

    fn code_at(&self, pc: u64) -> Option<&'a CodeObject<'a>> {
        self.code_objects.iter().find(|code| code.bytes_at(pc).is_some())
    }

    /// Its mangled name and the PC's offset in it. Only a file has those that are not kernels.
    pub fn function(&mut self, pc: u64) -> Option<(String, u64)> {
        let code = self.code_at(pc)?;
        let symbol = self.loader(code)?.find_symbol_info(pc - code.base)?;
        Some((symbol.name().into(), pc - code.base - symbol.address()))
    }

    /// Its text and its source line, as far as they are known.
    pub fn instruction(&mut self, architecture: &str, pc: u64) -> (String, String) {
        let Some(code) = self.code_at(pc) else {
            return Default::default();
        };
        let all = self.disassemble(architecture, code, pc, 4 * LONGEST_INSTRUCTION);
        let text =
            all.into_iter().flatten().next().map_or_else(|| raw(part(code, pc, 4)), |it| it.text);
        (text, file_and_line(self.loader(code), code, pc).unwrap_or_default())
    }

    /// `function` is the start of the one that holds the PC, if known.
    pub fn describe(&mut self, wave: &Wave, function: Option<u64>) -> Vec<String> {
        let (mut pc, stops) = (wave.pc(), wave.stops());
        let holds_pc =
            |code: &&CodeObject| code.bytes_at(pc).or(code.bytes_at(pc.wrapping_sub(4))).is_some();
        let Some(code) = self.code_objects.iter().find(holds_pc) else {
            return vec![format!("  The snapshot has no code at {pc:#x}.")];
        };
        // Most trap handlers leave the PC after the trap, which may be another line or function.
        let before = code.bytes_at(pc.wrapping_sub(4)).and_then(<[u8]>::first_chunk);
        if stops.contains(&Stop::Assert) && before.is_some_and(|word| ABORTS.contains(word)) {
            pc -= 4;
        }

        self.loader(code);
        let loader = self.loaders[&code.base].as_ref();
        let frames = |address: u64| {
            loader.map_or_else(Vec::new, |it| symbols::lines(it, address.wrapping_sub(code.base)))
        };
        let mut lines = Vec::new();
        // An instruction that the compiler added has no line of its own.
        let has_line = |at: &u64| frames(*at).first().is_some_and(|frame| frame.line.is_some());
        let nearby = (0..NEARBY_WORDS).map(|back| pc.wrapping_sub(4 * back));
        let lined = nearby
            .take_while(|at| function.is_none_or(|start| *at >= start))
            .find(has_line)
            .unwrap_or(pc);
        let how = if lined == pc { "at" } else { "near" };
        for frame in frames(lined).into_iter().filter(|frame| !frame.function.is_empty()) {
            let lead = if lines.is_empty() { "in" } else { "inlined in" };
            let place = frame.line.map(|line| format!(" {how} {}:{line}", frame.file));
            lines.push(format!("  {lead} {}{}", frame.function, place.unwrap_or_default()));
        }
        if !self.shows_instructions {
            return lines;
        }

        let in_file = loader.and_then(|it| it.find_symbol_info(pc.wrapping_sub(code.base)));
        let start = function.or(in_file.map(|symbol| symbol.address().wrapping_add(code.base)));
        let start = start.filter(|start| pc.wrapping_sub(*start) < FURTHEST_START).unwrap_or(pc);
        let length = pc.wrapping_sub(start) as usize + 64;
        let architecture = wave.device.architecture();
        let all = self.disassemble(&architecture, code, start, length).unwrap_or_else(|| {
            lines.push(format!(
                "  Disassembly needs a libamd_comgr that knows {architecture}; see ROCM_PATH."
            ));
            let words = part(code, start, length).chunks_exact(4).zip(0..);
            words
                .map(|(word, n)| Instruction {
                    address: start.wrapping_add(4 * n),
                    text: raw(word),
                })
                .collect()
        });

        let show = |it: &Instruction| {
            let mark = if it.address == pc { "=>" } else { "" };
            let line = file_and_line(loader, code, it.address);
            let offset = format!("+{:#x}", it.address.wrapping_sub(start));
            format!("  {mark:>4} {offset:>7}  {:<52} {}", it.text, line.unwrap_or_default())
        };
        let at = all.partition_point(|it| it.address < pc);
        lines.extend(all.iter().take(at + 1 + AFTER).skip(at.saturating_sub(BEFORE)).map(show));
        if stops.contains(&Stop::PageFault) || stops.contains(&Stop::BadAddress) {
            let is_access =
                |it: &&Instruction| ACCESSES.iter().any(|name| it.text.starts_with(name));
            let accesses: Vec<_> = all[..at].iter().rev().filter(is_access).take(BEFORE).collect();
            if !accesses.is_empty() {
                lines.push("  A wave stops some time after its bad access. The last accesses above the PC:".into());
                lines.extend(accesses.into_iter().rev().map(show));
            }
        }
        lines
    }
}
