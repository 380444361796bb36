//! The capture format: record buffers, their writer, and the one reader.
//!
//! Threads append [`record`]s to [`Stream`]s, which live in shared file mappings and so outlive the
//! process. The [`Writer`] packs them into the blocks of the capture file. [`Capture`] reads the
//! file and whatever is still in the buffers, and yields [`event`]s.

mod buffers;
mod builder;
pub mod catalog;
pub mod clock;
mod context;
pub mod control;
pub mod event;
mod format;
mod read;
pub mod standstill;
mod threads;
mod write;

pub use buffers::{Buffers, Class, Slot, Stream, Tally, prepare_to_write};
pub use builder::Builder;
pub use format::definition::Definition;
pub use format::record;
pub use read::{Capture, Error, Select, is_live, read_process, seal, seal_abandoned};
pub use threads::with_signals_blocked;
pub use write::{Limits, Start, Writer, discard, keep_reserve, may_grow_to};
