//! The fuzz targets on a fixed series of mutations of their seeds.

use fastrand::Rng;
use hsatrace_fuzz::{Scratch, TARGETS};

const INPUTS_PER_TARGET: u64 = 1500;

fn mutate(input: &mut Vec<u8>, seeds: &[Vec<u8>], random: &mut Rng) {
    let at = random.usize(..input.len());
    let stretch = at..input.len().min(at + random.usize(1..=8));
    match random.u8(..8) {
        0 => input.truncate(at + 1),
        1 => input[stretch].fill(0xFF),
        2 => input[stretch].fill(0),
        3 => {
            let other = &seeds[random.usize(..seeds.len())];
            input.splice(stretch, other[random.usize(..other.len())..].iter().copied().take(80));
        }
        4 | 5 => input[at] = random.u8(..),
        _ => input[at] ^= 1 << random.u8(..8),
    }
}

/// One test for all, since the targets measure the heap of the whole process.
#[test]
fn mutated_seeds_cause_no_panic_and_take_little_memory() {
    let scratch = Scratch::default();
    for target in TARGETS {
        let seeds = (target.seeds)();
        for number in 0..INPUTS_PER_TARGET {
            let mut random = Rng::with_seed(number);
            let mut input = seeds[number as usize % seeds.len()].clone();
            (0..random.u8(..5)).for_each(|_| mutate(&mut input, &seeds, &mut random));
            let outcome = std::panic::catch_unwind(|| target.check(&scratch, &input));
            assert!(outcome.is_ok(), "{} {number}: {}", target.name, input.escape_ascii());
        }
    }
}
