//! The debug calls that a process makes on itself to get at its waves, and their failures.

use std::ffi::{c_int, c_ulong};
use std::time::Duration;

use hsatrace_sim_options::DebugFault;
use parking_lot::MutexGuard;

use super::{Driver, abi, apertures};
use crate::gpu::Subscription;
use crate::{Errno, topology};

pub const REQUEST: c_ulong = 0xc020_4b26;

const ENABLE: u32 = 0;
const DISABLE: u32 = 1;
const SEND_TO_RUNTIME: u32 = 2;
const SUSPEND: u32 = 6;
const RESUME: u32 = 7;
const NEXT_EVENT: u32 = 11;
const QUEUES: u32 = 13;
const DEVICES: u32 = 14;

const QUEUE_IS_NEW: u64 = 1 << 30;
const RUNTIME_CHANGED: u64 = 1 << 47;
const QUEUE_FAILED: u32 = 1 << 30;
const QUEUE_IS_INVALID: u32 = 1 << 31;
const POLL: Duration = Duration::from_millis(1);

#[repr(C)]
pub struct Request {
    pid: u32,
    operation: u32,
    /// Exceptions to report or clear; for `RESUME`, the list.
    mask: u64,
    /// For `RESUME`, the length of the list; for events, a GPU's and a queue's id.
    list: u64,
    count: u32,
    /// An entry's size; for `ENABLE`, a descriptor for events.
    detail: u32,
}

#[derive(Default)]
pub struct Debugging {
    /// What the runtime said of itself: its `r_debug`, and whether it wants waves told their place.
    runtime: Option<(u64, bool)>,
    /// While debugging is enabled: the queues from this id on cannot be suspended yet.
    first_new_queue: Option<u32>,
    /// How many changes of the runtime's state a debugger has allowed in advance.
    permits: u32,
    /// Since debugging was enabled.
    suspensions: u32,
}

impl Request {
    /// Fills as many entries as there is room for, and says how many there are.
    ///
    /// # Safety
    /// `list` has room for `count` entries of `detail` bytes.
    unsafe fn answer(&mut self, entries: impl ExactSizeIterator<Item = Vec<u8>>) {
        let (room, stride) = (self.count as usize, self.detail as usize);
        self.count = entries.len() as u32;
        for (position, entry) in entries.take(room).enumerate() {
            self.detail = entry.len().min(stride) as u32;
            let place = (self.list as usize + position * stride) as *mut u8;
            // SAFETY: see above.
            unsafe { place.copy_from(entry.as_ptr(), self.detail as usize) };
        }
    }
}

fn entry(long: &[u64], short: &[u32]) -> Vec<u8> {
    let long = long.iter().flat_map(|number| number.to_le_bytes());
    long.chain(short.iter().flat_map(|number| number.to_le_bytes())).collect()
}

fn device(gpu: u32, version: u32) -> Vec<u8> {
    let abi::Apertures { lds, scratch, gpu_vm, gpu_id } = apertures(gpu);
    let identity = [gpu_id, (0x10 + gpu) << 8, 0x1002, topology::DEVICE_ID, 0, 0, 0, 78, version];
    let (simds, waves_per_simd, arrays, arrays_per_engine, xccs) =
        (4 * topology::COMPUTE_UNITS, 8, 2, 1, 1);
    let shape = [simds as u32, waves_per_simd, arrays, arrays_per_engine, xccs, 0x2003_8000, 0];
    entry(
        &[&[0], [lds, scratch, gpu_vm].as_flattened()].concat(),
        &[&identity[..], &shape].concat(),
    )
}

impl Driver {
    /// While the process is being debugged, this waits until the debugger has answered.
    pub fn enable_runtime(&self, request: &abi::RuntimeEnable) {
        let (is_on, wants_places) = (request.mode & 1 != 0, request.mode & 2 != 0);
        let (mut debugging, mut state) = (self.debugging.lock(), self.hardware.lock());
        debugging.runtime = is_on.then_some((request.loader_state, wants_places));
        state.enable_runtime(is_on, wants_places);
        let Some(debugger) = state.debugger() else { return };
        debugger.raise(None, RUNTIME_CHANGED);
        drop(state);
        while debugging.permits == 0 {
            MutexGuard::unlocked(&mut debugging, || std::thread::sleep(POLL));
        }
        debugging.permits -= 1;
    }

    /// This waits for as long as a debugger has the queue suspended.
    pub fn destroy_queue(&self, id: u32) -> Result<(), Errno> {
        let mut state = self.hardware.lock();
        while state.is_held(id) {
            MutexGuard::unlocked(&mut state, || std::thread::sleep(POLL));
        }
        state.destroy_queue(id)
    }

