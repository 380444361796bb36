//! Finds the instructions that `--break` names.

use super::site::Sites;
use anyhow::{Context, Result, bail, ensure};
use hsatrace_output::names::{demangle, shorten, with_deep_stack};
use hsatrace_waves::code::CodeObject;
use hsatrace_waves::edit::MOST_BREAKPOINTS;
use hsatrace_waves::{Snapshot, number};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// For a plan: each one's address, and the word there.
pub fn find(place: &str, snapshot: &Snapshot, sites: &mut Sites) -> Result<Vec<(u64, u32)>> {
    let place = place.trim();
    // Compilers and editors add a column.
    let line = split_number(place).map(|last| split_number(last.0).unwrap_or(last));
    let offset = place.rsplit_once('+').and_then(|(name, offset)| Some((name, number(offset)?)));
    let addresses = match (line, offset.unwrap_or((place, 0))) {
        (Some((file, line)), _) => of_line(file, line, snapshot, sites)?,
        (None, (kernel, offset)) => {
            with_deep_stack(|| in_kernel(kernel.trim(), offset, snapshot, sites))?
        }
    };
    let count = addresses.len();
    ensure!(
        count <= MOST_BREAKPOINTS,
        "{place} is in {count} places, and {MOST_BREAKPOINTS} is the most"
    );
    let word = |address| {
        let bytes = snapshot.code_objects.iter().find_map(|it| it.bytes_at(address)?.first_chunk());
        Ok((address, u32::from_le_bytes(*bytes.with_context(|| format!("{place} has no code"))?)))
    };
    addresses.into_iter().map(word).collect()
}

fn split_number(place: &str) -> Option<(&str, u32)> {
    place.rsplit_once(':').and_then(|(rest, number)| Some((rest, number.parse().ok()?)))
}

/// In each function, the line's first instruction.
fn of_line(file: &str, line: u32, snapshot: &Snapshot, sites: &mut Sites) -> Result<Vec<u64>> {
    let (mut firsts, mut paths) = (BTreeMap::new(), BTreeSet::new());
    for code in &snapshot.code_objects {
        let Some(loader) = sites.loader(code) else { continue };
        for (address, _, at) in loader.find_location_range(0, u64::MAX).into_iter().flatten() {
            let Some(path) =
                at.file.filter(|it| Path::new(it).ends_with(file.trim_start_matches("./")))
            else {
                continue;
            };
            paths.insert(path.to_owned());
            if at.line == Some(line) && line != 0 {
                let function = loader.find_symbol_info(address).map(|symbol| symbol.address());
                let first = firsts.entry((code.base, function)).or_insert(u64::MAX);
                *first = code.base.wrapping_add(address).min(*first);
            }
        }
    }
    match Vec::from_iter(paths)[..] {
        [] => bail!("no loaded kernel has lines from {file}; they need -g or -gline-tables-only"),
        [_] => ensure!(!firsts.is_empty(), "{file}:{line} has no instructions"),
        [ref first, ref second, ..] => bail!("{file} could be {first} or {second}"),
    }
    Ok(firsts.into_values().collect())
}

/// A name can be mangled, full or short.
fn in_kernel(name: &str, offset: u64, snapshot: &Snapshot, sites: &mut Sites) -> Result<Vec<u64>> {
    let is_named = |symbol: &str| {
        let full = demangle(symbol);
        [symbol, &full, shorten(&full)].contains(&name)
    };
    let (mut addresses, mut symbols) = (Vec::new(), BTreeSet::new());
    for code in &snapshot.code_objects {
        for (symbol, range) in code.kernels().filter(|(symbol, _)| is_named(symbol)) {
            symbols.insert(symbol);
            if offset != 0 {
                ensure!(
                    symbols.len() == 1,
                    "{name} is several kernels; with an offset, give the full name"
                );
                let size = range.end - range.start;
                ensure!(offset < size, "{name} has only {size:#x} bytes");
                check_boundary(code, range.start, offset, snapshot, sites)?;
            }
            addresses.push(range.start + offset);
        }
    }
    ensure!(!addresses.is_empty(), "no loaded kernel is named {name}");
    Ok(addresses)
}

/// A breakpoint inside an instruction would change what that does.
fn check_boundary(
    code: &CodeObject,
    start: u64,
    offset: u64,
    snapshot: &Snapshot,
    sites: &Sites,
) -> Result<()> {
    let architectures = BTreeSet::from_iter(snapshot.devices.iter().map(|it| it.architecture()));
    let architecture = architectures.into_iter().rfind(|name| name.starts_with("gfx9"));
    let all = architecture.and_then(|it| sites.disassemble(&it, code, start, offset as usize + 64));
    let all =
        all.context("an offset needs a gfx9 GPU and a libamd_comgr that knows it; see ROCM_PATH")?;
    let before = all.iter().map(|it| it.address - start).rfind(|at| *at <= offset).unwrap_or(0);
    ensure!(before == offset, "+{offset:#x} is inside the instruction at +{before:#x}");
    Ok(())
}
