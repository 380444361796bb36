//! The HSA ABI as a tool sees it. No policy lives here.

pub mod api;
pub mod tables;
