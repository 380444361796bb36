//! A wave's steps as text.

use super::site::Sites;
use hsatrace_output::names::demangle;
use hsatrace_output::summary::counted;
use hsatrace_waves::Snapshot;
use hsatrace_waves::code::{Symbols, location};
use hsatrace_waves::step::{Ending, Event};
use std::collections::HashMap;

pub struct Steps<'a> {
    pub sites: Sites<'a>,
    symbols: Symbols<'a>,
    wave: u32,
    architecture: String,
    /// That of the last step.
    function: Option<String>,
    /// By PC, since loops are the usual subject.
    instructions: HashMap<u64, String>,
}

impl<'a> Steps<'a> {
    pub fn new(code: &'a Snapshot<'a>) -> Self {
        let (sites, symbols) = (Sites::new(&code.code_objects), Symbols::of(&code.code_objects));
        let (architecture, instructions) = Default::default();
        Self { sites, symbols, wave: 0, architecture, function: None, instructions }
    }

    fn locate(&mut self, pc: u64) -> Option<(String, u64)> {
        let kernel = self.symbols.at(pc).map(|(name, offset)| (name.into(), offset));
        kernel.or_else(|| self.sites.function(pc))
    }

    pub fn event(&mut self, event: Event) -> Vec<String> {
        match event {
            Event::Waiting => vec!["Waiting for a wave to reach the breakpoint".into()],
            Event::Stopped { wave, pc, architecture, passes } => {
                let (name, offset) = self.locate(pc).unzip();
                let place = location(name.as_deref().map(demangle).as_deref(), offset, pc);
                (self.wave, self.architecture, self.function) = (wave, architecture, name);
                let passes =
                    (passes > 0).then(|| format!(", after {}", counted(passes, "pass", "passes")));
                vec![format!("Stopped wave {wave} at {place}{}", passes.unwrap_or_default())]
            }
            Event::Changed(change) => vec![format!("Changed: {change}")],
            Event::Stepped { pc, changes } => {
                let (name, offset) = self.locate(pc).unzip();
                let has_moved = std::mem::replace(&mut self.function, name.clone()) != name;
                let heading = has_moved
                    .then(|| format!("In {}", demangle(name.as_deref().unwrap_or("a function"))));
                let place =
                    offset.map_or_else(|| format!("{pc:#x}"), |offset| format!("+{offset:#x}"));
                let instruction = self.instructions.entry(pc).or_insert_with(|| {
                    let (text, line) = self.sites.instruction(&self.architecture, pc);
                    format!("{text:<44} {line:<18}")
                });
                let step = format!("  {place:>7}  {instruction} {}", changes.join(" "));
                heading.into_iter().chain([step]).collect()
            }
        }
    }

    pub fn ending(&self, ending: Ending) -> String {
        match ending {
            Ending::RunsOn => format!("Wave {} runs on", self.wave),
            Ending::Ended => format!("Wave {} has ended", self.wave),
        }
    }
}
