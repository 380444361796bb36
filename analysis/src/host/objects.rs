//! Signals, queues and allocations that were made and not destroyed.

use super::roles::Object;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

/// With more alive at once, leaks are not looked for.
const MOST_OBJECTS: usize = 1 << 19;

/// Threads come in no order, so a handle has a balance and not a state.
#[derive(Default)]
struct Account {
    balance: i32,
    made_ns: u64,
    bytes: u64,
}

#[derive(Default)]
pub struct Objects {
    accounts: FxHashMap<(Object, u64), Account>,
    is_overrun: bool,
    pub last_shut_down_ns: Option<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct Leak {
    pub count: u64,
    pub bytes: u64,
}

impl Objects {
    pub fn create(&mut self, object: Object, handle: u64, made_ns: u64, bytes: u64) {
        self.book((object, handle), Account { balance: 1, made_ns, bytes });
    }

    pub fn destroy(&mut self, object: Object, handle: u64) {
        self.book((object, handle), Account { balance: -1, ..Account::default() });
    }

    fn book(&mut self, key: (Object, u64), entry: Account) {
        self.is_overrun |= self.accounts.len() == MOST_OBJECTS;
        match self.accounts.entry(key) {
            _ if self.is_overrun => {}
            Entry::Vacant(new) => _ = new.insert(entry),
            Entry::Occupied(mut known) => match known.get().balance.saturating_add(entry.balance) {
                0 => _ = known.remove(),
                balance if entry.made_ns > known.get().made_ns => {
                    known.insert(Account { balance, ..entry });
                }
                balance => known.get_mut().balance = balance,
            },
        }
    }

    /// Of those made before `until_ns`, the ones that the last `hsa_shut_down` found alive.
    pub fn leaks(&self, until_ns: u64) -> BTreeMap<Object, Leak> {
        let until_ns =
            self.last_shut_down_ns.filter(|_| !self.is_overrun).unwrap_or(0).min(until_ns);
        let mut leaks = BTreeMap::<_, Leak>::new();
        for ((object, _), account) in &self.accounts {
            if account.balance > 0 && account.made_ns < until_ns {
                let leak = leaks.entry(*object).or_default();
                leak.count += account.balance as u64;
                leak.bytes = leak.bytes.saturating_add(account.bytes);
            }
        }
        leaks
    }
}
