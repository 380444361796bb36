//! Where each family of GPUs puts things in a save area. A new family is a new table.

/// The bits from the first number down to the second.
#[derive(Clone, Copy)]
pub struct Bits(pub u32, pub u32);

impl Bits {
    pub fn of(self, word: u32) -> u32 {
        word >> self.1 & u32::MAX >> (31 - (self.0 - self.1))
    }

    pub fn replaced(self, word: u32, value: u32) -> u32 {
        let mask = self.of(u32::MAX) << self.1;
        word & !mask | value << self.1 & mask
    }
}

/// Some bits of one of a wave's 32 control words: 16 hardware registers, then the 16 `ttmp`
/// registers of the trap handler.
#[derive(Clone, Copy)]
pub struct Field {
    pub word: usize,
    pub bits: Bits,
}

const fn hwreg(word: usize, high: u32, low: u32) -> Field {
    Field { word, bits: Bits(high, low) }
}

pub(crate) const fn flag(word: usize, bit: u32) -> Field {
    hwreg(word, bit, bit)
}

pub(crate) const fn ttmp(number: usize, high: u32, low: u32) -> Field {
    hwreg(FIRST_TTMP + number, high, low)
}

pub const FIRST_TTMP: usize = 16;
pub const PC: usize = 1;
pub const EXEC: usize = 3;
pub const STOPPED_BY_HANDLER: Field = ttmp(6, 30, 30);
pub const TRAP_ID: Field = ttmp(6, 28, 25);
/// Set by a debugger on a wave that started without its packet and workgroup.
pub const PLACE_UNKNOWN: Field = ttmp(6, 31, 31);
pub const PARKED_PC_HIGH: Field = ttmp(11, 22, 7);
/// From version 10 of the trap handler, which sets it when it halts a wave.
pub const SKIP_EXPORT: Field = flag(5, 18);

/// How a state word of the control stack gives the number of vector registers.
#[derive(Clone, Copy, PartialEq)]
pub enum Vectors {
    Plain,
    /// As many accumulation registers again.
    Doubled,
    /// One file, split into plain and accumulation registers.
    Split,
    /// 32 or 64 lanes, and registers that the halves of a wave share.
    EitherWidth,
}

#[derive(Clone, Copy)]
pub struct Family {
    // The control stack's state words.
    pub state_words: usize,
    pub vectors: Vectors,
    /// `None` if a wave always has 128.
    pub scalar_blocks: Option<Bits>,
    pub lds_blocks: Bits,
    pub lds_block_bytes: usize,
    /// The workgroup has all 128 KiB, whatever `lds_blocks` says.
    pub whole_lds: Option<Bits>,

    // Its wave words.
    pub first_in_group: Bits,
    pub last_in_group: Bits,
    pub has_scratch: Bits,
    pub scratch_slot: Bits,
    pub engine: Bits,

    // The registers.
    pub gap_bytes: usize,
    /// Special registers that are saved among the scalar ones, as the last of the first 108.
    pub aliased_scalars: usize,
    /// The hardware registers after `m0`, `pc` and `exec`: name and number of words.
    pub hardware: &'static [(&'static str, usize)],
    pub halted: Field,
    pub in_barrier: Option<Field>,
    pub vectors_freed: Option<Field>,

    // Why a wave stopped.
    pub math_raised: Field,
    pub math_enabled: Field,
    pub page_fault: Field,
    pub bad_address: Field,
    pub illegal_instruction: Field,
    pub watch_raised: &'static [Field],
    pub watch_enabled: Field,
    pub stepped: Option<Field>,
    pub at_start_or_end: Option<Field>,

    // The trap handler's registers.
    pub packet_slot: Field,
    pub workgroup: [Field; 3],
    /// Without it, y and z are 0.
    pub has_y_and_z: Option<Field>,
    pub wave_in_group: Field,
    /// Until it is set, `ttmp6` holds what an earlier wave left there.
    pub handler_has_run: Option<Field>,
    /// The handler's first version that moves a stopped wave into itself, and where it keeps the
    /// low half of the real PC.
    pub parking: Option<(u32, Field)>,

    /// The bits of special registers that a user cannot change. `None` if we cannot control waves.
    pub read_only: Option<&'static [(&'static str, u32)]>,

    // Private memory.
    /// In the queue's `compute_tmpring_size`.
    pub scratch_blocks: Bits,
    pub scratch_block_bytes: u64,
    /// The hardware keeps the start of a wave's scratch in `flat_scratch`.
    pub scratch_in_register: bool,
}

