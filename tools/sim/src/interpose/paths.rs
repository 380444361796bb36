//! Opening and inspecting the driver's files by name.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::os::fd::IntoRawFd;

use libc::{AT_FDCWD, FILE, mode_t};

use super::{directories, finish};
use crate::driver::Driver;
use crate::topology::{self, Node};
use crate::{Errno, descriptor};

type Path = *const c_char;

/// One of the driver's files.
pub struct Found<'a> {
    pub path: Cow<'a, [u8]>,
    pub node: &'static Node,
}

impl Found<'_> {
    /// # Safety
    /// `path` is null or a C string that outlives the result.
    pub unsafe fn at(directory: c_int, path: Path) -> Option<Self> {
        // SAFETY: see above.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
        let path = match path.first()? {
            b'/' => Cow::Borrowed(path),
            _ => Cow::Owned([&directories::path_of(directory)?, &b"/"[..], path].concat()),
        };
        topology::find(&path).map(|node| Self { path, node })
    }

    /// A real file of the same type, which can answer `stat` and `access` in its place.
    pub fn stand_in(&self) -> Path {
        let path = match self.node {
            Node::Directory(_) => c"/proc",
            Node::File(_) => c"/proc/version",
            Node::Device => c"/dev/null",
            Node::Absent => c"/proc/self/absent",
        };
        path.as_ptr()
    }

    fn open(&self, flags: c_int) -> Result<c_int, Errno> {
        let opened = match self.node {
            Node::Absent => return Err(libc::ENOENT),
            Node::Directory(_) => return Err(libc::EISDIR),
            _ if flags & libc::O_DIRECTORY != 0 => return Err(libc::ENOTDIR),
            Node::File(_) if flags & libc::O_ACCMODE != libc::O_RDONLY => return Err(libc::EACCES),
            Node::File(text) => descriptor::text(text),
            Node::Device => {
                if *self.path == *topology::KFD.as_bytes() {
                    Driver::open()?;
                }
                descriptor::device(&String::from_utf8_lossy(&self.path))
            }
        };
        opened.map(IntoRawFd::into_raw_fd).map_err(|e| e.raw_os_error().unwrap_or(libc::EIO))
    }

    fn open_stream(&self, mode: &CStr) -> Result<*mut FILE, Errno> {
        let read_only = mode.to_bytes().starts_with(b"r") && !mode.to_bytes().contains(&b'+');
        let descriptor = self.open(if read_only { libc::O_RDONLY } else { libc::O_RDWR })?;
        // SAFETY: the stream takes over a descriptor that is ours.
        Ok(unsafe { libc::fdopen(descriptor, mode.as_ptr()) })
    }
}

/// # Safety
/// As for [`Found::at`].
unsafe fn inspected(directory: c_int, path: Path) -> Path {
    // SAFETY: see above.
    unsafe { Found::at(directory, path) }.map_or(path, |found| found.stand_in())
}

/// # Safety
/// `length` is negative or the number of bytes in `link`.
unsafe fn with_device_path(link: *mut u8, length: isize) -> isize {
    let Ok(bytes @ 1..) = usize::try_from(length) else { return length };
    // SAFETY: see above. The path is a part of the link, so it fits.
    unsafe {
        match descriptor::device_path(std::slice::from_raw_parts(link, bytes)) {
            Some(path) => {
                let length = path.len();
                link.copy_from(path.as_ptr(), length);
                // Some callers rely on a buffer that they zeroed.
                link.add(length).write_bytes(0, bytes - length);
                length as isize
            }
            None => length,
        }
    }
}

replace! {
    fn [open, open64](path: Path, flags: c_int, mode: mode_t) -> c_int = |next| {
        match Found::at(AT_FDCWD, path) {
            Some(found) => finish(found.open(flags)),
            None => next(path, flags, mode),
        }
    };
    fn [openat, openat64](at: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int = |next| {
        match Found::at(at, path) {
            Some(found) => finish(found.open(flags)),
            None => next(at, path, flags, mode),
        }
    };
    fn [fopen, fopen64](path: Path, mode: Path) -> *mut FILE = |next| {
        match Found::at(AT_FDCWD, path) {
            Some(found) => finish(found.open_stream(CStr::from_ptr(mode))),
            None => next(path, mode),
        }
    };
    fn [stat, stat64, lstat, lstat64](path: Path, out: *mut c_void) -> c_int =
        |next| next(inspected(AT_FDCWD, path), out);
    fn [fstatat, fstatat64](at: c_int, path: Path, out: *mut c_void, flags: c_int) -> c_int =
        |next| next(at, inspected(at, path), out, flags);
    fn [statx](at: c_int, path: Path, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int =
        |next| next(at, inspected(at, path), flags, mask, out);
    fn [access](path: Path, mode: c_int) -> c_int = |next| next(inspected(AT_FDCWD, path), mode);
    fn [faccessat](at: c_int, path: Path, mode: c_int, flags: c_int) -> c_int =
        |next| next(at, inspected(at, path), mode, flags);
    fn [readlink](path: Path, link: *mut u8, size: usize) -> isize =
        |next| with_device_path(link, next(path, link, size));
    fn [readlinkat](at: c_int, path: Path, link: *mut u8, size: usize) -> isize =
        |next| with_device_path(link, next(at, path, link, size));
}
