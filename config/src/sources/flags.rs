//! Settings from the command line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};

use super::Loader;
use super::switches::Switches;
use super::variables::{CONFIG_VARIABLE, Variables};
use crate::definition::{Definition, Shape};
use crate::settings::DEFINITIONS;
use crate::{Errors, Origin, Settings, list};

const CONFIG_FLAG: &str = "config";

/// `--config` and a flag for every setting. Add it to a command with `#[command(flatten)]`.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    config: Option<PathBuf>,
    values: BTreeMap<&'static str, Vec<String>>,
    switches: Switches,
}

impl Flags {
    /// The flag of one setting, for a command that takes only some; [`Flags::from_arg_matches`]
    /// reads whichever the command has.
    ///
    /// # Panics
    /// If no setting is called `key`.
    pub fn arg(key: &str) -> Arg {
        flag(Definition::find(key).expect("the key names a setting"))
    }
}

fn flag(definition: &Definition) -> Arg {
    let help = format!("{} [default: {}]", definition.meaning(), definition.described_default());
    let help = help.replace('`', "");
    let arg = Arg::new(definition.key)
        .long(definition.flag())
        .short(definition.short)
        .value_name(definition.placeholder)
        .long_help(format!("{help} [env: {}]", definition.variable()))
        .help(help)
        .action(ArgAction::Append);
    match definition.shape {
        Shape::Switch | Shape::ListOrSwitch => arg.num_args(0..=1).default_missing_value("on"),
        Shape::Arguments => arg.num_args(1..),
        // Negative numbers are let through to get the setting's own message.
        Shape::Single | Shape::List | Shape::Phrases => arg.allow_negative_numbers(true),
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new(CONFIG_FLAG)
            .long(CONFIG_FLAG)
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help(format!(
                "TOML file of settings, which variables and flags override [env: {CONFIG_VARIABLE}]"
            ));
        let all = std::iter::once(config).chain(DEFINITIONS.iter().map(flag));
        command.args(all.map(|arg| arg.help_heading("Settings"))).args(Switches::args())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        if let Ok(Some(path)) = matches.try_get_one::<PathBuf>(CONFIG_FLAG) {
            self.config = Some(path.clone());
        }
        self.switches = Switches::from_matches(matches);
        for definition in DEFINITIONS {
            if let Ok(Some(values)) = matches.try_get_many::<String>(definition.key) {
                self.values.insert(definition.key, values.cloned().collect());
            }
        }
        Ok(())
    }
}

/// Repeating a flag adds to a list, and replaces any other value.
fn flag_text(definition: &Definition, values: &[String]) -> Result<String, String> {
    if !definition.shape.is_list() {
        return Ok(values.last().cloned().unwrap_or_default());
    }
    let lists = values.iter().map(|value| list::split(value)).collect::<Result<Vec<_>, _>>()?;
    Ok(definition.shape.join(&lists.concat()))
}

impl Settings {
    /// The settings of a command: file, then variables, then flags. Any bad one refuses them all.
    pub fn load(flags: &Flags) -> Result<Self, Errors> {
        Self::load_from(flags, &Variables::from_env())
    }

    /// As [`Self::load`], for a given environment.
    pub fn load_from(flags: &Flags, variables: &Variables) -> Result<Self, Errors> {
        let config = flags.config.as_deref().map(|path| (path, Origin::Flag(CONFIG_FLAG.into())));
        let mut loader = Loader::start(variables, config);
        for definition in DEFINITIONS {
            if let Some(values) = flags.values.get(definition.key) {
                let origin = Origin::Flag(definition.flag());
                loader.apply(definition, flag_text(definition, values), origin);
            }
        }
        let (mut settings, errors) = loader.finish();
        flags.switches.apply(&mut settings);
        if errors.is_empty() { Ok(settings) } else { Err(Errors(errors)) }
    }
}
