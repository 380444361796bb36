//! Writes the description of the traced functions from ROCm's headers.
//!
//! `header` indexes the declarations, `describe` and `types` apply a library's `Rules` to them,
//! and `emit` lays the result out as Rust. Only `hsa` knows about HSA, and only `hip` about HIP.

mod describe;
mod emit;
mod header;
mod hip;
mod hsa;
mod rules;
mod types;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clang::{Clang, Index};
use clap::Parser;

use crate::{header::Header, types::Types};

#[derive(Parser)]
#[command(about)]
struct Options {
    /// ROCm's include folder, the one that holds `hsa/` and `hip/`
    include: PathBuf,
    /// The folder to write
    output: PathBuf,
    /// Write nothing, and fail if the folder is out of date
    #[arg(long)]
    check: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let clang = Clang::new().map_err(|error| anyhow!("cannot load libclang: {error}"))?;
    let index = Index::new(&clang, false, false);
    let unit = header::parse(&index, &options.include, &hsa::RULES)?;
    let header = Header::new(&unit);
    let mut types = Types::new(&header, &hsa::RULES);
    let functions = describe::functions(&mut types)?;

    let hip_unit = header::parse(&index, &options.include, &hip::RULES)?;
    let hip_header = Header::new(&hip_unit);
    let mut hip_types = Types::new(&hip_header, &hip::RULES);
    let source = fs::read_to_string(options.include.join(hip::RULES.header))?;
    let calls = hip::calls(&mut hip_types, &source)?;

    for (name, text) in emit::files(&functions, &types).chain(emit::hip_files(calls, &hip_types)) {
        let path = options.output.join(name);
        if options.check {
            let current = fs::read_to_string(&path).is_ok_and(|found| found == text);
            ensure!(current, "{} is out of date: run `cargo xtask generate`", path.display());
        } else {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
