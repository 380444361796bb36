//! Executes the few instructions of a gfx90a that small test kernels need.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::code::length;
use super::wave::*;
use crate::gpu::memory::{Fault, Memory};

const LITERAL: u32 = 255;
const FIRST_VECTOR: u32 = 256;
const NO_BASE: u32 = 0x7f;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Ran,
    Slept,
    Trapped(u32),
    Ended,
    Unknown(u32),
}

enum Trouble {
    Fault(Fault),
    Unknown,
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

type Done<T = ()> = Result<T, Trouble>;

struct Instruction<'a> {
    wave: &'a mut Wave,
    /// Both of its words, or its only one.
    bits: u64,
}

pub fn execute(wave: &mut Wave, lds: &mut [u32], memory: &Memory) -> Result<Outcome, Fault> {
    let pc = wave.pc();
    let word: u32 = memory.read(pc)?;
    let bits = if length(word) == 8 { memory.read(pc)? } else { word.into() };
    wave.jump(pc + length(word));
    let mut it = Instruction { wave, bits };
    let ran = |()| Outcome::Ran;
    let outcome = match (word >> 23, word >> 26) {
        (0x17f, _) => it.program_control(),
        (0x17e, _) => it.scalar_compare().map(ran),
        (0x17d, _) => it.scalar_unary().map(ran),
        (0x100..0x160, _) => it.scalar_binary().map(ran),
        (..0x100, _) => it.short_vector().map(ran),
        (_, 0x30) => it.scalar_load(memory).map(ran),
        (_, 0x34) => it.long_vector().map(ran),
        (_, 0x36) => it.local_access(lds).map(ran),
        (_, 0x37) => it.global_access(memory).map(ran),
        _ => Err(Trouble::Unknown),
    };
    outcome.or_else(|trouble| {
        wave.jump(pc);
        if let Trouble::Fault(fault) = trouble { Err(fault) } else { Ok(Outcome::Unknown(word)) }
    })
}

