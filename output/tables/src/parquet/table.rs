//! One Parquet file, filled row by row.

use super::texts::{MOST_TEXTS, Texts};
use crate::value::Value;
use hsatrace_output::file::{Draft, cannot_write};
use parquet::basic::{Compression, Encoding};
use parquet::data_type::Int64Type;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use std::io;
use std::path::PathBuf;

const ROWS_PER_GROUP: usize = MOST_TEXTS;
const TEXT_BYTES_PER_GROUP: usize = 16 << 20;

/// The values of one row group.
#[derive(Default)]
struct Column {
    is_text: bool,
    is_optional: bool,
    numbers: Vec<i64>,
    texts: Texts,
    /// 1 for each row that has a value, if the column is optional.
    levels: Vec<i16>,
}

pub struct Table {
    path: PathBuf,
    writer: SerializedFileWriter<Draft>,
    columns: Vec<Column>,
    /// The values of the last columns, which are the same in every row.
    constants: Vec<(Option<i64>, Option<String>)>,
    text_bytes: usize,
    rows: usize,
}

impl Table {
    /// `columns` has names between spaces. A `$` after one makes it text, and a `?` optional.
    pub fn create(draft: Draft, columns: &str, constants: &[Value]) -> io::Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_write_batch_size(8192)
            .set_offset_index_disabled(true)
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
            text_bytes: 0,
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
                Value::Text(text) => self.text_bytes += column.texts.add(text),
            }
            if column.is_optional {
                column.levels.push((!matches!(value, Value::Null)).into());
            }
        }
        self.rows += 1;
        if self.rows < ROWS_PER_GROUP && self.text_bytes < TEXT_BYTES_PER_GROUP {
            return Ok(());
        }
        self.write_group().map_err(|error| self.failure(error))
    }

    fn write_group(&mut self) -> Result<()> {
        let varying = self.columns.len() - self.constants.len();
        for (column, (number, text)) in self.columns[varying..].iter_mut().zip(&self.constants) {
            column.numbers.extend(number.iter().flat_map(|&it| std::iter::repeat_n(it, self.rows)));
            text.iter().for_each(|text| column.texts.repeat(text, self.rows));
            if column.is_optional {
                column.levels.resize(self.rows, (number.is_some() || text.is_some()).into());
            }
        }
        let descriptions = self.writer.schema_descr().columns().to_vec();
        let mut group = self.writer.next_row_group()?;
        for (column, description) in self.columns.iter_mut().zip(descriptions) {
            if column.is_text {
                let (chunk, close) = column.texts.take(description, &column.levels)?;
                group.append_column(&chunk, close)?;
            } else if let Some(mut writer) = group.next_column()? {
                let levels = column.is_optional.then_some(&column.levels[..]);
                writer.typed::<Int64Type>().write_batch(&column.numbers, levels, None)?;
                writer.close()?;
            }
            column.numbers.clear();
            column.levels.clear();
        }
        self.text_bytes = 0;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::values;
    use parquet::file::reader::SerializedFileReader;
    use parquet::record::RowAccessor;

    #[test]
    fn the_library_reads_back_texts_that_are_few_many_or_missing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data.parquet");
        let columns = "unique$ few$ sparse$? none$? constant$";
        let mut table =
            Table::create(Draft::new(path.clone(), 0), columns, &values!["host"]).unwrap();
        let row = |n: usize| {
            let sparse = n.is_multiple_of(3).then(|| (n % 700).to_string());
            [Some(n.to_string()), Some("x".repeat(n / 2 % 3)), sparse, None, Some("host".into())]
        };
        let rows = ROWS_PER_GROUP + 13;
        for row in (0..rows).map(row) {
            table.add(&row.each_ref().map(|text| text.as_ref().into())[..4]).unwrap();
        }
        table.finish("").and_then(|()| table.publish()).unwrap();

        let read = SerializedFileReader::try_from(path.as_path()).unwrap().into_iter().map(|row| {
            let row = row.unwrap();
            std::array::from_fn(|column| row.get_string(column).ok().cloned())
        });
        assert!(read.eq((0..rows).map(row)));
    }
}
