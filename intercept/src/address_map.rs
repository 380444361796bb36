//! A map from addresses to words that hooks read without a lock.

use parking_lot::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

const FIRST_BITS: u32 = 6;

#[derive(Default)]
struct Entry {
    /// 0 while the place is free. It never changes afterwards, since addresses come back.
    key: AtomicU64,
    /// 0 if the key was removed.
    value: AtomicU64,
}

struct Table {
    bits: u32,
    entries: Box<[Entry]>,
}

impl Table {
    /// A reader may still be in an outgrown table, so none is freed. Together they are smaller than the newest.
    fn leak(bits: u32) -> &'static Self {
        let entries = (0..1usize << bits).map(|_| Entry::default()).collect();
        Box::leak(Box::new(Self { bits, entries }))
    }

    /// The entry with `key`, or the free one where it belongs, and whether it has the key.
    #[inline(always)]
    fn place(&self, key: u64) -> Option<(&Entry, bool)> {
        let mut index = (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - self.bits)) as usize;
        loop {
            let entry = self.entries.get(index)?;
            match entry.key.load(Acquire) {
                0 => return Some((entry, false)),
                found if found == key => return Some((entry, true)),
                _ => index = (index + 1) & (self.entries.len() - 1),
            }
        }
    }

    /// Returns whether the key is new.
    fn set(&self, key: u64, value: u64) -> bool {
        let Some((entry, is_known)) = self.place(key) else { return false };
        entry.value.store(value, Release);
        entry.key.store(key, Release);
        !is_known
    }
}

pub struct AddressMap {
    table: AtomicPtr<Table>,
    keys: Mutex<usize>,
}

impl Default for AddressMap {
    fn default() -> Self {
        let table = AtomicPtr::new(std::ptr::from_ref(Table::leak(FIRST_BITS)).cast_mut());
        Self { table, keys: Mutex::new(0) }
    }
}

impl AddressMap {
    #[inline(always)]
    fn table(&self) -> &Table {
        // SAFETY: it always points to a leaked table.
        unsafe { &*self.table.load(Acquire) }
    }

    /// 0 if there is no such key.
    #[inline(always)]
    pub fn get(&self, key: u64) -> u64 {
        match self.table().place(key) {
            Some((entry, true)) => entry.value.load(Acquire),
            _ => 0,
        }
    }

    /// A `value` of 0 removes the key. Address 0 cannot be stored.
    pub fn set(&self, key: u64, value: u64) {
        let mut keys = self.keys.lock();
        let table = self.table();
        *keys += usize::from(key != 0 && table.set(key, value));
        // Most lookups of doorbells miss, and a miss is quick only in a sparse table.
        if 4 * *keys > table.entries.len() {
            let larger = Table::leak(table.bits + 1);
            let pairs = table.entries.iter().map(|e| (e.key.load(Relaxed), e.value.load(Relaxed)));
            *keys = 0;
            for (key, value) in pairs.filter(|&(key, _)| key != 0) {
                *keys += usize::from(larger.set(key, value));
            }
            self.table.store(std::ptr::from_ref(larger).cast_mut(), Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_survive_growth_and_addresses_can_return() {
        let map = AddressMap::default();
        (1..5000).for_each(|n| map.set(n << 12, n));
        (1..5000).step_by(2).for_each(|n| map.set(n << 12, 0));
        map.set(1 << 12, 77);
        map.set(0, 9);
        assert!((2..5000).all(|n| map.get(n << 12) == if n % 2 == 0 { n } else { 0 }));
        assert_eq!([map.get(1 << 12), map.get(0), map.get(8)], [77, 0, 0]);
    }
}
