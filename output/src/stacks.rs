//! The call stacks that the `backtrace` setting recorded.

use hsatrace_capture::Capture;
use hsatrace_capture::catalog::Module;
use hsatrace_capture::event::{Call, Event};
use rustc_hash::FxHashMap;
use std::{fmt, io};

/// A place in the program's source. Whatever is unknown is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceLine {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}

/// Finds the source of an address in a module's file. Inlining gives several lines, innermost first.
pub type Resolve<'a> = &'a mut dyn FnMut(&Module, u64) -> Vec<SourceLine>;

pub struct Frame<'a> {
    pub source: SourceLine,
    /// Empty if the address is in none.
    pub module: &'a str,
    /// Within the call instruction, as the module's file counts addresses.
    pub address: u64,
}

impl fmt::Display for Frame<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let SourceLine { function, file, line } = &self.source;
        if !function.is_empty() {
            write!(out, "{function} at ")?;
        }
        match line {
            Some(line) => write!(out, "{file}:{line}"),
            None => write!(out, "{}+{:#x}", self.module, self.address),
        }
    }
}

/// An address, and which of the modules held it then.
type Site = (u64, Option<usize>);

pub struct Stacks<'a> {
    modules: &'a [Module],
    frames: FxHashMap<Site, Vec<Frame<'a>>>,
}

impl<'a> Stacks<'a> {
    /// Resolves each distinct address once.
    pub fn collect(capture: &'a Capture, mut resolve: Option<Resolve>) -> io::Result<Self> {
        let modules = &capture.catalog().modules[..];
        let mut stacks = Self { modules, frames: FxHashMap::default() };
        if modules.is_empty() {
            return Ok(stacks);
        }
        capture.read_calls(|event| {
            let Event::Call(call) = event else { return Ok(()) };
            for site @ (address, module) in sites(modules, call) {
                let frames = || frames(module.map(|at| &modules[at]), address, &mut resolve);
                stacks.frames.entry(site).or_insert_with(frames);
            }
            Ok(())
        })?;
        Ok(stacks)
    }

    /// Innermost first.
    pub fn of(&self, call: &Call) -> impl Iterator<Item = &Frame<'a>> {
        sites(self.modules, call).filter_map(|site| self.frames.get(&site)).flatten()
    }
}

fn sites(modules: &[Module], call: &Call) -> impl Iterator<Item = Site> {
    let end_ns = call.end_ns.unwrap_or(u64::MAX);
    call.stack.iter().map(move |returns_to| {
        // What follows a call may belong to the next line.
        let address = returns_to.saturating_sub(1);
        let holds = |&at: &usize| (modules[at].start..modules[at].end).contains(&address);
        let mut holders = (0..modules.len()).filter(holds);
        let first = holders.next();
        (address, holders.rfind(|&at| modules[at].seen_ns <= end_ns).or(first))
    })
}

fn frames<'a>(
    module: Option<&'a Module>,
    address: u64,
    resolve: &mut Option<Resolve>,
) -> Vec<Frame<'a>> {
    let Some(module) = module else {
        return vec![Frame { source: SourceLine::default(), module: "", address }];
    };
    let address = address.wrapping_sub(module.bias);
    let mut lines = resolve.as_mut().map_or_else(Vec::new, |resolve| resolve(module, address));
    lines.resize(lines.len().max(1), SourceLine::default());
    lines.into_iter().map(|source| Frame { source, module: &module.path, address }).collect()
}
