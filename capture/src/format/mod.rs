//! What is stored. Any change to a layout here needs a new `block::VERSION` and a way to read the old.

pub mod block;
pub mod codec;
pub mod context;
pub mod definition;
pub mod marker;
pub mod record;
