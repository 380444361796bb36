//! The capture format: record buffers, their writer, and the one reader.

pub mod catalog;
pub mod event;
