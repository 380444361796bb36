//! Our decoder against AMD's own, which reads the same snapshot files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use hsatrace_test_waves::{GPUS, Recipe};
use hsatrace_tests::{compile, output_of};
use hsatrace_waves::{Snapshot, Stop, Wave};
use tempfile::NamedTempFile;

type Facts = BTreeMap<String, String>;

/// In the order of dbgapi's bits.
const REASONS: [Stop; 16] = [
    Stop::Breakpoint,
    Stop::Watchpoint,
    Stop::Step,
    Stop::DenormalInput,
    Stop::FloatDivisionByZero,
    Stop::Overflow,
    Stop::Underflow,
    Stop::Inexact,
    Stop::InvalidOperation,
    Stop::IntegerDivisionByZero,
    Stop::DebugTrap,
    Stop::Assert,
    Stop::Trap,
    Stop::PageFault,
    Stop::BadAddress,
    Stop::IllegalInstruction,
];

/// As `tools/dbgapi.cpp` prints them.
fn facts_of(wave: &Wave) -> Facts {
    let mut facts = Facts::new();
    let mut add = |name: &str, bytes: &[u8]| {
        let value = match bytes.len() {
            ..=8 => bytes.iter().rev().fold(0, |high, byte| high << 8 | u64::from(*byte)),
            _ => bytes.iter().fold(0, |sum: u64, byte| {
                sum.wrapping_mul(1_000_003).wrapping_add(u64::from(*byte) + 1)
            }),
        };
        facts.insert(name.into(), format!("{value:x}"));
    };
    add("lanes", &wave.saved.shape.lanes.to_le_bytes());
    let bit = |stop| 1u32 << REASONS.iter().position(|reason| *reason == stop).unwrap();
    add("reasons", &wave.stops().into_iter().map(bit).sum::<u32>().to_le_bytes());
    if let Some(place) = wave.place() {
        add("workgroup", place.workgroup.map(u32::to_le_bytes).as_flattened());
        add("wave_in_group", &place.wave_in_group.to_le_bytes());
        add("packet", &place.packet.unwrap().to_le_bytes());
    }
    for (name, value, _) in wave.specials() {
        // It leaves this one out from gfx10.3 on, where it is not used.
        if name != "xnack_mask" || wave.device.gfx_version < 100000 {
            add(name, &value.to_le_bytes());
        }
    }
    wave.scalars().enumerate().for_each(|(n, value)| add(&format!("s{n}"), &value.to_le_bytes()));
    wave.vectors().enumerate().for_each(|(n, lanes)| add(&format!("v{n}"), lanes));
    wave.accumulators().enumerate().for_each(|(n, lanes)| add(&format!("a{n}"), lanes));
    if !wave.saved.lds.is_empty() {
        add("lds", wave.saved.lds);
    }
    for lane in 0..wave.saved.shape.lanes {
        wave.private_memory(lane).inspect(|bytes| add(&format!("private{lane}"), bytes));
    }
    facts
}

fn comparable(mut facts: Facts) -> Facts {
    // It writes to the trap handler's registers, and has names for parts of others.
    let is_its_own = |name: &str| {
        name.starts_with("ttmp")
            || name.ends_with("_lo")
            || name.ends_with("_hi")
            || name == "wave_id"
    };
    facts.retain(|name, _| !is_its_own(name));
    // Its name for this one on gfx12.
    facts.remove("scratch_base").and_then(|value| facts.insert("flat_scratch".into(), value));
    // It hides what the trap handler and its own stop did to these: privilege, halt and the mark.
    for (name, hidden) in [("status", 1 << 5 | 1 << 13 | 1 << 18), ("state_priv", 1 << 14)] {
        if let Some(value) = facts.get_mut(name) {
            *value = format!("{:x}", u64::from_str_radix(value, 16).unwrap() & !hidden);
        }
    }
    facts
}

/// Does nothing unless dbgapi is installed.
pub fn assert_agrees(path: &Path, what: &str) {
    let Some(client) = compile::dbgapi_client("dbgapi") else { return };
    let theirs = output_of(Command::new(client).arg(path));
    let theirs = theirs.lines().map(|line| comparable(serde_json::from_str(line).unwrap()));
    let file = fs::read(path).unwrap();
    let snapshot = Snapshot::parse(&file).unwrap();
    let decoded = snapshot.decode();
    assert_eq!(decoded.problems, [""; 0], "{what}");
    let ours = decoded.waves.iter().map(|wave| comparable(facts_of(wave)));

    let (mut ours, mut theirs) = (Vec::from_iter(ours), Vec::from_iter(theirs));
    assert!(
        !ours.is_empty() && ours.len() == theirs.len(),
        "{what}: {} and {}",
        ours.len(),
        theirs.len()
    );
    for waves in [&mut ours, &mut theirs] {
        waves.sort_by_cached_key(|facts| (facts["s0"].clone(), facts.clone()));
    }
    for (ours, theirs) in ours.iter().zip(&mut theirs) {
        // On gfx9 it also lists the six special registers that follow the scalar ones, by number.
        let scalars = (0..).find(|number| !ours.contains_key(&format!("s{number}"))).unwrap();
        (scalars..scalars + 6).for_each(|number| _ = theirs.remove(&format!("s{number}")));
        let names = ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name)));
        let pairs = names.map(|name| (name, ours.get(name), theirs.get(name)));
        let differences: Vec<_> =
            pairs.filter(|(_, ours, theirs)| ours != theirs).take(8).collect();
        assert!(differences.is_empty(), "{what}: ours, then AMD's: {differences:?}");
    }
}

fn random_waves(gpu: u32) {
    let seeds = std::env::var("HSA_TEST_WAVE_SEEDS").map_or(4, |text| text.parse().unwrap());
    let file = NamedTempFile::new().unwrap();
    for seed in 0..seeds {
        // Before version 10, dbgapi cannot tell which waves without a place have been stopped.
        let (handler_version, places_waves) =
            [(10, true), (11, true), (9, true), (10, false)][seed as usize % 4];
        // The newer GPUs always place their waves, and came with the newer handlers.
        let is_new = Recipe::small(gpu).xccs > 1 || gpu >= 120000;
        let recipe = Recipe {
            handler_version: handler_version.max(if is_new { 10 } else { 0 }),
            places_waves: places_waves || is_new,
            ..Recipe::small(gpu)
        };
        fs::write(&file, recipe.file(seed << 32 | u64::from(gpu))).unwrap();
        assert_agrees(file.path(), &format!("seed {seed}"));
    }
}

macro_rules! for_each_family {
    ($($name:ident)+) => {
        enum Position { $(#[allow(non_camel_case_types)] $name),+ }
        const _: () = assert!([$(Position::$name),+].len() == GPUS.len());
        $(#[test]
        fn $name() {
            random_waves(GPUS[Position::$name as usize]);
        })+
    };
}

for_each_family!(gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201);
