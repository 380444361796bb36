//! The simulated GPU's options and the format of its log, shared by the simulator and whatever starts it.
//!
//! ```
//! use hsatrace_sim_options::SimOptions;
//!
//! let options = SimOptions { gpus: 2, kernel_time: vec!["*gemm*=20us".parse()?], ..SimOptions::default() };
//! std::process::Command::new("./app").env("LD_PRELOAD", "libhsatrace_sim.so").envs(options.to_env());
//! # Ok::<(), String>(())
//! ```

mod log;
mod options;
mod values;

pub use log::{Entry, Kind, Line, Log, Totals};
pub use options::SimOptions;
pub use values::{DebugFault, Doorbell, Failure, KernelRule, KernelTime, OddStamps, Oddity};
