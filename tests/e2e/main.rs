//! One binary, so that the tests link once. Each topic is a module.

mod bad_input;
mod calls;
mod cli;
mod copies;
mod deaths;
mod endurance;
mod full_rings;
mod harness;
mod hip;
mod jobs;
mod kernels;
mod kills;
mod launcher;
mod lifetimes;
mod neighbours;
mod newer_rocm;
mod outputs;
mod queues;
mod random_programs;
mod signals;
mod simulator;
mod tables;
