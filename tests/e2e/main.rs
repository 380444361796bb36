//! One binary, so that the tests link once. Each topic is a module.

mod bad_input;
mod calls;
mod cli;
mod copies;
mod harness;
mod hip;
mod kernels;
mod launcher;
mod outputs;
mod queues;
mod signals;
mod simulator;
mod tables;
