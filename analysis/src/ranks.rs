//! Who is late for collectives.
//!
//! A collective ends on all its GPUs together, so the one on which it was shortest came last, and
//! the others waited for the difference. That needs no common clock between hosts.

use crate::model::Rank;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Participant {
    /// A place in the report's `gpus`.
    pub gpu: usize,
    pub count: u64,
    /// The first ones, in order of their start.
    pub collectives: Vec<Collective>,
}

pub struct Collective {
    pub kernel: Arc<str>,
    pub duration_ns: u64,
    /// Its range, or else the compute kernel before it.
    pub place: Option<Arc<str>>,
}

/// The nth collective of each is taken to be the same one. `None` if their sequences differ.
pub fn compare(all: &[Participant]) -> Option<Vec<Rank>> {
    let [first, others @ ..] = all else { return Some(Vec::new()) };
    let is_alike = |other: &Participant| {
        let mut pairs = other.collectives.iter().zip(&first.collectives);
        other.count == first.count && pairs.all(|(a, b)| a.kernel == b.kernel)
    };
    if others.is_empty() || !others.iter().all(is_alike) {
        return others.is_empty().then(Vec::new);
    }
    let collectives = first.collectives.len() as u64;
    let mut ranks =
        Vec::from_iter(all.iter().map(|it| Rank { gpu: it.gpu, collectives, ..Rank::default() }));
    let mut places = vec![BTreeMap::<_, u64>::new(); all.len()];
    for nth in 0..first.collectives.len() {
        let durations = || all.iter().map(|it| it.collectives[nth].duration_ns);
        let (last, shortest_ns) = durations().enumerate().min_by_key(|&(_, ns)| ns)?;
        let mut caused_ns = 0_u64;
        for (rank, ns) in ranks.iter_mut().zip(durations()) {
            rank.waited_ns = rank.waited_ns.saturating_add(ns - shortest_ns);
            caused_ns = caused_ns.saturating_add(ns - shortest_ns);
        }
        caused_ns /= others.len() as u64;
        ranks[last].late += u64::from(caused_ns > 0);
        ranks[last].caused_ns = ranks[last].caused_ns.saturating_add(caused_ns);
        let in_place = places[last].entry(&all[last].collectives[nth].place).or_default();
        *in_place = in_place.saturating_add(caused_ns);
    }
    for (rank, places) in ranks.iter_mut().zip(places) {
        let worst = places.into_iter().max_by_key(|&(_, ns)| ns).filter(|&(_, ns)| ns > 0);
        rank.late_in = worst.and_then(|(place, _)| place.clone());
    }
    Some(ranks)
}
