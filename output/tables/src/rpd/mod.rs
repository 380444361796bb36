//! `_results.rpd`: the database of rocmProfileData.
//!
//! RPD keeps the sizes of a kernel or copy with its call, one for each. Further work of a call,
//! and work without a recorded call, gets a call of its own that has no length.

mod calls;
mod work;

use crate::sqlite::{Database, ID_STRIDE, Rows, StringIds};
use crate::value::values;
use hsatrace_capture::event::{Counts, Span};
use hsatrace_output::{Exporter, Lineup, Prefix, Sink, Source, Target, summary};
use rustc_hash::FxHashMap;
use std::io;
use std::path::PathBuf;

/// The name and the domain of the calls that we add.
const STAND_IN: [&str; 2] = ["submit", "hsatrace"];
/// A call's id is its correlation id, which lets its work name it. Above lie the ids for the calls
/// that have none to themselves, a range for each of the two sinks, and then the next process's.
const ID_RANGE: i64 = 1 << 40;
/// The row of `rocpd_ustring` that holds no text.
const NO_TEXT: i64 = 0;

pub struct Rpd(Database);

impl Rpd {
    pub fn create(prefix: &Prefix, lineup: &Lineup) -> io::Result<Self> {
        let schema = include_str!("schema.sql");
        let rpd = Self(Database::create(prefix, "_results.rpd", schema, "rocpd_string".into())?);
        lineup.alignment().iter().try_for_each(|text| rpd.note("alignment", text))?;
        Ok(rpd)
    }

    fn note(&self, tag: &str, value: &str) -> io::Result<()> {
        self.0.insert("rocpd_metadata", "tag, value", &values![tag, value])
    }
}

impl Target for Rpd {
    fn exporters<'a>(&'a self, source: &'a Source) -> io::Result<Vec<Box<dyn Exporter + 'a>>> {
        let work = work::WorkRows::new(&self.0, source, Apis::new(&self.0, source, 1));
        let calls = calls::CallRows::new(&self.0, source, Apis::new(&self.0, source, 2));
        Ok(vec![Box::new(Both { rpd: self, source, work, calls })])
    }

    fn publish(&self) -> io::Result<Vec<PathBuf>> {
        self.0.publish()
    }
}

/// One sink's rows of `rocpd_api`.
struct Apis<'a> {
    source: &'a Source<'a>,
    rows: Rows<'a>,
    words: StringIds<'a, &'static str>,
    first_id: i64,
    last_spare_id: i64,
    /// The correlation ids that were claimed, as bits.
    claimed: FxHashMap<u64, u64>,
}

impl<'a> Apis<'a> {
    fn new(database: &'a Database, source: &'a Source, spare_range: i64) -> Self {
        let index = i64::from(source.seat.index);
        let pid = [("pid", ID_STRIDE * index + i64::from(source.catalog.process.pid))];
        let columns = "id, tid, start, end, apiName_id, category_id, domain_id, args_id";
        let first_id = 3 * ID_RANGE * index;
        Self {
            source,
            rows: Rows::new(database, "rocpd_api", columns, &pid),
            words: StringIds::new(database),
            first_id,
            last_spare_id: first_id + spare_range * ID_RANGE,
            claimed: FxHashMap::default(),
        }
    }

    /// The id of the call with this correlation id, the first time that it is asked for.
    #[inline]
    fn claim(&mut self, correlation: u64) -> Option<i64> {
        let id = i64::try_from(correlation).ok().filter(|id| (1..ID_RANGE).contains(id))?;
        let (bits, bit) =
            (self.claimed.entry(correlation / 64).or_default(), 1 << (correlation % 64));
        let is_new = *bits & bit == 0;
        *bits |= bit;
        is_new.then_some(self.first_id + id)
    }

    fn spare_id(&mut self) -> i64 {
        self.last_spare_id += 1;
        self.last_spare_id
    }

    /// `strings` are the ids of its name, category, domain and arguments.
    #[inline]
    fn add(&mut self, id: i64, thread: u32, span: Span, strings: [i64; 4]) -> io::Result<()> {
        let seat = self.source.seat;
        let tid = ID_STRIDE * i64::from(seat.index) + i64::from(thread);
        let [start, end] = [span.start_ns, span.end_ns].map(|ns| ns.wrapping_add(seat.shift_ns));
        let [name, category, domain, arguments] = strings;
        self.rows.add(&values![id, tid, start, end, name, category, domain, arguments])
    }

    fn stand_in_strings(&mut self) -> io::Result<[i64; 4]> {
        let [name, domain] = STAND_IN;
        Ok([self.words.word(name)?, self.words.word("")?, self.words.word(domain)?, NO_TEXT])
    }
}

struct Both<'a> {
    rpd: &'a Rpd,
    source: &'a Source<'a>,
    work: work::WorkRows<'a>,
    calls: calls::CallRows<'a>,
}

impl Both<'_> {
    /// A selection or a damaged block can take a call and leave its work.
    fn replace_missing_calls(&mut self) -> io::Result<()> {
        let (named, present) = (&self.work.apis.claimed, &self.calls.apis.claimed);
        if named.iter().all(|(word, bits)| bits & !present.get(word).unwrap_or(&0) == 0) {
            return Ok(());
        }
        let [name, category, domain, arguments] = self.work.apis.stand_in_strings()?;
        let index = i64::from(self.source.seat.index);
        let pid = ID_STRIDE * index + i64::from(self.source.catalog.process.pid);
        let first = self.work.apis.first_id;
        self.rpd.0.run(&format!(
            "INSERT INTO rocpd_api
             SELECT api_id, {pid}, {pid}, o.start, o.start, {name}, {category}, {domain}, {arguments}
             FROM rocpd_api_ops AS link JOIN rocpd_op AS o ON o.id = op_id
             WHERE link.id BETWEEN {first} AND {first} + {ID_RANGE}
                AND api_id NOT IN (SELECT id FROM rocpd_api)"
        ))
    }
}

impl Exporter for Both<'_> {
    fn sinks(&mut self) -> (&mut dyn Sink, &mut dyn Sink) {
        (&mut self.work, &mut self.calls)
    }

    fn finish(&mut self, counts: &Counts) -> io::Result<Vec<PathBuf>> {
        self.work.flush()?;
        self.calls.flush()?;
        self.replace_missing_calls()?;
        let mut description = summary::description(self.source.capture, counts);
        description["node"] = self.source.seat.index.into();
        description["shift_ns"] = self.source.seat.shift_ns.into();
        self.rpd.note("hsatrace_process", &description.to_string())?;
        Ok(Vec::new())
    }
}
