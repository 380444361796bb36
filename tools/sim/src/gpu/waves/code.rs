//! Just enough of gfx90a's instruction set to put a wave at a believable place in a real kernel.

use crate::gpu::memory::Memory;

const MOST_INSTRUCTIONS: usize = 4096;
pub const END: u32 = 0xbf81_0000;
const ABORT: u32 = 0xbf92_0002;
const BRANCH: u32 = 0xbf82;
const WAIT: u32 = 0xbf8c;
const FLAT_OR_GLOBAL: u32 = 0b11_0111;

/// A kernel's instructions, at least one: each one's address and first word.
pub struct Code(Vec<(u64, u32)>);

pub fn length(word: u32) -> u64 {
    let is_literal = |shift: u32| word >> shift & 0xff == 0xff;
    let is_long = match word >> 23 {
        0x180.. => true,
        // SOPP, SOP1, SOPK, then SOPC and SOP2.
        0x17f => false,
        0x17d => is_literal(0),
        format @ 0x160..0x17d => format == 0x174,
        0x100.. => is_literal(0) || is_literal(8),
        _ => matches!(word & 0x1ff, 249 | 250 | 255) || matches!(word >> 25, 23 | 24 | 36 | 37),
    };
    if is_long { 8 } else { 4 }
}

fn branch_target((address, word): (u64, u32)) -> Option<u64> {
    let is_branch = word >> 16 == BRANCH || (0xbf84..=0xbf89).contains(&(word >> 16));
    is_branch.then(|| (address + 4).wrapping_add_signed(4 * i64::from(word as i16)))
}

impl Code {
    pub fn at(entry: u64, memory: &Memory) -> Self {
        let (mut all, mut address, mut furthest) = (Vec::new(), entry, entry);
        loop {
            let word = memory.read(address).unwrap_or(END);
            all.push((address, word));
            furthest = furthest.max(branch_target((address, word)).unwrap_or(0));
            let is_last = address >= furthest && (word == END || word >> 16 == BRANCH);
            if is_last || all.len() == MOST_INSTRUCTIONS {
                return Self(all);
            }
            address += length(word);
        }
    }

    pub fn has(&self, address: u64) -> bool {
        (self.0[0].0..=self.0[self.0.len() - 1].0).contains(&address)
    }

    /// The first instruction that has become `word`.
    pub fn find(&self, word: u32, memory: &Memory) -> Option<u64> {
        self.0.iter().map(|it| it.0).find(|at| memory.read(*at).is_ok_and(|now: u32| now == word))
    }

    /// Some instruction, and the next for the next `step`.
    pub fn anywhere(&self, step: usize) -> u64 {
        self.0[step % self.0.len()].0
    }

    /// The same within the first loop. Without one, the entry.
    pub fn in_loop(&self, step: usize) -> u64 {
        let back = |&it: &(u64, u32)| Some(branch_target(it).filter(|to| *to <= it.0)?..=it.0);
        let range = self.0.iter().find_map(back).unwrap_or(0..=0);
        let body: Vec<_> = self.0.iter().filter(|it| range.contains(&it.0)).collect();
        body.get(step % body.len().max(1)).map_or(self.anywhere(0), |it| it.0)
    }

    pub fn after_abort(&self) -> u64 {
        self.0.iter().find(|it| it.1 == ABORT).map_or(self.anywhere(0), |it| it.0 + 4)
    }

    /// A fault is noticed late: at the wait for the first access, or else at the last instruction.
    pub fn after_access(&self) -> u64 {
        let mut from_access = self.0.iter().skip_while(|it| it.1 >> 26 != FLAT_OR_GLOBAL);
        from_access.find(|it| it.1 >> 16 == WAIT).unwrap_or(&self.0[self.0.len() - 1]).0
    }
}
