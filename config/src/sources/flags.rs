//! Settings from the command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};

use super::rocprof::{self, Given, options};
use super::variables::{CONFIG_VARIABLE, Variables};
use super::{Loader, read_text};
use crate::definition::{Definition, Shape};
use crate::error::{hint, quoted};
use crate::settings::DEFINITIONS;
use crate::{Error, Errors, Origin, Settings, list};

const CONFIG_FLAG: &str = "config";
const INPUT_FLAG: &str = "input";

/// `--config` and a flag for every setting. Add it to a command with `#[command(flatten)]`.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    config: Option<PathBuf>,
    values: BTreeMap<&'static str, Vec<String>>,
    /// rocprofv3's input file and options.
    input: Option<PathBuf>,
    given: Given,
}

impl Flags {
    /// The flag of one setting, for a command that takes only some; [`Flags::from_arg_matches`]
    /// reads whichever the command has.
    ///
    /// # Panics
    /// If no setting is called `key`, and none of rocprofv3's options.
    pub fn arg(key: &str) -> Arg {
        let option = || options::all().find(|option| option.flag == key).map(rocprof::arg);
        Definition::find(key).map(flag).ok().or_else(option).expect("the key names a setting")
    }

    /// What to tell the user of flags that do nothing.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.given.notes()
    }

    /// Adds the input file's options, as far as the command line does not have them.
    fn add_input(&mut self, loader: &Loader) -> Result<(), Error> {
        let Some(path) = &self.input else { return Ok(()) };
        let path = loader.locate(path, Path::new(""));
        let text = read_text(&path, &Origin::Flag(INPUT_FLAG.into()))?;
        let file = Origin::File { path, line: None };
        for (name, values) in rocprof::input::parse(&text).map_err(|why| file.error(why))? {
            let is_named = |it: &&Definition| it.flag() == name || alias(it) == Some(&name);
            if let Some(definition) = DEFINITIONS.iter().find(is_named) {
                self.values.entry(definition.key).or_insert(values);
            } else if let Some(option) = options::all().find(|option| option.flag == name) {
                self.given.0.entry(option.flag).or_insert(values);
            } else {
                let known = options::all().map(|option| option.flag.to_owned());
                let known = known.chain(DEFINITIONS.iter().map(Definition::flag));
                let known = known.chain(options::ALIASES.map(|(_, alias)| alias.to_owned()));
                let (name, known) = (name.replace('-', "_"), known.map(|it| it.replace('-', "_")));
                return Err(file.error(format!(
                    "unknown option {}{}",
                    quoted(&name),
                    hint(&name, known)
                )));
            }
        }
        Ok(())
    }
}

fn alias(definition: &Definition) -> Option<&'static str> {
    options::ALIASES.into_iter().find(|&(key, _)| key == definition.key).map(|(_, alias)| alias)
}

fn flag(definition: &Definition) -> Arg {
    let help = format!("{} [default: {}]", definition.meaning(), definition.described_default());
    let help = help.replace('`', "");
    let arg = Arg::new(definition.key)
        .long(definition.flag())
        .short(definition.short)
        .visible_aliases(alias(definition))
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
        let input = Arg::new(INPUT_FLAG)
            .long(INPUT_FLAG)
            .short('i')
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("YAML or JSON file with one job of options, which flags override")
            .help_heading(rocprof::HEADING);
        let command = command.args(all.map(|arg| arg.help_heading("Settings")));
        command.arg(input).args(options::all().map(rocprof::arg))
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
        if let Ok(Some(path)) = matches.try_get_one::<PathBuf>(INPUT_FLAG) {
            self.input = Some(path.clone());
        }
        self.given.0.extend(Given::from_matches(matches).0);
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
        let mut flags = flags.clone();
        if let Err(error) = flags.add_input(&loader) {
            loader.errors.push(error);
        }
        for definition in DEFINITIONS {
            if let Some(values) = flags.values.get(definition.key) {
                let origin = Origin::Flag(definition.flag());
                loader.apply(definition, flag_text(definition, values), origin);
            }
        }
        let switches = flags.given.apply(&mut loader);
        let (mut settings, errors) = loader.finish();
        rocprof::parts::apply(&switches, &mut settings);
        if errors.is_empty() { Ok(settings) } else { Err(Errors(errors)) }
    }
}
