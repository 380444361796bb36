//! The variables that load our libraries, beside whatever the user loads already.

use super::cache;
use super::library::{Library, SIMULATOR, TRACER};
use anyhow::Result;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

const TOOLS: &str = "HSA_TOOLS_LIB";
const SANITIZER_OPTIONS: &str = "ASAN_OPTIONS";
const PRELOAD: &str = "LD_PRELOAD";

pub fn add_tracer(command: &mut Command) -> Result<&mut Command> {
    let tracer = TRACER.find()?;
    // Without a preload only early markers, the SDK's roctx and RCCL go untraced, and a note says so.
    if let Ok(path) = cache::preloadable(tracer.clone()) {
        preload(command, &TRACER, path);
    }
    let tools = with_tracer(&tracer, &env::var_os(TOOLS).unwrap_or_default());
    // Without the second, the runtime skips these tools whenever rocprofiler-sdk has one, as in PyTorch.
    Ok(command.env(TOOLS, tools).env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1"))
}

pub fn add_simulator(command: &mut Command) -> Result<&mut Command> {
    Ok(preload(command, &SIMULATOR, cache::preloadable(SIMULATOR.find()?)?))
}

/// It comes last, since a sanitizer's library must be first.
fn preload<'a>(command: &'a mut Command, library: &Library, path: PathBuf) -> &'a mut Command {
    let mut libraries = preloaded();
    libraries.retain(|path| !is_copy_of(library, path));
    libraries.push(path.into_os_string().into_vec());
    // A program that links AddressSanitizer would refuse any preload. Ours leave its allocator alone.
    let mut options = OsString::from("verify_asan_link_order=0:");
    options.push(env::var_os(SANITIZER_OPTIONS).unwrap_or_default());
    command.env(PRELOAD, OsString::from_vec(libraries.join(&b':'))).env(SANITIZER_OPTIONS, options)
}

/// Whether this process is under `hsatrace sim`.
pub fn is_simulated() -> bool {
    preloaded().iter().any(|path| is_copy_of(&SIMULATOR, path))
}

/// Those that the environment has the runtime load.
pub fn other_tools() -> Vec<String> {
    let others = tools_but_ours(&env::var_os(TOOLS).unwrap_or_default());
    others.iter().map(|path| String::from_utf8_lossy(path).into()).collect()
}

fn tools_but_ours(list: &OsStr) -> Vec<Vec<u8>> {
    split_tools(list.as_bytes()).into_iter().filter(|path| !is_copy_of(&TRACER, path)).collect()
}

fn preloaded() -> Vec<Vec<u8>> {
    let list = env::var_os(PRELOAD).unwrap_or_default();
    let paths = list.as_bytes().split(|byte| b" :".contains(byte));
    paths.filter(|path| !path.is_empty()).map(<[u8]>::to_vec).collect()
}

fn is_copy_of(library: &Library, path: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(path)).ends_with(library.file_name)
}

/// The tracer comes first, so that other tools wrap it as those do that the runtime finds itself.
/// A second copy of it would record everything twice.
fn with_tracer(tracer: &Path, inherited: &OsStr) -> OsString {
    let others = tools_but_ours(inherited);
    let others = others.iter().map(Vec::as_slice);
    let escape = |path: &[u8]| -> Vec<u8> {
        let escaped = |&byte| b" \"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        path.iter().flat_map(escaped).collect()
    };
    let tools: Vec<_> =
        [tracer.as_os_str().as_bytes()].into_iter().chain(others).map(escape).collect();
    OsString::from_vec(tools.join(&b' '))
}

/// As the runtime reads the list: spaces separate, and double quotes or a backslash protect them.
fn split_tools(list: &[u8]) -> Vec<Vec<u8>> {
    let (mut tools, mut tool, mut quoted) = (Vec::new(), Vec::new(), false);
    let mut bytes = list.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'\\', _) => tool.extend(bytes.next()),
            (b'"', false) => quoted = true,
            (b'"', true) | (b' ', false) => {
                quoted = false;
                tools.push(std::mem::take(&mut tool));
            }
            _ => tool.push(byte),
        }
    }
    tools.into_iter().chain([tool]).filter(|tool| !tool.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_tools_are_kept_and_a_second_tracer_is_not() {
        for (inherited, others) in [
            ("", ""),
            ("libtrace.so", ""),
            (" a.so  /old/libtrace.so b.so\\", " a.so b.so"),
            (
                r#""/my tools/a.so" /c\ d/libtrace.so "/e/libtrace.so.1""#,
                r" /my\ tools/a.so /e/libtrace.so.1",
            ),
        ] {
            let tools = with_tracer(r#"/a "b"\c/libtrace.so"#.as_ref(), inherited.as_ref());
            assert_eq!(tools.to_str().unwrap(), format!(r#"/a\ \"b\"\\c/libtrace.so{others}"#));
        }
    }
}
