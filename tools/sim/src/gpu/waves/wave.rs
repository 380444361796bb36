//! One wave's registers, and what the runtime's trap handler does to them.

pub const LANES: usize = 64;
pub const SCALARS: usize = 112;
/// The hardware registers, then the trap handler's.
pub const CONTROL_WORDS: usize = 32;
/// What earlier waves left in registers that nothing sets up.
pub const STALE: u32 = 0x4545_4545;
/// Stands for the trap handler's address, at which it parks the waves that it stops.
const PARKED: u64 = 0x7000;

// Registers, numbered as operands are. Those that no operand names follow.
pub const VCC: u32 = 106;
const M0: u32 = 124;
pub const EXEC: u32 = 126;
const CONTROL: u32 = 128;
const PC: u32 = CONTROL + 1;
const STATUS: u32 = CONTROL + 5;
const TRAPSTS: u32 = CONTROL + 6;
const MODE: u32 = CONTROL + 9;
const TTMP: u32 = CONTROL + 16;

/// A register and a bit of it.
pub type Flag = (u32, u32);
pub const SCC: Flag = (STATUS, 0);
pub const EXEC_IS_ZERO: Flag = (STATUS, 9);
pub const VCC_IS_ZERO: Flag = (STATUS, 10);
pub const IN_BARRIER: Flag = (STATUS, 12);
pub const HALTED: Flag = (STATUS, 13);
const SKIP_EXPORT: Flag = (STATUS, 18);
pub const STEPPING: Flag = (MODE, 11);

// Bits of `trapsts`.
pub const BAD_ADDRESS: u32 = 1 << 8;
pub const PAGE_FAULT: u32 = 1 << 28 | BAD_ADDRESS;
pub const ILLEGAL: u32 = 1 << 11;

pub struct Wave {
    /// As they are saved: vector, scalar, control.
    pub registers: Vec<u32>,
    /// Its scratch slot, as the control stack gives it.
    pub stack_word: u32,
    /// Whether its last step trapped without advancing.
    pub has_stuttered: bool,
}

impl Wave {
    /// `place` is its packet's slot, its workgroup and its number there, if the hardware tells it.
    pub fn new(vector_words: usize, stack_word: u32, place: Option<[u32; 5]>) -> Self {
        let mut ttmp = [STALE; 16];
        if let Some([slot, x, y, z, number]) = place {
            ttmp[4..12].copy_from_slice(&[0, 0, slot, 0, x, y, z, number]);
        }
        let mut registers = vec![0; vector_words + SCALARS + CONTROL_WORDS - ttmp.len()];
        registers.extend(ttmp);
        let mut wave = Self { registers, stack_word, has_stuttered: false };
        // The top bits of `trapsts` are a rate, and often set.
        for (register, value) in [(STATUS, 0x1_0461), (TRAPSTS, 1 << 31), (MODE, 0x3f0)] {
            wave.set(register, value);
        }
        wave
    }

    pub fn vector_words(&self) -> usize {
        self.registers.len() - SCALARS - CONTROL_WORDS
    }

    fn position(&self, register: u32) -> usize {
        self.vector_words()
            + match register {
                CONTROL.. => SCALARS + (register - CONTROL) as usize,
                EXEC.. => SCALARS + 3 + (register - EXEC) as usize,
                M0 => SCALARS,
                _ => register as usize,
            }
    }

    pub fn get(&self, register: u32) -> u32 {
        self.registers[self.position(register)]
    }

    pub fn set(&mut self, register: u32, value: u32) {
        let position = self.position(register);
        self.registers[position] = value;
    }

    pub fn pair(&self, register: u32) -> u64 {
        u64::from(self.get(register)) | u64::from(self.get(register + 1)) << 32
    }

    pub fn set_pair(&mut self, register: u32, value: u64) {
        self.set(register, value as u32);
        self.set(register + 1, (value >> 32) as u32);
        match register {
            VCC => self.put(VCC_IS_ZERO, value == 0),
            EXEC => self.put(EXEC_IS_ZERO, value == 0),
            _ => {}
        }
    }

    pub fn has(&self, (register, bit): Flag) -> bool {
        self.get(register) >> bit & 1 != 0
    }

    pub fn put(&mut self, (register, bit): Flag, is_set: bool) {
        self.set(register, self.get(register) & !(1 << bit) | u32::from(is_set) << bit);
    }

    pub fn pc(&self) -> u64 {
        self.pair(PC)
    }

    pub fn jump(&mut self, pc: u64) {
        self.set_pair(PC, pc);
    }

    /// Halts and parks it. `id` is the operand of `s_trap`, or 0.
    pub fn trap(&mut self, exceptions: u32, id: u32) {
        let pc = self.pc();
        self.set(TRAPSTS, self.get(TRAPSTS) | exceptions);
        self.set(TTMP + 6, self.get(TTMP + 6) & 0x81ff_ffff | 1 << 30 | id.min(15) << 25);
        self.set(TTMP + 7, pc as u32);
        self.set(TTMP + 11, self.get(TTMP + 11) & 0x7f | ((pc >> 32) as u32) << 7);
        self.put(HALTED, true);
        self.put(SKIP_EXPORT, true);
        self.jump(PARKED);
    }
}
