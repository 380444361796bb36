//! Exports a capture as SQLite or Parquet, whose libraries are too heavy for libtrace.so.

mod ended;
mod insertion;
mod parquet;
mod rocpd;
mod rpd;
mod sqlite;
mod value;

use hsatrace_config::Format;
use hsatrace_output::{Lineup, Prefix, Target};
use std::io;

/// An [`hsatrace_output::OpenTable`].
pub fn open(format: Format, prefix: &Prefix, lineup: &Lineup) -> io::Result<Box<dyn Target>> {
    Ok(match format {
        Format::Rocpd => Box::new(rocpd::Rocpd::create(prefix, lineup)?),
        Format::Rpd => Box::new(rpd::Rpd::create(prefix, lineup)?),
        Format::Parquet => Box::new(parquet::Parquet),
        _ => return Err(io::Error::other(format!("{format} is not a format of tables"))),
    })
}

/// A number that is the same whenever it is made from the same parts.
fn fingerprint(parts: impl std::fmt::Debug) -> u64 {
    use std::hash::BuildHasher;
    rustc_hash::FxBuildHasher.hash_one(format!("{parts:?}"))
}
