//! Listing the driver's directories. The stream is a real one on a stand-in; only its entries are ours.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{DIR, dirent64};
use parking_lot::Mutex;

use super::paths::Found;
use crate::topology::Node;

struct Listing {
    path: Vec<u8>,
    entries: Vec<dirent64>,
    position: usize,
}

/// By the stream's descriptor.
static LISTINGS: Mutex<BTreeMap<c_int, Listing>> = Mutex::new(BTreeMap::new());
/// Their number, so that other directories cost no lock.
static OPEN: AtomicUsize = AtomicUsize::new(0);

fn with_listings<T>(
    use_them: impl FnOnce(&mut BTreeMap<c_int, Listing>) -> Option<T>,
) -> Option<T> {
    (OPEN.load(Relaxed) > 0).then(|| use_them(&mut LISTINGS.lock()))?
}

/// The driver's directory that this descriptor stands for.
pub fn path_of(descriptor: c_int) -> Option<Vec<u8>> {
    with_listings(|listings| Some(listings.get(&descriptor)?.path.clone()))
}

fn begin(descriptor: c_int, found: &Found) {
    let Node::Directory(names) = found.node else { return };
    let entries = names.iter().zip(1..).map(|((name, &is_directory), number)| {
        // SAFETY: the struct holds only integers.
        let mut entry: dirent64 = unsafe { std::mem::zeroed() };
        (entry.d_ino, entry.d_reclen) = (number, size_of::<dirent64>() as u16);
        entry.d_type = if is_directory { libc::DT_DIR } else { libc::DT_UNKNOWN };
        entry.d_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as c_char);
        entry
    });
    let listing = Listing { path: found.path.to_vec(), entries: entries.collect(), position: 0 };
    LISTINGS.lock().insert(descriptor, listing);
    OPEN.fetch_add(1, Relaxed);
}

replace! {
    fn [opendir](path: *const c_char) -> *mut DIR = |next| {
        let Some(found) = Found::at(libc::AT_FDCWD, path) else { return next(path) };
        let stream = next(found.stand_in());
        if !stream.is_null() {
            begin(libc::dirfd(stream), &found);
        }
        stream
    };
    fn [readdir, readdir64](stream: *mut DIR) -> *mut dirent64 = |next| {
        let entry = with_listings(|listings| {
            let listing = listings.get_mut(&libc::dirfd(stream))?;
            listing.position += 1;
            let entry = listing.entries.get_mut(listing.position - 1);
            Some(entry.map_or(std::ptr::null_mut(), std::ptr::from_mut))
        });
        entry.unwrap_or_else(|| next(stream))
    };
    fn [closedir](stream: *mut DIR) -> c_int = |next| {
        let ours = |listings: &mut BTreeMap<_, _>| listings.remove(&libc::dirfd(stream));
        if !stream.is_null() && with_listings(ours).is_some() {
            OPEN.fetch_sub(1, Relaxed);
        }
        next(stream)
    };
}
