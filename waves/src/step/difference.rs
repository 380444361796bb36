//! What an instruction did to a wave's registers.

use crate::Wave;

const MOST_RUNS: usize = 3;
/// The others are the PC and what stepping itself changes.
const SPECIALS: [&str; 4] = ["exec", "vcc", "m0", "flat_scratch"];

/// The new values, such as `s4=0x1` and `v0[8-15]=0x0`.
pub fn between(before: &Wave, after: &Wave) -> Vec<String> {
    let mut changes = Vec::new();
    for (number, (old, new)) in before.scalars().zip(after.scalars()).enumerate() {
        changes.extend((old != new).then(|| format!("s{number}={new:#x}")));
    }
    for (number, (old, new)) in before.vectors().zip(after.vectors()).enumerate() {
        changes.extend(lanes('v', number, old, new));
    }
    for (number, (old, new)) in before.accumulators().zip(after.accumulators()).enumerate() {
        changes.extend(lanes('a', number, old, new));
    }
    for ((name, old, _), (_, new, _)) in before.specials().into_iter().zip(after.specials()) {
        changes.extend(match name {
            "status" if (old ^ new) & 1 != 0 => Some(format!("scc={}", new & 1)),
            _ => (old != new && SPECIALS.contains(&name)).then(|| format!("{name}={new:#x}")),
        });
    }
    changes
}

fn lanes(letter: char, number: usize, old: &[u8], new: &[u8]) -> Vec<String> {
    let lanes = old.as_chunks::<4>().0.iter().zip(new.as_chunks().0).enumerate();
    let changed = lanes.filter(|(_, (old, new))| old != new);
    let changed = Vec::from_iter(changed.map(|(lane, (_, new))| (lane, u32::from_le_bytes(*new))));
    let mut runs = changed.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
    let shown = runs.by_ref().take(MOST_RUNS).map(|run| {
        let (first, value) = run[0];
        let lanes = match run.len() {
            1 => format!("[{first}]"),
            count if 4 * count == new.len() => String::new(),
            count => format!("[{first}-{}]", first + count - 1),
        };
        format!("{letter}{number}{lanes}={value:#x}")
    });
    let mut shown = Vec::from_iter(shown);
    let rest = runs.flatten().count();
    shown.extend((rest > 0).then(|| format!("(+{rest} more)")));
    shown
}
