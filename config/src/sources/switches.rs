//! rocprofv3's switches for what to trace, as other spellings of our settings.

use clap::{Arg, ArgMatches};

use crate::values::as_switch;
use crate::{FunctionPattern, Settings, Traced};

struct Switch {
    flag: &'static str,
    what: &'static str,
    kind: fn(&mut Traced) -> &mut bool,
}

const SWITCHES: &[Switch] = &[
    Switch { flag: "kernel-trace", what: "kernels", kind: |it| &mut it.kernel },
    Switch { flag: "memory-copy-trace", what: "copies", kind: |it| &mut it.copy },
    Switch { flag: "hip-trace", what: "HIP calls", kind: |it| &mut it.hip },
    Switch { flag: "marker-trace", what: "roctx markers", kind: |it| &mut it.marker },
    Switch { flag: "rccl-trace", what: "RCCL operations", kind: |it| &mut it.rccl },
];

/// The value of each switch that was given, by its place in the table.
#[derive(Clone, Debug, Default)]
pub(super) struct Switches(Vec<(usize, bool)>);

impl Switches {
    pub fn args() -> impl Iterator<Item = Arg> {
        SWITCHES.iter().map(|Switch { flag, what, .. }| {
            Arg::new(flag)
                .long(flag)
                .value_name("on|off")
                .num_args(0..=1)
                .default_missing_value("on")
                .overrides_with(flag)
                .value_parser(|text: &str| as_switch(text).ok_or("it takes on or off"))
                .help(format!("Record {what}"))
                .help_heading("As in rocprofv3, these record only what they name")
        })
    }

    pub fn from_matches(matches: &ArgMatches) -> Self {
        let value = |switch: &Switch| matches.try_get_one(switch.flag).ok()?.copied();
        Self(SWITCHES.iter().enumerate().filter_map(|(at, it)| Some((at, value(it)?))).collect())
    }

    /// They add to a `trace` setting that was given, and replace the default.
    pub fn apply(&self, settings: &mut Settings) {
        if self.0.is_empty() {
            return;
        }
        if settings.given.insert("trace") && self.0.iter().any(|&(_, is_on)| is_on) {
            settings.trace = Traced::from_fn(|_| false);
        }
        for &(at, is_on) in &self.0 {
            *(SWITCHES[at].kind)(&mut settings.trace) = is_on;
        }
        // rocprofv3 gives work its stream whether or not it records HIP's calls.
        let Traced { kernel, copy, hip, .. } = settings.trace;
        if (kernel || copy) && !hip {
            settings.trace.hip = true;
            settings.api_exclude.extend("@hip".parse::<FunctionPattern>());
            settings.given.insert("api_exclude");
        }
    }
}
