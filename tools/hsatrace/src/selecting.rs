//! The flags with which `export` and `view` take only a part of a run.

use anyhow::{Result, ensure};
use hsatrace_config::{KernelPattern, Ranks, parse_time};
use hsatrace_output::Selection;
use std::time::Duration;

/// Named, or clap would take each pattern for a value of its own.
type Patterns = Vec<KernelPattern>;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionFlags {
    /// Only what lasts until this time or later, counted from the start of the run, as in 90s
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Only what has begun by this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
    /// Only what began within a roctx range that matches one of these globs
    #[arg(long, value_name = "RANGES", value_parser = KernelPattern::list)]
    range: Vec<Patterns>,
    /// Only these ranks, as in 0-3,8
    #[arg(long, visible_alias = "rank", value_name = "RANKS")]
    pub ranks: Option<Ranks>,
    /// Only the work of these GPUs, numbered as in HIP
    #[arg(long, visible_alias = "gpu", value_name = "GPUS")]
    gpus: Option<Ranks>,
    /// Only kernels, copies, calls and markers whose name matches one of these globs
    #[arg(long = "match", value_name = "NAMES", value_parser = KernelPattern::list)]
    names: Vec<Patterns>,
    /// Only what took at least this long, as in 50us
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    min_duration: Option<Duration>,
}

impl SelectionFlags {
    pub fn selection(&self) -> Result<Selection> {
        let &Self { from, to, .. } = self;
        ensure!(from.zip(to).is_none_or(|(from, to)| from <= to), "--from is later than --to");
        Ok(Selection {
            from,
            to,
            ranges: self.range.concat(),
            gpus: self.gpus.clone(),
            names: self.names.concat(),
            least_duration: self.min_duration.unwrap_or_default(),
        })
    }
}
