//! The machinery behind the table in `settings.rs`.
//!
//! Every source turns its value into text, and a setting's [`Syntax`] is the only code that reads
//! that text. So a file, a variable and a flag accept the same values and give the same messages.

use crate::error::{hint, quoted};
use crate::settings::DEFINITIONS;
use crate::{Settings, list};

pub(crate) const VARIABLE_PREFIX: &str = "HSATRACE_";

/// How one kind of value is read from text and written back.
pub(crate) trait Syntax {
    type Value;
    /// Stands for the value in `--help`.
    const PLACEHOLDER: &'static str;
    const SHAPE: Shape = Shape::Single;

    fn parse(text: &str) -> Result<Self::Value, String>;

    /// Text that `parse` turns into an equal value.
    fn show(value: &Self::Value) -> String;

    /// The words that are accepted, if there is a fixed set.
    fn choices() -> Vec<&'static str> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Single,
    /// Its flag needs no value.
    Switch,
    /// Takes a TOML array or a repeated flag.
    List,
    /// A list whose flag needs no value.
    ListOrSwitch,
    /// A list whose flag also takes several arguments, as in `-f csv chrome`.
    Arguments,
    /// A list whose items may hold commas and spaces.
    Phrases,
}

impl Shape {
    pub fn is_list(self) -> bool {
        !matches!(self, Self::Single | Self::Switch)
    }

    /// One text for the items of a list.
    pub fn join(self, items: &[String]) -> String {
        if self == Self::Phrases { list::join(items) } else { items.join(",") }
    }
}

pub(crate) struct Definition {
    pub key: &'static str,
    pub short: Option<char>,
    pub help: &'static str,
    pub default: &'static str,
    pub default_meaning: Option<&'static str>,
    pub placeholder: &'static str,
    pub shape: Shape,
    pub choices: fn() -> Vec<&'static str>,
    pub assign: fn(&mut Settings, &str) -> Result<(), String>,
    pub show: fn(&Settings) -> String,
}

impl Definition {
    pub fn find(key: &str) -> Result<&'static Self, String> {
        DEFINITIONS.iter().find(|definition| definition.key == key).ok_or_else(|| {
            let keys = DEFINITIONS.iter().map(|definition| definition.key);
            format!("unknown setting {}{}", quoted(key), hint(key, keys))
        })
    }

    pub fn variable(&self) -> String {
        format!("{VARIABLE_PREFIX}{}", self.key.to_ascii_uppercase())
    }

    /// The long flag, without its dashes.
    pub fn flag(&self) -> String {
        self.key.replace('_', "-")
    }

    /// The help, with the accepted words, as Markdown.
    pub fn meaning(&self) -> String {
        match (self.choices)().as_slice() {
            [] => self.help.trim().to_owned(),
            words => format!("{}. Values: `{}`", self.help.trim(), words.join("`, `")),
        }
    }

    /// The default, as Markdown.
    pub fn described_default(&self) -> String {
        self.default_meaning.map_or_else(|| format!("`{}`", self.default), str::to_owned)
    }
}

macro_rules! settings {
    (@optional) => { None };
    (@optional $value:literal) => { Some($value) };
    ($(
        #[doc = $help:literal]
        $key:ident $(($short:literal))?: $type:ty as $syntax:ty
            = $default:literal $(meaning $meaning:literal)?;
    )*) => {
        use $crate::definition::{Definition, Syntax};

        /// The settings of one run. Sizes are in bytes.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(#[doc = $help] pub $key: $type,)*
            /// The keys that a file, variable or flag has set.
            pub(crate) given: std::collections::BTreeSet<&'static str>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($key: <$syntax>::parse($default).expect("defaults are valid"),)*
                    given: Default::default(),
                }
            }
        }

        pub(crate) static DEFINITIONS: &[Definition] = &[$(Definition {
            key: stringify!($key),
            short: settings!(@optional $($short)?),
            help: $help,
            default: $default,
            default_meaning: settings!(@optional $($meaning)?),
            placeholder: <$syntax>::PLACEHOLDER,
            shape: <$syntax>::SHAPE,
            choices: <$syntax>::choices,
            assign: |settings, text| <$syntax>::parse(text).map(|value| settings.$key = value),
            show: |settings| <$syntax>::show(&settings.$key),
        }),*];
    };
}
pub(crate) use settings;
