//! The ways in from AMD's two roctx libraries.

use super::{Operation, handle};
use crate::libraries::{Loaded, Table};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Sets the ids of the SDK's start and stop ranges apart from the other library's.
const FROM_SDK: u64 = 1 << 63;

/// # Safety
/// `message` is null or a string that lasts for the call.
#[inline(always)]
unsafe fn text<'a>(message: *const c_char) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if message.is_null() { &[] } else { unsafe { CStr::from_ptr(message) }.to_bytes() }
}

/// For libroctx64.
pub fn connect(library: &Loaded) {
    library.offer(c"roctxRegisterTracerCallback", callback, "markers");
}

unsafe extern "C" fn callback(domain: u32, operation: u32, data: *mut c_void) -> c_int {
    const ROCTX_DOMAIN: u32 = 6;
    // SAFETY: the data are the function's message and then its range id, where it has them.
    unsafe {
        let (message, id) = (|| text(*data.cast()), || *data.cast::<u64>().add(1));
        match (domain, operation) {
            (ROCTX_DOMAIN, 0) => handle(Operation::Mark, message()),
            (ROCTX_DOMAIN, 1) => handle(Operation::Push, message()),
            (ROCTX_DOMAIN, 2) => handle(Operation::Pop, &[]),
            (ROCTX_DOMAIN, 3) => handle(Operation::Start(id()), message()),
            (ROCTX_DOMAIN, 4) => handle(Operation::Stop(id()), &[]),
            _ => {}
        }
    }
    0
}

/// For the SDK's library: its core, control and naming tables.
pub fn connect_tables([core, control, naming]: [Table; 3]) {
    macro_rules! wrap {
        ($($table:ident[$slot:literal]: |$argument:pat_param, $result:pat_param| $operation:expr, $text:expr;)+) => {$({
            static NEXT: AtomicUsize = AtomicUsize::new(0);
            unsafe extern "C-unwind" fn wrapper(argument: u64) -> u64 {
                type Entry = unsafe extern "C-unwind" fn(u64) -> u64;
                // SAFETY: each entry takes at most one register and returns at most one, and the
                // program vouches for its message.
                unsafe {
                    let result = std::mem::transmute::<usize, Entry>(NEXT.load(Relaxed))(argument);
                    let ($argument, $result) = (argument, result);
                    handle($operation, $text);
                    result
                }
            }
            $table.wrap($slot, wrapper as *const () as usize, &NEXT);
        })+};
    }
    wrap! {
        core[0]: |message, _| Operation::Mark, text(message as _);
        core[1]: |message, _| Operation::Push, text(message as _);
        core[2]: |_, _| Operation::Pop, &[];
        core[3]: |message, id| Operation::Start(id | FROM_SDK), text(message as _);
        core[4]: |id, _| Operation::Stop(id | FROM_SDK), &[];
        control[0]: |_, _| Operation::Pause, &[];
        control[1]: |_, _| Operation::Resume, &[];
        naming[0]: |name, _| Operation::NameThread, text(name as _);
    }
}
