//! The pieces of a process's memory that a snapshot holds.

use bytemuck::Pod;
use std::borrow::Cow;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Memory<'a>(BTreeMap<u64, Cow<'a, [u8]>>);

impl<'a> Memory<'a> {
    /// Pieces may overlap, but none is kept that lies within another.
    pub fn insert(&mut self, address: u64, bytes: impl Into<Cow<'a, [u8]>>) {
        let bytes = bytes.into();
        let Some(end) = address.checked_add(bytes.len() as u64) else { return };
        if self.get(address, bytes.len()).is_none() {
            let is_within = |start: &u64, piece: &mut Cow<[u8]>| start + piece.len() as u64 <= end;
            self.0.extract_if(address..end, is_within).for_each(drop);
            self.0.insert(address, bytes);
        }
    }

    /// From `address` to the end of its piece.
    pub fn from(&self, address: u64) -> Option<&[u8]> {
        let (start, piece) = self.0.range(..=address).next_back()?;
        piece.get((address - start) as usize..)
    }

    pub fn get(&self, address: u64, length: usize) -> Option<&[u8]> {
        self.from(address)?.get(..length)
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        self.get(address, size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// In order of address.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = (u64, &[u8])> {
        self.0.iter().map(|(address, piece)| (*address, &**piece))
    }
}

/// Takes a `T` off the front.
pub(crate) fn pop<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}
