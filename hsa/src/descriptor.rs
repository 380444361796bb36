//! Register counts from a kernel descriptor, as the hardware allocates them.

pub const DESCRIPTOR_WORDS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub vector: u32,
    pub accumulation: u32,
    pub scalar: u32,
}

impl Registers {
    /// `isa` is an agent's name, such as `gfx90a`.
    pub fn of(descriptor: &[u32; DESCRIPTOR_WORDS], isa: &str) -> Self {
        let (rsrc3, rsrc1, is_wave32) =
            (descriptor[11], descriptor[12], descriptor[14] & 1 << 10 != 0);
        let version = isa
            .strip_prefix("gfx")
            .and_then(|digits| u32::from_str_radix(digits, 16).ok())
            .unwrap_or(0);
        let blocks = (rsrc1 & 63) + 1;
        let (vector, accumulation) = match version {
            // One register file serves both kinds, split where rsrc3 says.
            0x90a | 0x940..=0x9ff => {
                let vector = ((rsrc3 & 63) + 1) * 4;
                (vector, (blocks * 8).saturating_sub(vector))
            }
            0x908 => (blocks * 4, blocks * 4),
            0x1250..=0x12ff if is_wave32 => (blocks * 16, 0),
            _ => (blocks * if is_wave32 { 8 } else { 4 }, 0),
        };
        let scalar = if version >= 0x1000 { 128 } else { ((rsrc1 >> 6 & 15) / 2 + 1) * 16 };
        Self { vector, accumulation, scalar }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn granules_differ_by_family() {
        let mut descriptor = [0; DESCRIPTOR_WORDS];
        (descriptor[11], descriptor[12]) = (9, 7 | 5 << 6);
        let of = |descriptor: &_, isa| {
            let Registers { vector, accumulation, scalar } = Registers::of(descriptor, isa);
            [vector, accumulation, scalar]
        };
        assert_eq!(of(&descriptor, "gfx906"), [32, 0, 48]);
        assert_eq!(of(&descriptor, "gfx908"), [32, 32, 48]);
        assert_eq!(of(&descriptor, "gfx90a"), [40, 24, 48]);
        assert_eq!(of(&descriptor, "gfx950"), [40, 24, 48]);
        descriptor[14] = 1 << 10;
        assert_eq!(of(&descriptor, "gfx1100"), [64, 0, 128]);
    }
}
