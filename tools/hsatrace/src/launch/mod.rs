//! Starts a program with our libraries in it.

mod cache;
mod child;
mod launcher;
mod library;
mod loading;
mod roster;
mod witness;

pub use child::{Ended, Program, beyond_the_group, run};
pub use launcher::Launcher;
pub use library::TRACER;
pub use loading::{add_simulator, add_tracer, is_simulated, other_tools};
pub use roster::Roster;
