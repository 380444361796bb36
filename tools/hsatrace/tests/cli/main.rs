//! The executable, with synthetic captures in place of the library's. One binary, so that it links once.

mod export;
mod jobs;
mod pretend;
mod run;
mod sandbox;
mod sim;
#[path = "../../../../output/tests/common/mod.rs"]
mod synthetic;
mod wrapper;
