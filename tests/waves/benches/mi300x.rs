//! How long a full MI300X's snapshot takes to check, decode and group.

use hsatrace_test_waves::{Recipe, Size, code_object};
use hsatrace_waves::Snapshot;
use hsatrace_waves::code::Symbols;
use hsatrace_waves::group::group;
use std::time::Instant;

const RUNS: usize = 5;

fn main() {
    let recipe = Recipe {
        queues: 1,
        xccs: 8,
        workgroups: 38,
        size: Size::ComputeUnit,
        ..Recipe::small(90402)
    };
    let (mut snapshot, mut file) = (recipe.snapshot(1), Vec::new());
    snapshot.code_objects.push(code_object(10_000));
    snapshot.write(&mut file).unwrap();

    let mut runs = [(); RUNS].map(|()| {
        let start = Instant::now();
        let snapshot = Snapshot::parse(&file).unwrap();
        let checked = start.elapsed();
        let decoded = snapshot.decode();
        let groups = group(&decoded.waves, &Symbols::of(&snapshot.code_objects));
        assert!(groups.iter().all(|group| group.kernel.is_some()));
        (start.elapsed(), checked, decoded.waves.len(), groups.len())
    });
    runs.sort();
    let (total, checked, waves, groups) = runs[RUNS / 2];
    println!(
        "{waves} waves in {} MB, {groups} groups; the median of {RUNS} runs:",
        file.len() / 1_000_000
    );
    println!("{checked:.1?} to check the file, {:.1?} to decode and group", total - checked);
}
