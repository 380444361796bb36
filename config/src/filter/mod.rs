//! Which functions and kernels are recorded.

pub(crate) mod file;
mod functions;
pub(crate) mod groups;
mod kernels;
mod ranges;

pub use functions::FunctionPattern;
pub(crate) use functions::{Functions, FunctionsOrSwitch};
pub use kernels::KernelPattern;
pub(crate) use kernels::Kernels;
pub use ranges::RangePattern;
pub(crate) use ranges::Ranges;
