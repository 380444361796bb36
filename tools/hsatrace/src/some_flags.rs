//! For the commands that take only some of the settings as flags.

use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use hsatrace_config::{Flags, Settings};
use std::marker::PhantomData;

pub trait Choice {
    fn args() -> impl Iterator<Item = Arg>;
}

pub struct SomeFlags<C>(Flags, PhantomData<C>);

impl<C> SomeFlags<C> {
    pub fn load(&self) -> Result<Settings> {
        Ok(Settings::load(&self.0)?)
    }
}

/// The flag of a setting, with help that fits the time after a run.
pub fn reworded(key: &str, help: &str) -> Arg {
    Flags::arg(key).help(help.to_owned()).long_help(None)
}

pub fn kernel_names() -> Arg {
    let help = "How to spell kernel names: full, short or mangled [default: as the run had it]";
    reworded("kernel_names", help)
}

impl<C: Choice> Args for SomeFlags<C> {
    fn augment_args(command: Command) -> Command {
        command.args(C::args())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<C> FromArgMatches for SomeFlags<C> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Flags::from_arg_matches(matches)?, PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}
