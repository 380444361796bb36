//! Statistics over captures.

mod kernels;

pub use kernels::{Durations, KernelTimes, KernelTotals};
