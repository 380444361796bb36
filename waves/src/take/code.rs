//! Copies the code objects that waves are in, found as a debugger finds them.

use super::copier::Copier;
use crate::code::{CodeObject, segments};
use crate::{Memory, Snapshot};
use object::LittleEndian as LE;
use percent_encoding::percent_decode_str;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;

/// The list can change while it is read.
const MOST_OBJECTS: usize = 16_384;
const PAGE_BYTES: u64 = 4096;
const HEAD_BYTES: u64 = 1024;
const DESCRIPTOR_BYTES: u64 = 64;

/// With `wants_all`, also those that no wave is in.
pub fn copy(snapshot: &mut Snapshot, wants_all: bool, copier: &mut Copier) {
    if let Err(error) = try_copy(snapshot, wants_all, copier) {
        snapshot.notes.problems.push(format!("cannot list the code objects: {error}"));
    }
}

fn try_copy(snapshot: &mut Snapshot, wants_all: bool, copier: &mut Copier) -> io::Result<()> {
    let waves = snapshot.decode().waves;
    let pcs: BTreeSet<_> = waves.iter().map(|wave| wave.pc()).collect();
    let descriptors: BTreeSet<_> =
        waves.iter().filter_map(|wave| Some(wave.dispatch()?.descriptor)).collect();
    for descriptor in &descriptors {
        // Only AMD's tools read it, and a bad packet may have a bad address.
        let _ = copier.keep(&mut snapshot.memory, *descriptor, DESCRIPTOR_BYTES);
    }
    let loaded = list(&mut snapshot.memory, snapshot.runtime.loader, copier)?;
    let bases = loaded.keys().filter(|_| wants_all);
    let holders = pcs.iter().chain(&descriptors).chain(bases).filter_map(|&address| {
        loaded.range(..=address).next_back().map(|(base, uri)| ((*base, uri), address))
    });
    for ((base, uri), address) in holders.rev().collect::<BTreeMap<_, _>>() {
        match fetch(base, uri, address, copier) {
            Ok(code) => snapshot.code_objects.extend(code),
            Err(error) => snapshot.notes.problems.push(format!("cannot copy {uri}: {error}")),
        }
    }
    Ok(())
}

/// The URIs in the runtime's chain of `link_map`s, by load address.
fn list(
    memory: &mut Memory,
    loader: u64,
    copier: &mut Copier,
) -> io::Result<BTreeMap<u64, String>> {
    let mut loaded = BTreeMap::new();
    let [_, mut next] = memory.read::<[u64; 2]>(loader).unwrap_or_default();
    for _ in 0..MOST_OBJECTS {
        if next == 0 {
            break;
        }
        copier.keep(memory, next, 40)?;
        let [base, name, _, after] = memory.read::<[u64; 4]>(next).unwrap_or_default();
        // The page after the name's end may not exist.
        let first = PAGE_BYTES - name % PAGE_BYTES;
        let mut text = copier.read(name, first)?;
        if !text.contains(&0) {
            text.extend(copier.read(name + first, PAGE_BYTES)?);
        }
        let uri = CStr::from_bytes_until_nul(&text).unwrap_or_default();
        copier.keep(memory, name, uri.count_bytes() as u64 + 1)?;
        loaded.insert(base, uri.to_string_lossy().into_owned());
        next = after;
    }
    Ok(loaded)
}

/// `None` if the object ends before `address`.
fn fetch(
    base: u64,
    uri: &str,
    address: u64,
    copier: &mut Copier,
) -> io::Result<Option<CodeObject<'static>>> {
    let head = copier.read(base, HEAD_BYTES)?;
    let ends =
        segments(&head).iter().map(|it| it.p_vaddr.get(LE).saturating_add(it.p_memsz.get(LE)));
    let Some(size) = ends.max().filter(|size| address - base < *size) else { return Ok(None) };
    let code = |is_file, bytes: Vec<u8>| CodeObject {
        uri: uri.into(),
        base,
        is_file,
        bytes: bytes.into(),
    };
    // The program may have freed the buffer that it loaded from, or a build replaced the file.
    let file = original(uri, copier).filter(|bytes| bytes.starts_with(&head));
    let file = file.map(|bytes| code(true, bytes)).filter(|file| {
        let bytes = file.bytes_at(address).unwrap_or_default();
        let sample = &bytes[..bytes.len().min(DESCRIPTOR_BYTES as usize)];
        copier.read(address, sample.len() as u64).is_ok_and(|loaded| loaded == sample)
    });
    file.map_or_else(|| copier.read(base, size).map(|image| code(false, image)), Ok).map(Some)
}

/// What a URI such as `file:///a%20b#offset=4096&size=100` or `memory://7#offset=0x10&size=100` names.
fn original(uri: &str, copier: &mut Copier) -> Option<Vec<u8>> {
    let (place, range) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
    let number = |key| crate::number(range.split('&').find_map(|pair| pair.strip_prefix(key))?);
    let (offset, size) = (number("offset=").unwrap_or(0), number("size="));
    let Some(path) = place.strip_prefix("file://") else { return copier.read(offset, size?).ok() };
    let path: Vec<u8> = percent_decode_str(path).collect();
    let mut options = File::options();
    let file =
        options.read(true).custom_flags(libc::O_NONBLOCK).open(OsStr::from_bytes(&path)).ok()?;
    let size = size.or_else(|| file.metadata().ok()?.len().checked_sub(offset))?;
    copier.read_file(Some(&file), offset, size).ok()
}
