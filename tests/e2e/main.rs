//! One binary, so that the tests link once. Each topic is a module.

mod cli;
mod simulator;
mod tables;
