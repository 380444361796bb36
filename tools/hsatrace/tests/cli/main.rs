//! The executable, with synthetic captures in place of the library's. One binary, so that it links once.

mod diff;
mod export;
mod formats;
mod help;
mod jobs;
mod page;
mod pretend;
mod query;
mod report;
mod run;
mod sandbox;
mod sim;
#[path = "../../../../output/tests/common/mod.rs"]
mod synthetic;
mod training;
mod wrapper;
