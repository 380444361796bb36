//! Finds the libraries that are loaded into the program.

use super::cache;
use anyhow::{Context, Result, bail};
use std::env;
use std::path::PathBuf;

/// Names libtrace.so, or the folder that holds it.
const LIBRARY_VARIABLE: &str = "HSATRACE_LIBRARY";

pub struct Library {
    pub file_name: &'static str,
    embedded: Option<Embedded>,
}

#[allow(dead_code, reason = "only some builds carry the libraries")]
struct Embedded {
    hash: u64,
    bytes: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

pub static TRACER: Library = Library { file_name: "libtrace.so", embedded: EMBEDDED_TRACER };
pub static SIMULATOR: Library =
    Library { file_name: "libhsatrace_sim.so", embedded: EMBEDDED_SIMULATOR };

impl Library {
    /// An absolute path. A copy that this executable carries comes before any that lies nearby,
    /// since it is sure to match.
    pub fn find(&self) -> Result<PathBuf> {
        if let Some(chosen) = env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()) {
            let chosen = std::path::absolute(chosen)?;
            let is_tracer = self.file_name == TRACER.file_name;
            let path = match chosen.is_dir() {
                true => chosen.join(self.file_name),
                false if is_tracer => chosen,
                false => chosen.with_file_name(self.file_name),
            };
            if path.is_file() {
                return Ok(path);
            } else if is_tracer {
                bail!("{LIBRARY_VARIABLE}: {} does not exist", path.display());
            }
        }
        if let Some(copy) = &self.embedded {
            return cache::unpack(self.file_name, copy.hash, copy.bytes);
        }
        let executable = env::current_exe().context("cannot find this executable")?;
        let beside = executable.with_file_name(self.file_name);
        let in_lib =
            executable.ancestors().nth(2).map(|root| root.join("lib").join(self.file_name));
        [beside].into_iter().chain(in_lib).find(|path| path.is_file()).with_context(|| {
            format!(
                "{} is neither beside {} nor in ../lib; build the whole workspace, or set \
                 {LIBRARY_VARIABLE} to its folder",
                self.file_name,
                executable.display()
            )
        })
    }
}
