//! Calls and ranges, which are regions, and marks, which are samples.

use super::{Events, Process, Stamp};
use crate::ended::{Ended, ended};
use crate::sqlite::{Rows, StringIds};
use crate::value::values;
use hsatrace_capture::event::{Call, Event, Marker, MarkerKind, Span};
use hsatrace_hsa::api::{self, FunctionId, Scalar};
use hsatrace_output::calls::CallText;
use hsatrace_output::{Sink, spelling};
use rustc_hash::FxHashSet;
use serde_json::json;
use std::io;

pub struct CallRows<'a> {
    process: Process<'a>,
    pub events: Events<'a>,
    regions: Rows<'a>,
    arguments: Rows<'a>,
    samples: Rows<'a>,
    text: CallText,
    functions: StringIds<'a, u16>,
    /// The threads that have made a mark. Each has a track, with the thread's id.
    tracks: FxHashSet<i64>,
}

/// The capture knows only how a value is passed, not the name of its C type.
fn type_name(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Unsigned(_) => "unsigned",
        Scalar::Signed(_) => "int",
        Scalar::Bool => "bool",
        Scalar::Float => "float",
        Scalar::Address => "pointer",
        Scalar::Handle(_) => "handle",
        Scalar::Enum(_) => "enum",
        _ => "struct",
    }
}

impl<'a> CallRows<'a> {
    pub fn new(process: Process<'a>) -> Self {
        let database = &process.rocpd.database;
        let rows = |table, columns| Rows::new(database, &process.rocpd.table(table), columns, &[]);
        Self {
            process,
            events: Events::new(process),
            regions: process.rows("region", "event_id, tid, start, end, name_id"),
            arguments: rows("arg", "event_id, position, type, name, value"),
            samples: rows("sample", "event_id, track_id, timestamp"),
            text: CallText::new(process.source.catalog),
            functions: StringIds::new(database),
            tracks: FxHashSet::default(),
        }
    }

    fn call(&mut self, call: &Call, span: Span) -> io::Result<()> {
        let text = self.text.describe(call);
        let Stamp { event, thread, start, end } =
            self.events.add(text.domain, (call.thread, call.correlation), span, "{}")?;
        let name = self.functions.get(call.function, || &text.function)?;
        self.regions.add(&values![event, thread, start, end, name])?;
        let params = api::function(FunctionId(call.function)).map_or(&[][..], |it| it.params);
        for (position, (param, value)) in params.iter().zip(text.values()).enumerate() {
            let kind = type_name(param.scalar);
            self.arguments.add(&values![event, position, kind, param.name, value])?;
        }
        Ok(())
    }

    /// As in rocprofv3, the text is the event's `message`, and the name is that of the function.
    fn marker(&mut self, marker: &Marker, span: Span) -> io::Result<()> {
        let (by, message) = ((marker.thread, marker.correlation), json!({"message": marker.text}));
        let Stamp { event, thread, start, end } = self.events.add(
            spelling::marker_domain(marker.kind),
            by,
            span,
            &message.to_string(),
        )?;
        let name = self.events.words.word(match marker.kind {
            MarkerKind::Nested => "roctxThreadRangeA",
            MarkerKind::StartStop => "roctxProcessRangeA",
            _ => "roctxMarkA",
        })?;
        if marker.kind.is_range() {
            return self.regions.add(&values![event, thread, start, end, name]);
        }
        if self.tracks.insert(thread) {
            self.process.insert("track", "id, tid, name_id", &values![thread, thread, name])?;
        }
        self.samples.add(&values![event, thread, start])
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let Self { events, regions, arguments, samples, .. } = self;
        [&mut events.rows, regions, arguments, samples].into_iter().try_for_each(Rows::flush)
    }
}

impl Sink for CallRows<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        match ended(event) {
            Some((Ended::Call(call), span)) => self.call(call, span),
            Some((Ended::Marker(marker), span)) => self.marker(marker, span),
            None => Ok(()),
        }
    }
}
