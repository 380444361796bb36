//! A column of texts, as a dictionary and an index for each row.
//!
//! The library's own writer takes a counted reference for each row and hashes its text, even for a
//! column that has one value, and that was most of an export's time.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::ops::Range;

/// Each has an index of 16 bits.
pub const MOST_TEXTS: usize = 1 << 16;

#[derive(Default)]
pub struct Texts {
    /// Each text after its length, as the dictionary page has them.
    dictionary: Vec<u8>,
    places: Vec<Range<usize>>,
    by_hash: FxHashMap<u64, u16>,
    indices: Vec<u16>,
}

impl Texts {
    /// Returns by how many bytes the dictionary grew.
    #[inline]
    pub fn add(&mut self, text: &str) -> usize {
        match self.indices.last() {
            Some(&latest) if self.is_at(latest, text) => self.indices.push(latest),
            _ => return self.look_up(text),
        }
        0
    }

    pub fn repeat(&mut self, text: &str, rows: usize) {
        self.add(text);
        self.indices.resize(rows, 0);
    }

    #[inline]
    fn is_at(&self, index: u16, text: &str) -> bool {
        self.dictionary[self.places[usize::from(index)].clone()] == *text.as_bytes()
    }

    fn look_up(&mut self, text: &str) -> usize {
        let next = self.places.len() as u16;
        let known = *self.by_hash.entry(FxBuildHasher.hash_one(text)).or_insert(next);
        if known != next && self.is_at(known, text) {
            self.indices.push(known);
            return 0;
        }
        self.dictionary.extend((text.len() as u32).to_le_bytes());
        self.places.push(self.dictionary.len()..self.dictionary.len() + text.len());
        self.dictionary.extend_from_slice(text.as_bytes());
        self.indices.push(next);
        text.len()
    }

    /// Empties the column into a chunk. `levels` is empty, or has 1 for each row with a text.
    pub fn take(
        &mut self,
        column: ColumnDescPtr,
        levels: &[i16],
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let rows = levels.len().max(self.indices.len());
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let (num_values, encoding) = (self.places.len() as u32, Encoding::PLAIN);
        let buf = compress(&self.dictionary)?;
        let page = Page::DictionaryPage { buf, num_values, encoding, is_sorted: false };
        let dictionary = pages.write_page(CompressedPage::new(page, self.dictionary.len()))?;
        let data = self.data(levels);
        let page = Page::DataPage {
            buf: compress(&data)?,
            num_values: rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let data = pages.write_page(CompressedPage::new(page, data.len()))?;
        let chunk = Bytes::from(chunk.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(rows as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(
                (dictionary.uncompressed_size + data.uncompressed_size) as i64,
            )
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(data.offset as i64)
            .build()?;
        self.dictionary.clear();
        self.places.clear();
        self.by_hash.clear();
        self.indices.clear();
        let close = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((chunk, close))
    }

    /// The levels after their length, and the indices after their width in bits.
    fn data(&self, levels: &[i16]) -> Vec<u8> {
        let mut data = Vec::new();
        if !levels.is_empty() {
            let mut bits = Vec::new();
            put_varint(&mut bits, levels.len().div_ceil(8) << 1 | 1);
            let byte =
                |eight: &[i16]| eight.iter().rfold(0, |byte, &level| byte << 1 | level as u8);
            bits.extend(levels.chunks(8).map(byte));
            data.extend((bits.len() as u32).to_le_bytes());
            data.extend(bits);
        }
        let (count, groups) = (self.indices.len(), self.indices.len().div_ceil(8));
        let width = if self.places.len() <= 256 { 1 } else { 2 };
        data.push(8 * width as u8);
        if self.places.len() == 1 {
            // One run of index 0.
            put_varint(&mut data, count << 1);
            data.push(0);
        } else if count > 0 {
            put_varint(&mut data, groups << 1 | 1);
            let end = data.len() + 8 * groups * width;
            match width {
                1 => data.extend(self.indices.iter().map(|&index| index as u8)),
                _ => data.extend(self.indices.iter().flat_map(|index| index.to_le_bytes())),
            }
            data.resize(end, 0);
        }
        data
    }
}

fn put_varint(out: &mut Vec<u8>, value: usize) {
    out.extend(unsigned_varint::encode::usize(value, &mut Default::default()));
}

fn compress(page: &[u8]) -> Result<Bytes> {
    snap::raw::Encoder::new().compress_vec(page).map(Bytes::from).map_err(ParquetError::from)
}
