//! Does the work of gfx9's instructions that depend on the PC.
//!
//! They would go wrong in a copy, and a branch to itself looks like a step that did not advance.

use super::{END, Edit, STATUS};
use crate::family::{self, Bits};

/// A pair of scalar registers, by the first.
type Pair = usize;

enum Instruction {
    End,
    /// By this many words, if the condition of this opcode holds.
    Branch(u32, i16),
    /// Saves the next PC, and moves by this many words.
    Call(Pair, i16),
    /// Saves the next PC, takes another, or both.
    Exchange {
        to: Option<Pair>,
        from: Option<Pair>,
    },
    /// Forks, joins and jumps through special registers, which no compiler emits.
    Unsupported,
    Independent,
}

fn decode(word: u32) -> Instruction {
    const SCALARS: u32 = 102;
    let pair = |bits: Bits| Some(bits.of(word)).filter(|it| it % 2 == 0 && *it < SCALARS);
    let [to, from] = [Bits(22, 16), Bits(7, 0)].map(|bits| pair(bits).map(|it| it as Pair));
    match (word >> 23, Bits(22, 16).of(word), Bits(15, 8).of(word), to, from) {
        _ if word >> 16 == END >> 16 => Instruction::End,
        (0x17f, opcode @ (2 | 4..=9 | 23..=26), ..) => Instruction::Branch(opcode, word as i16),
        (0x175, _, _, Some(to), _) => Instruction::Call(to, word as i16),
        (0x17d, _, 28, Some(_), _) => Instruction::Exchange { to, from: None },
        (0x17d, _, 29, _, Some(_)) => Instruction::Exchange { to: None, from },
        (0x17d, _, 30, Some(_), Some(_)) => Instruction::Exchange { to, from },
        (0x17d, _, 28..=31 | 46, ..) | (0x129 | 0x170 | 0x175, ..) => Instruction::Unsupported,
        _ => Instruction::Independent,
    }
}

/// Whether a wave can get past a breakpoint on the instruction that starts with this word.
pub fn can_be_passed(word: u32) -> bool {
    !matches!(decode(word), Instruction::Unsupported)
}

fn is_taken(opcode: u32, status: u64) -> bool {
    let [scc, exec_is_zero, vcc_is_zero, user, system] =
        [0, 9, 10, 20, 21].map(|bit| status >> bit & 1 != 0);
    match opcode {
        4 => !scc,
        5 => scc,
        6 => vcc_is_zero,
        7 => !vcc_is_zero,
        8 => exec_is_zero,
        9 => !exec_is_zero,
        23 => system,
        24 => user,
        25 => system || user,
        26 => system && user,
        _ => true,
    }
}

impl Edit<'_> {
    /// Takes a stopped wave through the instruction that starts with `word`, if that depends on the
    /// PC. It is then as after a step, or, if it is not stopped, about to end.
    pub fn simulate(&mut self, word: u32) -> bool {
        let (next, wave) = (self.pc().wrapping_add(4), self.wave());
        let by = |words: i16| next.wrapping_add_signed(4 * i64::from(words));
        let (link, target) = match decode(word) {
            Instruction::Unsupported | Instruction::Independent => return false,
            Instruction::End => {
                self.end();
                return true;
            }
            Instruction::Branch(opcode, words) => {
                (None, if is_taken(opcode, wave.control(STATUS, 1)) { by(words) } else { next })
            }
            Instruction::Call(to, words) => (Some(to), by(words)),
            Instruction::Exchange { to, from } => {
                if from.is_some_and(|from| from + 2 > wave.scalar_count()) {
                    return false;
                }
                (to, from.map_or(next, |from| wave.words(from, 2) & !3))
            }
        };
        if link.is_some_and(|to| to + 2 > wave.scalar_count()) {
            return false;
        }
        self.step();
        link.into_iter().for_each(|to| self.put_words(to, 2, next));
        self.set_pc(target);
        self.put(self.original.family.stepped, true);
        self.put(family::TRAP_ID, 0u32);
        self.halt();
        true
    }
}
