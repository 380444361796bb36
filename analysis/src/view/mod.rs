//! A report for people: the same tables on the terminal and in a page.

pub mod diff;
pub mod html;
pub mod table;
pub(crate) mod tables;
pub mod text;
pub use hsatrace_output::units;
