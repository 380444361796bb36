//! Resolves the addresses of call stacks, from the program's own files.

use addr2line::Loader;
use anyhow::{Result, anyhow, ensure};
use hsatrace_capture::catalog::Module;
use hsatrace_output::{SourceLine, names};
use object::Object;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

/// Where distributions install the debug information that they strip.
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

#[derive(Default)]
pub struct Symbols {
    /// By path and modification time.
    loaders: HashMap<(String, u64), Option<Loader>>,
    pub problems: Vec<String>,
}

impl Symbols {
    pub fn resolve(&mut self, module: &Module, address: u64) -> Vec<SourceLine> {
        let loader = self.loaders.entry((module.path.clone(), module.modified_ns));
        let loader = loader.or_insert_with(|| {
            let problem = |cause| format!("call stacks lack names in {}: {cause}", module.path);
            load(module).map_err(|cause| self.problems.push(problem(cause))).ok()
        });
        loader.as_ref().map_or_else(Vec::new, |loader| lines(loader, address))
    }
}

fn load(module: &Module) -> Result<Loader> {
    let metadata = fs::metadata(&module.path)?;
    // A file that was built again would give names that look right and are not.
    let is_unchanged =
        metadata.modified()? == UNIX_EPOCH + Duration::from_nanos(module.modified_ns);
    ensure!(metadata.is_file() && is_unchanged, "the file has changed since the run");
    let path = Path::new(&module.path);
    Loader::new(debug_file(path).as_deref().unwrap_or(path)).map_err(|error| anyhow!("{error}"))
}

fn debug_file(path: &Path) -> Option<PathBuf> {
    let file = object::ReadCache::new(File::open(path).ok()?);
    let (first, rest) = object::File::parse(&file).ok()?.build_id().ok()??.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(Path::new(DEBUG_FILES).join(format!("{first:02x}/{rest}.debug")))
        .filter(|path| path.is_file())
}

/// The innermost function first.
pub fn lines(loader: &Loader, address: u64) -> Vec<SourceLine> {
    let mut lines = Vec::new();
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let function = frame.function.as_ref().and_then(|name| name.raw_name().ok());
            let location = frame.location.as_ref();
            lines.push(SourceLine {
                function: function.map_or_else(String::new, |name| names::demangle(&name)),
                file: location.and_then(|location| location.file).unwrap_or_default().into(),
                line: location.and_then(|location| location.line),
            });
        }
    }
    if lines.is_empty() {
        lines.push(SourceLine::default());
    }
    if let [.., outermost] = &mut lines[..]
        && outermost.function.is_empty()
        && let Some(symbol) = loader.find_symbol(address)
    {
        outermost.function = names::demangle(symbol);
    }
    lines
}
