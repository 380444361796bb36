//! A report for people: the same tables on the terminal and in a page.

pub mod table;
mod tables;
pub mod text;
pub mod units;
