//! rocprofv3's command line, as other spellings of our settings.

pub mod input;
pub mod options;
pub mod parts;

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches};
use regex_lite::Regex;

use super::Loader;
use crate::definition::{Definition, Syntax};
use crate::error::quoted;
use crate::statistics::Summaries;
use crate::values::{Switch, as_switch};
use crate::{Origin, StatsDomain};
use options::{Meaning, Opt};

pub const HEADING: &str = "As in rocprofv3";

/// The values of the options that were given, by long flag.
#[derive(Clone, Debug, Default)]
pub struct Given(pub BTreeMap<&'static str, Vec<String>>);

fn refuse(why: &'static str, value: &str) -> Result<String, &'static str> {
    if as_switch(value) == Some(false) { Ok(value.into()) } else { Err(why) }
}

pub fn arg(Opt { flag, short, meaning }: Opt) -> Arg {
    let arg = Arg::new(flag).long(flag).short(short).action(ArgAction::Append);
    let arg = arg.help_heading(HEADING).default_missing_value("on");
    let switch = |arg: Arg, help| arg.value_name(Switch::PLACEHOLDER).num_args(0..=1).help(help);
    match meaning {
        Meaning::Traces(_, what) => switch(arg, format!("Record {what}")),
        Meaning::Sets(key, value) => switch(arg, format!("As --{} {value}", key.replace('_', "-"))),
        Meaning::Summary(value) => switch(arg, format!("As --summaries {value}")),
        Meaning::SummaryGroups => (arg.value_name("REGEX").num_args(1..))
            .help("Print a table of statistics for the domains that each expression matches"),
        Meaning::Ignored(_) if flag.ends_with("range") => arg.num_args(0..).hide(true),
        Meaning::Ignored(_) => arg.num_args(0..=1).hide(true),
        Meaning::Refused(why) => {
            arg.num_args(0..).hide(true).value_parser(move |value: &str| refuse(why, value))
        }
    }
}

/// The domains that `expression` matches in whole, as an item of `summaries`.
fn group(expression: &str) -> Result<String, String> {
    let regex = Regex::new(&format!("^(?:{expression})$"))
        .map_err(|cause| format!("{} is no regular expression: {cause}", quoted(expression)))?;
    let all = || StatsDomain::ALL.iter().map(|domain| domain.word());
    match Vec::from_iter(all().filter(|word| regex.is_match(word))).join("+") {
        none if none.is_empty() => Err(format!(
            "{} matches none of {}",
            quoted(expression),
            Vec::from_iter(all()).join(", ")
        )),
        group => Ok(group),
    }
}

impl Given {
    pub fn from_matches(matches: &ArgMatches) -> Self {
        let values = |flag| Some((flag, matches.try_get_many(flag).ok()??.cloned().collect()));
        Self(options::all().filter_map(|option| values(option.flag)).collect())
    }

    fn iter(&self) -> impl Iterator<Item = (Opt, &[String])> {
        options::all().filter_map(|option| self.0.get(option.flag).map(|it| (option, &it[..])))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.iter().filter_map(|(Opt { flag, meaning, .. }, _)| match meaning {
            Meaning::Ignored(note) => Some(format!("--{flag} {}", note?)),
            _ => None,
        })
    }

    /// Returns the switches for what to trace, which [`parts::apply`] takes once the function
    /// filters are complete.
    pub(super) fn apply(&self, loader: &mut Loader) -> Vec<(parts::Parts, bool)> {
        let (mut switches, mut summaries) = (Vec::new(), Vec::new());
        for (Opt { flag, meaning, .. }, values) in self.iter() {
            let last = values.last().map_or("on", String::as_str);
            let outcome = match meaning {
                Meaning::Traces(parts, _) => {
                    Switch::parse(last).map(|it| switches.push((parts, it)))
                }
                Meaning::Sets(key, value) => Switch::parse(last)
                    .and_then(|is_on| if is_on { loader.settings.set(key, value) } else { Ok(()) }),
                Meaning::Summary(value) => {
                    Switch::parse(last).map(|is_on| summaries.extend(is_on.then(|| value.into())))
                }
                Meaning::SummaryGroups => {
                    values.iter().try_for_each(|it| group(it).map(|group| summaries.push(group)))
                }
                Meaning::Ignored(_) => Ok(()),
                Meaning::Refused(why) => refuse(why, last).map(drop).map_err(str::to_owned),
            };
            loader.errors.extend(outcome.err().map(|why| Origin::Flag(flag.into()).error(why)));
        }
        if let (false, Ok(definition)) = (summaries.is_empty(), Definition::find("summaries")) {
            summaries.insert(0, Summaries::show(&loader.settings.summaries));
            loader.apply(definition, Ok(summaries.join(",")), Origin::Flag("summary".into()));
        }
        switches
    }
}
