//! Calls on the devices' descriptors, directly or through libdrm.

use std::ffi::{CString, c_char, c_int, c_ulong, c_void};

use super::finish;
use crate::driver::debug::Request;
use crate::driver::{self, Driver};
use crate::{descriptor, gpu, topology};

replace! {
    fn [ioctl](device: c_int, request: c_ulong, argument: *mut c_void) -> c_int = |next| {
        let Some(opener) = driver::is_request(request).then(|| descriptor::opener(device)).flatten()
        else {
            return next(device, request, argument);
        };
        // A descriptor inherited through `fork` is of no use, as with the real driver.
        let driver = Driver::current().filter(|driver| driver.pid == opener).ok_or(libc::EBADF);
        finish(driver.and_then(|driver| match request {
            driver::debug::REQUEST => driver.debug(argument.cast::<Request>().as_mut().ok_or(libc::EFAULT)?),
            _ => driver.ioctl(request, argument).map(|()| 0),
        }))
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the caller keeps `mmap`'s contract. Allocators call this, so it cannot use `dlsym`.
    unsafe {
        if flags & libc::MAP_ANONYMOUS == 0
            && let Some(driver) = Driver::current()
            && descriptor::opener(file).is_some()
        {
            return driver.map(address, size, flags & libc::MAP_FIXED != 0, offset as u64);
        }
        let [protection, flags, file] = [protection, flags, file].map(i64::from);
        libc::syscall(libc::SYS_mmap, address, size, protection, flags, file, offset) as *mut c_void
    }
}

/// libdrm's handle on a device: here, a descriptor of its own.
type Handle = usize;

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: u32) -> c_int {
    let path = CString::new(topology::render_path(minor)).unwrap_or_default();
    // SAFETY: the path is a C string. This reaches our own `open`.
    unsafe { libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    device: c_int,
    major: &mut u32,
    minor: &mut u32,
    handle: &mut Handle,
) -> c_int {
    // SAFETY: `fcntl` accepts any number.
    let copy = unsafe { libc::fcntl(device, libc::F_DUPFD_CLOEXEC, 3) };
    if copy < 0 {
        return -crate::last_errno();
    }
    (*major, *minor, *handle) = (3, 57, copy as Handle);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_deinitialize(handle: Handle) -> c_int {
    if descriptor::opener(handle as c_int).is_some() {
        // SAFETY: the descriptor is the handle's.
        unsafe { libc::close(handle as c_int) };
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(handle: Handle) -> c_int {
    handle as c_int
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_: Handle) -> *const c_char {
    topology::PRODUCT_NAME.as_ptr()
}

/// `info` is libdrm's `amdgpu_gpu_info`.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(_: Handle, info: &mut [u32; 104]) -> c_int {
    const VEGA_FAMILY: u32 = 141;
    *info = [0; _];
    (info[0], info[3], info[18]) = (topology::DEVICE_ID, VEGA_FAMILY, gpu::CLOCK_KILOHERTZ);
    0
}

/// Memory cannot be shared between processes, and libdrm itself must never see our handles.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import() -> c_int {
    -libc::ENOSYS
}
