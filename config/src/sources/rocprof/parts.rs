//! rocprofv3 chooses what to trace in finer parts than `trace` has. Function filters make up for it.

use crate::{FunctionPattern, Settings, Traced, list};

pub type Parts = u16;

pub const KERNEL: Parts = 1;
pub const COPY: Parts = 1 << 1;
pub const ALLOCATION: Parts = 1 << 2;
pub const SCRATCH: Parts = 1 << 3;
pub const MARKER: Parts = 1 << 4;
pub const RCCL: Parts = 1 << 5;
pub const HIP_RUNTIME: Parts = 1 << 6;
pub const HIP_COMPILER: Parts = 1 << 7;
pub const HSA_CORE: Parts = 1 << 8;
pub const HSA_AMD: Parts = 1 << 9;
pub const HSA_IMAGE: Parts = 1 << 10;
pub const HSA_FINALIZER: Parts = 1 << 11;

pub const HSA: Parts = HSA_CORE | HSA_AMD | HSA_IMAGE | HSA_FINALIZER;
pub const RUNTIME: Parts = KERNEL | COPY | ALLOCATION | SCRATCH | MARKER | RCCL | HIP_RUNTIME;

type Kind = fn(&mut Traced) -> &mut bool;

const KINDS: [(Parts, Kind); 7] = [
    (KERNEL, |it| &mut it.kernel),
    (COPY, |it| &mut it.copy),
    (ALLOCATION | SCRATCH, |it| &mut it.memory),
    (MARKER, |it| &mut it.marker),
    (RCCL, |it| &mut it.rccl),
    (HIP_RUNTIME | HIP_COMPILER, |it| &mut it.hip),
    (HSA, |it| &mut it.hsa),
];

const HIP_FUNCTIONS: [(Parts, &str); 2] = [(HIP_RUNTIME, "hip*"), (HIP_COMPILER, "__hip*")];
const HSA_FUNCTIONS: [(Parts, &str); 4] =
    [(HSA_CORE, "@core"), (HSA_AMD, "@amd"), (HSA_IMAGE, "@image"), (HSA_FINALIZER, "@finalizer")];

/// Switches add to a `trace` setting that was given, and replace the default.
pub fn apply(switches: &[(Parts, bool)], settings: &mut Settings) {
    if switches.is_empty() {
        return;
    }
    let asked = switches.iter().filter(|(_, is_on)| *is_on).fold(0, |all, (parts, _)| all | parts);
    let is_replaced = settings.given.insert("trace") && asked != 0;
    let before = KINDS.iter().filter(|(_, kind)| !is_replaced && *kind(&mut settings.trace));
    let before = before.fold(0, |all, (parts, _)| all | parts);
    let on = switches.iter().fold(before, |on, &(parts, is_on)| match is_on {
        true => on | parts,
        false => on & !parts,
    });
    KINDS.iter().for_each(|(parts, kind)| *kind(&mut settings.trace) = on & parts != 0);

    // rocprofv3 gives work its stream whether or not it records HIP's calls.
    settings.trace.hip |= on & (KERNEL | COPY) != 0;
    let traced = [(settings.trace.hip, &HIP_FUNCTIONS[..]), (settings.trace.hsa, &HSA_FUNCTIONS)];
    let functions = traced.into_iter().filter(|(is_traced, _)| *is_traced).flat_map(|it| it.1);
    let mut excluded = Vec::from_iter(functions.filter(|it| on & it.0 == 0).map(|it| it.1));
    if on & asked & HSA != 0 && settings.api_include.is_empty() {
        // An include list is what shows the HSA calls within HIP calls.
        settings.api_include.push(FunctionPattern::glob("*"));
        excluded.push("@polling");
    }
    list::add_new(&mut settings.api_exclude, excluded.into_iter().flat_map(str::parse));
}
