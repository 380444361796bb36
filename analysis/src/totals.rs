//! The tables that add up across processes.

use crate::distribution::{Distribution, share};
use crate::host::roles::Meaning;
use crate::model::*;
use hsatrace_output::calls::function_name;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// Durations, and what else a row adds up.
pub type Table<Key, Extra> = BTreeMap<Key, (Distribution, Extra)>;

pub trait Absorb {
    fn absorb(&mut self, other: Self);
}

impl Absorb for u64 {
    fn absorb(&mut self, other: Self) {
        *self = self.saturating_add(other);
    }
}

impl Absorb for Resources {
    fn absorb(&mut self, other: Self) {
        *self = Self {
            vgprs: self.vgprs.max(other.vgprs),
            accum_vgprs: self.accum_vgprs.max(other.accum_vgprs),
            sgprs: self.sgprs.max(other.sgprs),
            lds_bytes: self.lds_bytes.max(other.lds_bytes),
            scratch_bytes: self.scratch_bytes.max(other.scratch_bytes),
            occupancy: self.occupancy.into_iter().chain(other.occupancy).min_by_key(|it| it.waves),
        };
    }
}

impl<Key: Ord, Extra: Absorb> Absorb for Table<Key, Extra> {
    fn absorb(&mut self, other: Self) {
        for (key, (times, extra)) in other {
            match self.entry(key) {
                Entry::Vacant(new) => _ = new.insert((times, extra)),
                Entry::Occupied(mut known) => {
                    known.get_mut().0.merge(times);
                    known.get_mut().1.absorb(extra);
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Totals {
    pub kernels: Table<KernelKey, Resources>,
    /// With their bytes.
    pub copies: Table<CopyKey, u64>,
    /// By function, with how many failed.
    pub calls: Table<u16, u64>,
    /// With the time of their work.
    pub ranges: Table<Arc<str>, u64>,
}

impl Absorb for Totals {
    fn absorb(&mut self, other: Self) {
        self.kernels.absorb(other.kernels);
        self.copies.absorb(other.copies);
        self.calls.absorb(other.calls);
        self.ranges.absorb(other.ranges);
    }
}

/// In order of falling total time, each with its share of the table's.
fn ranked<Key, Extra>(
    table: Table<Key, Extra>,
) -> impl Iterator<Item = (Key, Statistics, f64, Extra)> {
    let all_ns = table.values().fold(0, |sum, row| row.0.total_ns().saturating_add(sum));
    let mut rows = Vec::from_iter(table);
    rows.sort_by_cached_key(|(_, (times, _))| Reverse(times.total_ns()));
    rows.into_iter().map(move |(key, (times, extra))| {
        (key, times.statistics(), share(times.total_ns(), all_ns), extra)
    })
}

impl Totals {
    pub fn fill(self, report: &mut Report) {
        report.kernels = ranked(self.kernels)
            .map(|(key, time, share, resources)| KernelRow { key, time, share, resources })
            .collect();
        report.copies = ranked(self.copies)
            .map(|(key, time, share, bytes)| {
                let bytes_per_second = 1e9 * bytes as f64 / time.total_ns.max(1) as f64;
                CopyRow { key, time, share, bytes, bytes_per_second }
            })
            .collect();
        report.calls = ranked(self.calls)
            .map(|(id, time, share, failed)| CallRow {
                name: function_name(id).into(),
                time,
                share,
                failed: Meaning::of(id).can_fail().then_some(failed),
            })
            .collect();
        report.ranges = ranked(self.ranges)
            .map(|(name, time, share, gpu_ns)| RangeRow { name, time, share, gpu_ns })
            .collect();
    }
}
