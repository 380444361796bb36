//! Ids that last. A wave moves about in the save area, so it carries its id in two registers that
//! are set aside for debuggers.

use crate::edit::Edit;
use crate::{Place, Wave};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

pub struct Ids {
    /// The other half of each tag, since other processes leave theirs behind.
    token: u32,
    next: u32,
    known: HashMap<u32, Identity>,
}

/// Not every GPU clears those registers for a new wave, which may so inherit a tag. This tells most
/// heirs from the wave itself.
struct Identity {
    queue: u32,
    register_bytes: usize,
    place: Option<Place>,
    /// Its packet came before this one, if the queue still shows it.
    packet_limit: u64,
}

impl Identity {
    fn of(wave: &Wave) -> Self {
        let pending = wave.queue.pending(wave.memory);
        Self {
            queue: wave.queue.id,
            register_bytes: wave.saved.registers.len(),
            place: wave.place(),
            packet_limit: if pending.is_empty() { u64::MAX } else { pending.end },
        }
    }

    fn fits(&self, wave: &Wave) -> bool {
        let Self { queue, register_bytes, place, .. } = Self::of(wave);
        (queue, register_bytes, place) == (self.queue, self.register_bytes, self.place)
            && wave.queue.pending(wave.memory).start < self.packet_limit
    }
}

impl Default for Ids {
    fn default() -> Self {
        Self { token: RandomState::new().hash_one(()) as u32 | 1, next: 0, known: HashMap::new() }
    }
}

impl Ids {
    /// Whether a wave had this id when it was last seen.
    pub fn has_given(&self, id: u32) -> bool {
        self.known.contains_key(&id)
    }

    /// `waves` are all those of some queues. Each gets its id, and if we can control it, an edit that
    /// must be written for a new id to last.
    pub fn assign<'a>(&mut self, waves: &[Wave<'a>]) -> Vec<(u32, Option<Edit<'a>>)> {
        let claim = |edit: &Edit| {
            let id = edit.tag().filter(|tag| tag >> 32 == u64::from(self.token))? as u32;
            self.known.get(&id)?.fits(&edit.wave()).then_some(id)
        };
        let edits = waves.iter().map(Edit::of);
        let claims = Vec::from_iter(edits.map(|edit| (edit.as_ref().and_then(claim), edit)));
        let mut claimants = HashMap::new();
        for id in claims.iter().filter_map(|(id, _)| *id) {
            *claimants.entry(id).or_insert(0) += 1;
        }
        let mut queues = Vec::from_iter(waves.iter().map(|wave| wave.queue.id));
        queues.dedup();
        self.known.retain(|id, it| !queues.contains(&it.queue) || claimants.get(id) == Some(&1));

        let settle = |(claim, mut edit): (Option<u32>, Option<Edit<'a>>)| {
            if let Some(id) = claim.filter(|id| claimants[id] == 1) {
                return (id, edit);
            }
            let id = self.next;
            self.next = id.wrapping_add(1);
            if let Some(edit) = &mut edit {
                edit.adopt(u64::from(self.token) << 32 | u64::from(id));
                self.known.insert(id, Identity::of(&edit.wave()));
            }
            (id, edit)
        };
        claims.into_iter().map(settle).collect()
    }
}
