//! `hsatrace inspect`.

use crate::analysing;
use crate::waves::{self, View};
use anyhow::{Context, Result, ensure};
use clap::Args;
use hsatrace_waves::Snapshot;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Inspect {
    /// The .core file that a fault or `hsatrace snapshot` left
    #[arg(value_name = "SNAPSHOT")]
    path: PathBuf,
    /// List every workgroup and wave
    #[arg(long, conflicts_with = "wave")]
    waves: bool,
    /// Show this wave, with its special registers
    #[arg(long, value_name = "N")]
    wave: Option<u32>,
    /// Show its scalar and vector registers
    #[arg(long, requires = "wave")]
    regs: bool,
    /// Show only this lane of the vector registers, or this lane's private memory
    #[arg(long, value_name = "L", requires = "wave")]
    lane: Option<usize>,
    /// Show its workgroup's LDS, or a part of it
    #[arg(long, value_name = "ADDR:LEN", requires = "wave", value_parser = part)]
    lds: Option<Option<Range<usize>>>,
    /// Show the lane's private memory, or a part of it
    #[arg(long, value_name = "ADDR:LEN", requires = "lane", value_parser = part)]
    private: Option<Option<Range<usize>>>,
}

fn part(text: &str) -> Result<Range<usize>, &'static str> {
    let number = |text| hsatrace_waves::number(text).map(|number| number as usize);
    let range = text.split_once(':').and_then(|(start, length)| {
        Some(number(start)?..number(start)?.checked_add(number(length)?)?)
    });
    range.ok_or("expected ADDR:LEN, such as 0x40:16")
}

impl Inspect {
    pub fn run(self) -> Result<ExitCode> {
        let cannot_read = || format!("cannot read {}", self.path.display());
        let file = waves::map(&self.path).with_context(cannot_read)?;
        let snapshot = Snapshot::parse(&file).with_context(cannot_read)?;
        let mut view = View::new(&snapshot);
        let lines = match self.wave {
            Some(id) => self.wave(&mut view, id)?,
            None if self.waves => view.listing(),
            None => view.overview(),
        };
        analysing::print(|out| out.write_all(waves::text(&lines).as_bytes()))?;
        Ok(ExitCode::SUCCESS)
    }

    fn wave(&self, view: &mut View, id: u32) -> Result<Vec<String>> {
        let position = view.position(id)?;
        let (mut lines, wave) = (view.wave(position), &view.decoded.waves[position]);
        let lanes = wave.saved.shape.lanes;
        ensure!(
            self.lane.is_none_or(|lane| lane < lanes),
            "wave {id} has lanes 0 to {}",
            lanes - 1
        );
        if self.regs || (self.lane.is_some() && self.private.is_none()) {
            lines.extend(waves::registers(wave, self.lane));
        }
        if let Some(part) = &self.lds {
            lines.extend(waves::dump("LDS", wave.saved.lds, part.clone())?);
        }
        if let (Some(part), Some(lane)) = (&self.private, self.lane) {
            ensure!(wave.scratch().is_some(), "wave {id} has no private memory");
            let bytes = wave.private_memory(lane);
            let bytes =
                bytes.with_context(|| format!("the snapshot lacks wave {id}'s private memory"))?;
            lines.extend(waves::dump(
                &format!("Lane {lane}'s private memory"),
                &bytes,
                part.clone(),
            )?);
        }
        Ok(lines)
    }
}
