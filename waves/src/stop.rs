//! Why a wave is not running.

/// The first seven are in the order of the hardware's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    InvalidOperation,
    DenormalInput,
    FloatDivisionByZero,
    Overflow,
    Underflow,
    Inexact,
    IntegerDivisionByZero,
    PageFault,
    BadAddress,
    IllegalInstruction,
    Watchpoint,
    Step,
    Breakpoint,
    Assert,
    DebugTrap,
    Trap,
}

impl Stop {
    pub(crate) const MATH: [Self; 7] = [
        Self::InvalidOperation,
        Self::DenormalInput,
        Self::FloatDivisionByZero,
        Self::Overflow,
        Self::Underflow,
        Self::Inexact,
        Self::IntegerDivisionByZero,
    ];

    /// For the operand of `s_trap`.
    pub(crate) fn of_trap(id: u32) -> Option<Self> {
        match id {
            0 => None,
            1 => Some(Self::Breakpoint),
            2 => Some(Self::Assert),
            3 => Some(Self::DebugTrap),
            _ => Some(Self::Trap),
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::InvalidOperation => "invalid floating-point operation",
            Self::DenormalInput => "denormal input",
            Self::FloatDivisionByZero => "floating-point division by zero",
            Self::Overflow => "floating-point overflow",
            Self::Underflow => "floating-point underflow",
            Self::Inexact => "inexact result",
            Self::IntegerDivisionByZero => "integer division by zero",
            Self::PageFault => "page fault",
            Self::BadAddress => "address outside every aperture",
            Self::IllegalInstruction => "illegal instruction",
            Self::Watchpoint => "watchpoint",
            Self::Step => "single step",
            Self::Breakpoint => "breakpoint",
            Self::Assert => "assert or abort",
            Self::DebugTrap => "debug trap",
            Self::Trap => "trap",
        }
    }
}
