//! The functions of libc and libdrm that we replace. Each has the contract of its namesake.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 their last argument arrives as a fixed one would.

/// Calls the definition of a function that would be in effect without us.
macro_rules! next {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        static NEXT: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if NEXT.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            NEXT.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
        }
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        match std::mem::transmute::<*mut libc::c_void, Option<Function>>(NEXT.load(Relaxed)) {
            Some(function) => function($($argument),*),
            None => $crate::interpose::finish(Err(libc::ENOSYS)),
        }
    }};
}

/// Defines functions that run `$body`, where `$next` calls the real one with the arguments given.
macro_rules! replace {
    ($(fn [$($name:ident),+] $parameters:tt -> $result:ty = |$next:ident| $body:expr;)+) => {
        $($(replace!(@one $name $parameters $result, $next, $body);)+)+
    };
    (@one $name:ident ($($parameter:ident: $type:ty),*) $result:ty, $next:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the caller keeps the contract of the function that this replaces.
            unsafe {
                let $next = |$($parameter: $type),*| next!($name($($parameter => $type),*) -> $result);
                $body
            }
        }
    };
}

mod devices;
mod directories;
mod paths;

use crate::Errno;

/// What a C function returns when it fails.
trait Failure {
    const VALUE: Self;
}

impl Failure for i32 {
    const VALUE: Self = -1;
}

impl Failure for isize {
    const VALUE: Self = -1;
}

impl<T> Failure for *mut T {
    const VALUE: Self = std::ptr::null_mut();
}

fn finish<T: Failure>(result: Result<T, Errno>) -> T {
    result.unwrap_or_else(|errno| {
        // SAFETY: this is the calling thread's own `errno`.
        unsafe { *libc::__errno_location() = errno };
        T::VALUE
    })
}
