//! Snapshots: the file, the save areas and the code objects.

use std::hint::black_box;

use hsatrace_test_waves::{GPUS, Recipe, Size, code_object};
use hsatrace_waves::Snapshot;
use hsatrace_waves::code::Symbols;
use hsatrace_waves::group::group;

use crate::Scratch;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |gpu| {
        let recipe =
            Recipe { queues: 1, xccs: 1, workgroups: 1, size: Size::Tiny, ..Recipe::small(gpu) };
        let (mut snapshot, mut file) = (recipe.snapshot(gpu.into()), Vec::new());
        snapshot.code_objects.push(code_object(1));
        snapshot.write(&mut file).unwrap();
        file
    };
    GPUS.map(seed).into()
}

/// With a fresh checksum, or hardly any input would get further than that.
pub fn feed(_: &Scratch, input: &[u8]) {
    let body = &input[..input.len().saturating_sub(4)];
    let file = [body, &crc32fast::hash(body).to_le_bytes()].concat();
    let Ok(snapshot) = Snapshot::parse(&file) else { return };
    let (waves, symbols) = (snapshot.decode().waves, Symbols::of(&snapshot.code_objects));
    let grouped: usize = group(&waves, &symbols).iter().map(|group| group.waves.len()).sum();
    assert_eq!(grouped, waves.len());
    for wave in &waves {
        black_box((wave.specials(), wave.scalars().max(), wave.trap_temporaries().max()));
        black_box((wave.vectors().chain(wave.accumulators()).count(), wave.private_memory(31)));
        black_box(snapshot.code_objects.iter().find_map(|code| code.bytes_at(wave.pc())));
    }
}
