//! The waves on a GPU: how to get them from the driver, decode them, keep them in a file, and step them.
//!
//! When the driver suspends a queue, the GPU writes the queue's waves to its save area. [`take`]
//! copies those bytes into a [`Snapshot`], and everything else is decoded from the snapshot.

pub mod code;
mod core_file;
pub mod driver;
pub mod edit;
pub mod family;
pub mod group;
mod ids;
mod memory;
mod process;
pub mod queue;
pub mod save_area;
mod snapshot;
pub mod step;
mod stop;
mod take;
mod wave;

pub use core_file::Damaged;
pub use ids::Ids;
pub use memory::Memory;
pub use snapshot::{Decoded, Motion, Notes, Snapshot};
pub use stop::Stop;
pub use take::take;
pub use wave::{Place, Wave};

/// Decimal, or hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}