const GFX900: Family = Family {
    state_words: 1,
    vectors: Vectors::Plain,
    scalar_blocks: Some(Bits(8, 6)),
    lds_blocks: Bits(17, 9),
    lds_block_bytes: 512,
    whole_lds: None,
    first_in_group: Bits(17, 17),
    last_in_group: Bits(16, 16),
    has_scratch: Bits(15, 15),
    scratch_slot: Bits(8, 0),
    engine: Bits(12, 11),
    gap_bytes: 64,
    aliased_scalars: 6,
    hardware: &[("status", 1), ("trapsts", 1), ("xnack_mask", 2), ("mode", 1)],
    halted: flag(5, 13),
    in_barrier: Some(flag(5, 12)),
    vectors_freed: None,
    math_raised: hwreg(6, 6, 0),
    math_enabled: hwreg(9, 18, 12),
    page_fault: flag(6, 28),
    bad_address: flag(6, 8),
    illegal_instruction: flag(6, 11),
    watch_raised: &[flag(6, 7), hwreg(6, 14, 12)],
    watch_enabled: flag(9, 19),
    stepped: None,
    at_start_or_end: None,
    packet_slot: ttmp(6, 24, 0),
    workgroup: [ttmp(8, 31, 0), ttmp(9, 31, 0), ttmp(10, 31, 0)],
    has_y_and_z: None,
    wave_in_group: ttmp(11, 5, 0),
    handler_has_run: None,
    parking: Some((0, ttmp(7, 31, 0))),
    read_only: Some(&[("status", 0xf7cd_fee0), ("trapsts", 0x0fc0_8200), ("mode", 0x0060_0000)]),
    scratch_blocks: Bits(24, 12),
    scratch_block_bytes: 1024,
    scratch_in_register: false,
};

const GFX908: Family = Family { vectors: Vectors::Doubled, engine: Bits(13, 11), ..GFX900 };

const GFX90A: Family =
    Family { vectors: Vectors::Split, lds_blocks: Bits(16, 9), engine: Bits(11, 9), ..GFX900 };

const GFX942: Family = Family {
    engine: Bits(10, 9),
    stepped: Some(flag(6, 25)),
    at_start_or_end: Some(hwreg(6, 24, 23)),
    packet_slot: ttmp(11, 30, 6),
    handler_has_run: Some(ttmp(11, 31, 31)),
    parking: None,
    read_only: Some(&[("status", 0x67cd_fee0), ("trapsts", 0x0800_8200), ("mode", 0x0040_0000)]),
    scratch_in_register: true,
    ..GFX90A
};

const GFX950: Family = Family { lds_block_bytes: 1280, ..GFX942 };

const GFX10_3: Family = Family {
    state_words: 2,
    vectors: Vectors::EitherWidth,
    scalar_blocks: None,
    lds_blocks: Bits(17, 10),
    first_in_group: Bits(12, 12),
    last_in_group: Bits(29, 29),
    has_scratch: Bits(11, 11),
    scratch_slot: Bits(9, 0),
    engine: Bits(25, 24),
    gap_bytes: 0,
    aliased_scalars: 2,
    hardware: &[("status", 1), ("trapsts", 1), ("xnack_mask", 1), ("mode", 1), ("flat_scratch", 2)],
    math_enabled: hwreg(8, 18, 12),
    watch_enabled: flag(8, 19),
    parking: None,
    read_only: None,
    ..GFX900
};

const GFX11: Family = Family {
    engine: Bits(26, 24),
    vectors_freed: Some(flag(5, 24)),
    stepped: Some(flag(6, 20)),
    at_start_or_end: Some(hwreg(6, 18, 17)),
    parking: Some((9, ttmp(7, 31, 0))),
    scratch_blocks: Bits(26, 12),
    scratch_block_bytes: 256,
    scratch_in_register: true,
    ..GFX10_3
};

const GFX12: Family = Family {
    whole_lds: Some(Bits(6, 6)),
    hardware: &[
        ("state_priv", 1),
        ("excp_flag_priv", 1),
        ("xnack_mask", 1),
        ("mode", 1),
        ("flat_scratch", 2),
        ("excp_flag_user", 1),
        ("trap_ctrl", 1),
        ("status", 1),
    ],
    halted: flag(5, 14),
    in_barrier: None,
    vectors_freed: Some(flag(13, 24)),
    math_raised: hwreg(11, 6, 0),
    math_enabled: hwreg(12, 6, 0),
    page_fault: flag(6, 12),
    bad_address: flag(6, 4),
    illegal_instruction: flag(6, 6),
    watch_raised: &[hwreg(6, 3, 0)],
    watch_enabled: flag(12, 7),
    stepped: Some(flag(6, 11)),
    at_start_or_end: Some(hwreg(6, 9, 8)),
    packet_slot: ttmp(8, 24, 0),
    workgroup: [ttmp(9, 31, 0), ttmp(7, 15, 0), ttmp(7, 31, 16)],
    has_y_and_z: Some(ttmp(8, 30, 30)),
    wave_in_group: ttmp(8, 29, 25),
    handler_has_run: Some(ttmp(8, 31, 31)),
    parking: Some((9, ttmp(10, 31, 0))),
    scratch_blocks: Bits(29, 12),
    ..GFX11
};

impl Family {
    /// `version` is the driver's: 90010 for gfx90a.
    pub fn of(version: u32) -> Option<&'static Self> {
        Some(match version {
            90000 | 90006 => &GFX900,
            90008 => &GFX908,
            90010 => &GFX90A,
            90400..=90402 => &GFX942,
            90500 => &GFX950,
            100300..=100399 => &GFX10_3,
            110000..=110599 => &GFX11,
            120000..=120099 => &GFX12,
            _ => return None,
        })
    }
}