    /// # Safety
    /// The addresses in `request` are of what its operation calls for.
    pub unsafe fn debug(&self, request: &mut Request) -> Result<c_int, Errno> {
        let fault = self.options.debug_fault;
        if request.operation == SUSPEND && fault == Some(DebugFault::Block) {
            std::thread::sleep(Duration::MAX);
        }
        let (debugging, state) = (&mut *self.debugging.lock(), &mut *self.hardware.lock());
        let ids = |list: u64, count: u32| match count {
            0 => &mut [],
            // SAFETY: see above.
            _ => unsafe { std::slice::from_raw_parts_mut(list as *mut u32, count as usize) },
        };
        match (request.operation, debugging.first_new_queue, debugging.runtime) {
            _ if request.pid != self.pid => return Err(libc::EPERM),
            (ENABLE, Some(_), _) => return Err(libc::EALREADY),
            (ENABLE, None, runtime) => {
                match fault {
                    Some(DebugFault::Attached) => return Err(libc::EALREADY),
                    Some(DebugFault::Busy) => return Err(libc::EBUSY),
                    // SAFETY: `fcntl` accepts any number.
                    _ if unsafe { libc::fcntl(request.detail as c_int, libc::F_GETFD) } < 0 => {
                        return Err(libc::EBADF);
                    }
                    _ => debugging.first_new_queue = Some(state.queues_created()),
                }
                let (descriptor, is_late) =
                    (request.detail as c_int, fault == Some(DebugFault::Late));
                *state.debugger() = Some(Subscription::new(request.mask, descriptor, is_late));
                let (loader, places_waves) = runtime.unwrap_or_default();
                let info = entry(&[loader], &[runtime.is_some().into(), places_waves.into()]);
                let length = info.len().min(request.count as usize);
                // SAFETY: see above.
                unsafe { (request.list as *mut u8).copy_from(info.as_ptr(), length) };
                request.count = info.len() as u32;
            }
            (_, None, _) => return Err(libc::EINVAL),
            (DISABLE, ..) => {
                (debugging.first_new_queue, debugging.suspensions) = (None, 0);
                let late = state.debugger().take().into_iter().flat_map(Subscription::on_their_way);
                late.for_each(|(queue, exceptions)| _ = state.send_to_runtime(queue, exceptions));
                (0..state.queues_created()).for_each(|id| _ = state.release(id));
            }
            (SEND_TO_RUNTIME, ..) if request.mask == RUNTIME_CHANGED => debugging.permits += 1,
            (SEND_TO_RUNTIME, ..) => {
                state.send_to_runtime((request.list >> 32) as u32, request.mask)?
            }
            (NEXT_EVENT, ..) => {
                let event = state.debugger().as_mut().and_then(|it| it.take(request.mask));
                let (queue, exceptions) = event.ok_or(libc::EAGAIN)?;
                let gpu = state.layouts().find(|(id, _)| Some(*id) == queue);
                let gpu = gpu.map_or(0, |(_, at)| topology::gpu_id(at.gpu));
                request.mask = exceptions;
                request.list = u64::from(gpu) | u64::from(queue.unwrap_or(0)) << 32;
            }
            (DEVICES, ..) => {
                let version = if fault == Some(DebugFault::Rdna) { 110000 } else { 90010 };
                // SAFETY: see above.
                unsafe { request.answer((0..self.options.gpus).map(|gpu| device(gpu, version))) };
            }
            (QUEUES, ..) => {
                if request.mask & QUEUE_IS_NEW != 0 {
                    debugging.first_new_queue = Some(state.queues_created());
                }
                let entries = state.layouts().map(|(id, at)| {
                    let kind = if at.save_area == 0 { abi::QUEUES_SDMA[0] } else { abi::QUEUE_AQL };
                    let long = [0, at.ring, at.write_pointer, at.read_pointer, at.save_area];
                    let gpu = topology::gpu_id(at.gpu);
                    entry(&long, &[id, gpu, at.ring_bytes as u32, kind, at.save_bytes, 0])
                });
                // SAFETY: see above.
                unsafe { request.answer(entries) };
            }
            (SUSPEND | RESUME, _, None) => return Err(libc::EPERM),
            (SUSPEND, ..) if fault == Some(DebugFault::Refuse) => return Err(libc::EPERM),
            (SUSPEND, Some(first_new), _) => {
                let ids = ids(request.list, request.count);
                let last = ids.iter().copied().max();
                debugging.suspensions += 1;
                if fault == Some(DebugFault::Late) {
                    state.round();
                }
                for id in ids.iter_mut() {
                    *id |= match (fault, debugging.suspensions) {
                        // The driver gives both marks if it fails at one queue, and one if at a GPU.
                        (Some(DebugFault::Partial), _) if Some(*id) == last => {
                            QUEUE_FAILED | QUEUE_IS_INVALID
                        }
                        (Some(DebugFault::Hiccup), 4..=6) => QUEUE_FAILED,
                        (Some(DebugFault::Broken), 4..) => return Err(libc::EIO),
                        _ if *id >= first_new || state.hold(*id).is_err() => QUEUE_IS_INVALID,
                        _ => 0,
                    };
                }
                return Ok(ids.iter().filter(|id| **id < QUEUE_FAILED).count() as c_int);
            }
            (RESUME, ..) => {
                let ids = ids(request.mask, request.list as u32);
                for id in ids.iter_mut().filter(|id| state.release(**id).is_err()) {
                    *id |= QUEUE_IS_INVALID;
                }
                return Ok(ids.iter().filter(|id| **id < QUEUE_FAILED).count() as c_int);
            }
            _ => return Err(libc::EINVAL),
        }
        Ok(0)
    }
}
