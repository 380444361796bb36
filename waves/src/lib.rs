//! The waves on a GPU: how to get them from the driver, decode them and keep them in a file.
//!
//! When the driver suspends a queue, the GPU writes the queue's waves to its save area. [`take`]
//! copies those bytes into a [`Snapshot`], and everything else is decoded from the snapshot.

pub mod code;
mod core_file;
pub mod driver;
pub mod family;
pub mod group;
mod memory;
pub mod queue;
pub mod save_area;
mod snapshot;
mod stop;
mod take;
mod wave;

pub use core_file::Damaged;
pub use memory::Memory;
pub use snapshot::{Decoded, Motion, Notes, Snapshot};
pub use stop::Stop;
pub use take::take;
pub use wave::{Place, Wave};
