//! Descriptors for the simulated devices and files. None of them touches a file system.

use std::ffi::CString;
use std::fs::{File, FileTimes};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::time::{Duration, UNIX_EPOCH};

/// Starts the name of a device's memory file; the device's path follows.
const NAME: &str = "hsatrace-sim:";
/// A device's descriptor is known by its modification time: these seconds, and the opener's id as
/// nanoseconds. Unlike a table of numbers, that stays right through `close`, `dup` and `fork`.
const MARK: u64 = 0x4b46_4453_494d;

pub fn device(path: &str) -> io::Result<OwnedFd> {
    let name = CString::new(format!("{NAME}{path}"))?;
    // SAFETY: the name is a C string, and the new descriptor is ours. glibc 2.17 has no wrapper.
    let file =
        match unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => unsafe { File::from_raw_fd(descriptor as i32) },
        };
    let mark = UNIX_EPOCH + Duration::new(MARK, std::process::id());
    file.set_times(FileTimes::new().set_modified(mark))?;
    Ok(file.into())
}

/// The process that opened this descriptor, if it is a simulated device's.
pub fn opener(descriptor: RawFd) -> Option<u32> {
    let status = status(descriptor)?;
    (status.st_mtime as u64 == MARK).then_some(status.st_mtime_nsec as u32)
}

/// The device's path, given what the kernel says that its link in `/proc/PID/fd` points to.
pub fn device_path(link: &[u8]) -> Option<&[u8]> {
    link.strip_prefix(b"/memfd:")?.strip_prefix(NAME.as_bytes())?.strip_suffix(b" (deleted)")
}

/// A descriptor that reads as `text`, which must fit in a page, as sysfs files do.
pub fn text(text: &str) -> io::Result<OwnedFd> {
    // A pipe, because writing to a memory file is subject to the limit on file sizes.
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(text.as_bytes())?;
    Ok(reader.into())
}

pub fn status(descriptor: RawFd) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` accepts any number, and fills the buffer when it succeeds.
    unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}