impl Instruction<'_> {
    fn field(&self, low: u32, width: u32) -> u32 {
        (self.bits >> low & ((1 << width) - 1)) as u32
    }

    /// A scalar register that is followed by `more`.
    fn scalar(operand: u32, more: u32) -> Done<u32> {
        let is_known = operand + more <= VCC + 1 || (EXEC..=EXEC + 1).contains(&(operand + more));
        is_known.then_some(operand).ok_or(Trouble::Unknown)
    }

    fn lane_of(&mut self, vector: u32, lane: usize) -> Done<&mut u32> {
        let words = self.wave.vector_words();
        self.wave.registers[..words].get_mut(vector as usize * LANES + lane).ok_or(Trouble::Unknown)
    }

    fn read(&mut self, operand: u32, lane: usize) -> Done<u32> {
        Ok(match operand {
            FIRST_VECTOR.. => *self.lane_of(operand - FIRST_VECTOR, lane)?,
            LITERAL => self.field(32, 32),
            128..=192 => operand - 128,
            193..=208 => 192u32.wrapping_sub(operand),
            _ => self.wave.get(Self::scalar(operand, 0)?),
        })
    }

    fn read_pair(&mut self, operand: u32, lane: usize) -> Done<u64> {
        let low = self.read(operand, lane)?;
        Ok(match operand {
            128..FIRST_VECTOR => low as i32 as u64,
            _ => u64::from(low) | u64::from(self.read(operand + 1, lane)?) << 32,
        })
    }

    fn write_pair(&mut self, vector: u32, lane: usize, value: u64) -> Done {
        *self.lane_of(vector, lane)? = value as u32;
        *self.lane_of(vector + 1, lane)? = (value >> 32) as u32;
        Ok(())
    }

    fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.wave.pair(EXEC);
        (0..LANES).filter(move |lane| exec >> lane & 1 != 0)
    }

    fn program_control(&mut self) -> Done<Outcome> {
        let (opcode, number) = (self.field(16, 7), self.field(0, 16));
        let (pc, is_odd) = (self.wave.pc(), opcode % 2 == 1);
        let is_taken = match opcode {
            0 | 12 => false,
            1 => return Ok(Outcome::Ended),
            2 => true,
            4 | 5 => self.wave.has(SCC) == is_odd,
            6 | 7 => self.wave.has(VCC_IS_ZERO) != is_odd,
            8 | 9 => self.wave.has(EXEC_IS_ZERO) != is_odd,
            10 => {
                self.wave.put(IN_BARRIER, true);
                false
            }
            14 => return Ok(Outcome::Slept),
            18 => return Ok(Outcome::Trapped(number & 0xff)),
            _ => return Err(Trouble::Unknown),
        };
        if is_taken {
            self.wave.jump(pc.wrapping_add_signed(4 * i64::from(number as i16)));
        }
        Ok(Outcome::Ran)
    }

    fn scalar_compare(&mut self) -> Done {
        let is_equal = self.read(self.field(0, 8), 0)? == self.read(self.field(8, 8), 0)?;
        let opcode @ (6 | 7) = self.field(16, 7) else { return Err(Trouble::Unknown) };
        self.wave.put(SCC, is_equal == (opcode == 6));
        Ok(())
    }

    fn scalar_unary(&mut self) -> Done {
        let (opcode, to, from) = (self.field(8, 8), self.field(16, 7), self.field(0, 8));
        if opcode == 0 {
            let value = self.read(from, 0)?;
            return Self::scalar(to, 0).map(|to| self.wave.set(to, value));
        }
        let (to, value, pc) = (Self::scalar(to, 1)?, self.read_pair(from, 0)?, self.wave.pc());
        match opcode {
            1 => self.wave.set_pair(to, value),
            28 => self.wave.set_pair(to, pc),
            29 => self.wave.jump(value),
            30 => {
                self.wave.set_pair(to, pc);
                self.wave.jump(value);
            }
            _ => return Err(Trouble::Unknown),
        }
        Ok(())
    }

    fn scalar_binary(&mut self) -> Done {
        let (to, first, second) = (self.field(16, 7), self.field(0, 8), self.field(8, 8));
        let condition = match self.field(23, 7) {
            opcode @ (0 | 4) => {
                let carry = opcode == 4 && self.wave.has(SCC);
                let (sum, carry) = self.read(first, 0)?.carrying_add(self.read(second, 0)?, carry);
                self.wave.set(Self::scalar(to, 0)?, sum);
                carry
            }
            19 => {
                let value = self.read_pair(first, 0)? & !self.read_pair(second, 0)?;
                self.wave.set_pair(Self::scalar(to, 1)?, value);
                value != 0
            }
            _ => return Err(Trouble::Unknown),
        };
        self.wave.put(SCC, condition);
        Ok(())
    }

    fn scalar_load(&mut self, memory: &Memory) -> Done {
        let (opcode @ ..=2, 1) = (self.field(18, 8), self.field(17, 1)) else {
            return Err(Trouble::Unknown);
        };
        let address = self.read_pair(2 * self.field(0, 6), 0)?;
        for number in 0..1 << opcode {
            let offset = self.field(32, 20) + 4 * number;
            let word = memory.read(address.wrapping_add(offset.into()))?;
            self.wave.set(Self::scalar(self.field(6, 7) + number, 0)?, word);
        }
        Ok(())
    }

    /// With one or two operands, and comparisons.
    fn short_vector(&mut self) -> Done {
        const UNARY: u32 = 63;
        const COMPARE: u32 = 62;
        let (opcode, to, second) = (self.field(25, 6), self.field(17, 8), self.field(9, 8));
        if (opcode, second) == (UNARY, 2) {
            let value = self.read(self.field(0, 9), self.lanes().next().unwrap_or(0))?;
            return Self::scalar(to, 0).map(|to| self.wave.set(to, value));
        }
        let (carries, mut flags) = (self.wave.pair(VCC), 0);
        for lane in self.lanes() {
            let (a, b) = (self.read(self.field(0, 9), lane)?, *self.lane_of(second, lane)?);
            let (value, flag) = match opcode {
                UNARY if second == 1 => (a, false),
                COMPARE if to == 0xca => (0, a == b),
                18 => (b.wrapping_shl(a), false),
                25 | 52 => a.overflowing_add(b),
                28 => a.carrying_add(b, carries >> lane & 1 != 0),
                53 => a.overflowing_sub(b),
                _ => return Err(Trouble::Unknown),
            };
            flags |= u64::from(flag) << lane;
            if opcode != COMPARE {
                *self.lane_of(to, lane)? = value;
            }
        }
        if matches!(opcode, COMPARE | 25 | 28) {
            self.wave.set_pair(VCC, flags);
        }
        Ok(())
    }

    fn long_vector(&mut self) -> Done {
        let (to, [first, second, third]) =
            (self.field(0, 8), [32, 41, 50].map(|at| self.field(at, 9)));
        for lane in self.lanes() {
            let (a, b) = (self.read(first, lane)?, self.read(second, lane)?);
            match self.field(16, 10) {
                0x1e8 => {
                    let sum =
                        (u64::from(a) * u64::from(b)).wrapping_add(self.read_pair(third, lane)?);
                    self.write_pair(to, lane, sum)?;
                }
                0x1fd => {
                    *self.lane_of(to, lane)? =
                        a.wrapping_shl(b).wrapping_add(self.read(third, lane)?);
                }
                0x28f => {
                    let shifted = self.read_pair(second, lane)?.wrapping_shl(a);
                    self.write_pair(to, lane, shifted)?;
                }
                _ => return Err(Trouble::Unknown),
            }
        }
        Ok(())
    }

    fn local_access(&mut self, lds: &mut [u32]) -> Done {
        for lane in self.lanes() {
            let address = self.lane_of(self.field(32, 8), lane)?.wrapping_add(self.field(0, 16));
            // Beyond its end, reads give 0 and writes are dropped.
            let mut beyond = 0;
            let word = lds.get_mut(address as usize / 4).unwrap_or(&mut beyond);
            match self.field(17, 8) {
                13 => *word = *self.lane_of(self.field(40, 8), lane)?,
                54 => *self.lane_of(self.field(56, 8), lane)? = *word,
                _ => return Err(Trouble::Unknown),
            }
        }
        Ok(())
    }

    fn global_access(&mut self, memory: &Memory) -> Done {
        let (vector, base) = (FIRST_VECTOR + self.field(32, 8), self.field(48, 7));
        let (opcode @ (20 | 28), 2) = (self.field(18, 7), self.field(14, 2)) else {
            return Err(Trouble::Unknown);
        };
        for lane in self.lanes() {
            let address = match base {
                NO_BASE => self.read_pair(vector, lane)?,
                _ => self.read_pair(base, 0)?.wrapping_add(self.read(vector, lane)?.into()),
            };
            let offset = (self.field(0, 13) << 19) as i32 >> 19;
            let word = memory.shared::<AtomicU32>(address.wrapping_add_signed(offset.into()))?;
            match opcode {
                20 => *self.lane_of(self.field(56, 8), lane)? = word.load(Acquire),
                _ => word.store(*self.lane_of(self.field(40, 8), lane)?, Release),
            }
        }
        Ok(())
    }
}
