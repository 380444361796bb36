//! One Parquet file, filled row by row.

use crate::value::Value;
use bytes::Bytes;
use hsatrace_output::file::{Draft, cannot_write};
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

const ROWS_PER_GROUP: usize = 1 << 16;
const TEXT_BYTES_PER_GROUP: usize = 16 << 20;
/// Texts are handed over in batches that stay in the processor's cache.
const TEXTS_PER_BATCH: usize = 1024;

/// The values of one row group.
#[derive(Default)]
struct Column {
    is_text: bool,
    is_optional: bool,
    numbers: Vec<i64>,
    /// Where each text lies, and how many rows in turn have it.
    texts: Vec<(Range<usize>, usize)>,
    /// 1 for each row that has a value, if the column is optional.
    levels: Vec<i16>,
}

pub struct Table {
    path: PathBuf,
    writer: SerializedFileWriter<Draft>,
    columns: Vec<Column>,
    /// The values of the last columns, which are the same in every row.
    constants: Vec<(Option<i64>, Option<ByteArray>)>,
    text: Vec<u8>,
    rows: usize,
}

impl Table {
    /// `columns` has names between spaces. A `$` after one makes it text, and a `?` optional.
    pub fn create(draft: Draft, columns: &str, constants: &[Value]) -> io::Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_write_batch_size(8 * TEXTS_PER_BATCH)
            .set_data_page_row_count_limit(ROWS_PER_GROUP);
        let (mut fields, mut all) = (String::new(), Vec::new());
        for column in columns.split_whitespace() {
            let name = column.trim_end_matches(['$', '?']);
            let (is_text, is_optional) = (column.contains('$'), column.contains('?'));
            let presence = if is_optional { "optional" } else { "required" };
            if is_text {
                fields += &format!("{presence} binary {name} (STRING);");
            } else {
                fields += &format!("{presence} int64 {name};");
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            if name == "arguments" {
                // They seldom repeat, so a dictionary would be built only to be given up.
                properties = properties.set_column_dictionary_enabled(name.into(), false);
            }
            if matches!(name, "start_ns" | "end_ns") {
                // With these, a query for some time skips most row groups.
                properties =
                    properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
            }
            all.push(Column { is_text, is_optional, ..Column::default() });
        }
        let constants = constants.iter().map(|value| match *value {
            Value::Null => (None, None),
            Value::Integer(number) => (Some(number), None),
            Value::Text(text) => (None, Some(text.into())),
        });
        let schema = parse_message_type(&format!("message row {{ {fields} }}"))?;
        let path = draft.path().to_owned();
        let writer = SerializedFileWriter::new(draft, schema.into(), properties.build().into())?;
        Ok(Self {
            path,
            writer,
            columns: all,
            constants: constants.collect(),
            text: Vec::new(),
            rows: 0,
        })
    }

    #[inline(always)]
    pub fn add(&mut self, values: &[Value]) -> io::Result<()> {
        debug_assert_eq!(values.len() + self.constants.len(), self.columns.len());
        for (column, value) in self.columns.iter_mut().zip(values) {
            match *value {
                Value::Null => {}
                Value::Integer(number) => column.numbers.push(number),
                Value::Text(text) => column.add_text(text, &mut self.text),
            }
            if column.is_optional {
                column.levels.push((!matches!(value, Value::Null)).into());
            }
        }
        self.rows += 1;
        if self.rows < ROWS_PER_GROUP && self.text.len() < TEXT_BYTES_PER_GROUP {
            return Ok(());
        }
        self.write_group().map_err(|error| self.failure(error))
    }

    fn write_group(&mut self) -> Result<()> {
        let varying = self.columns.len() - self.constants.len();
        for (column, (number, text)) in self.columns[varying..].iter_mut().zip(&self.constants) {
            column.numbers.extend(number.iter().flat_map(|&it| std::iter::repeat_n(it, self.rows)));
            if let Some(text) = text {
                column.texts.push((self.text.len()..self.text.len() + text.len(), self.rows));
                self.text.extend(text.data());
            }
            if column.is_optional {
                column.levels.resize(self.rows, (number.is_some() || text.is_some()).into());
            }
        }
        // A copy, since the buffer is used again. The dictionaries hold on to parts of it.
        let text = Bytes::copy_from_slice(&self.text);
        let mut group = self.writer.next_row_group()?;
        for column in &mut self.columns {
            let Some(mut writer) = group.next_column()? else { break };
            if column.is_text {
                column.write_texts(&text, writer.typed())?;
            } else {
                let levels = column.is_optional.then_some(&column.levels[..]);
                writer.typed::<Int64Type>().write_batch(&column.numbers, levels, None)?;
            }
            writer.close()?;
            column.numbers.clear();
            column.texts.clear();
            column.levels.clear();
        }
        self.text.clear();
        self.rows = 0;
        group.close().map(drop)
    }

    fn failure(&self, error: parquet::errors::ParquetError) -> io::Error {
        match error {
            // That of the file, which names it.
            parquet::errors::ParquetError::External(error) => io::Error::other(error),
            error => cannot_write(&self.path, error.into()),
        }
    }

    /// Completes the file, which is not yet under its name.
    pub fn finish(&mut self, description: &str) -> io::Result<()> {
        self.writer
            .append_key_value_metadata(KeyValue::new("hsatrace".into(), description.to_owned()));
        let rest = if self.rows > 0 { self.write_group() } else { Ok(()) };
        rest.and_then(|()| self.writer.finish()).map_err(|error| self.failure(error))?;
        self.writer.inner_mut().complete()
    }

    pub fn publish(&mut self) -> io::Result<Option<PathBuf>> {
        self.writer.inner_mut().publish()
    }
}

impl Column {
    #[inline]
    fn add_text(&mut self, text: &str, all: &mut Vec<u8>) {
        match self.texts.last_mut() {
            Some((at, rows)) if all[at.clone()] == *text.as_bytes() => *rows += 1,
            _ => {
                self.texts.push((all.len()..all.len() + text.len(), 1));
                all.extend_from_slice(text.as_bytes());
            }
        }
    }

    fn write_texts(&self, all: &Bytes, writer: &mut ColumnWriterImpl<ByteArrayType>) -> Result<()> {
        let runs =
            self.texts.iter().map(|(at, rows)| (ByteArray::from(all.slice(at.clone())), *rows));
        let mut texts = runs.flat_map(|(text, rows)| std::iter::repeat_n(text, rows));
        let rows = match self.is_optional {
            true => self.levels.len(),
            false => self.texts.iter().map(|(_, rows)| rows).sum(),
        };
        let mut batch = Vec::new();
        for start in (0..rows).step_by(TEXTS_PER_BATCH) {
            let part = start..rows.min(start + TEXTS_PER_BATCH);
            let levels = self.is_optional.then(|| &self.levels[part.clone()]);
            let count =
                levels.map_or(part.len(), |it| it.iter().filter(|&&level| level == 1).count());
            // One text for the whole group needs only one batch.
            if self.texts.len() != 1 || batch.len() != count {
                batch.clear();
                batch.extend(texts.by_ref().take(count));
            }
            writer.write_batch(&batch, levels, None)?;
        }
        Ok(())
    }
}
