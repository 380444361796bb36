//! Settings and filters, defined once for file, environment and command line.
//!
//! ```
//! use hsatrace_config::{Job, Settings};
//!
//! let (settings, errors) = Settings::from_env();
//! for error in errors {
//!     eprintln!("hsatrace: {error}");
//! }
//! assert!(settings.folder(&Job::from_env()).is_absolute());
//! ```

mod choices;
mod claim;
mod definition;
mod error;
mod filter;
pub mod job;
mod list;
mod periods;
mod ranks;
pub mod reference;
mod settings;
mod sources;
mod statistics;
mod template;
mod values;

pub use choices::{
    AgentIndex, BufferPlace, Format, FrontEnd, KernelNames, StatsDomain, TimeUnit, Traced,
};
pub use claim::{CAPTURE_SUFFIX, Claim, ClaimError, EXPORT_SUFFIXES};
pub use error::{Error, Errors, Origin};
pub use filter::{FunctionPattern, KernelPattern, RangePattern};
pub use job::Job;
pub use periods::Period;
pub use ranks::Ranks;
pub use settings::Settings;
#[cfg(feature = "cli")]
pub use sources::flags::Flags;
pub use sources::variables::{CONFIG_VARIABLE, Variables};
pub use statistics::Summary;
pub use values::parse_time;
