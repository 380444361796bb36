//! The HSA ABI as a tool sees it. No policy lives here.

pub mod api;
pub mod descriptor;
pub mod loader;
pub mod packet;
pub mod queue;
pub mod runtime;
pub mod signal;
pub mod tables;
