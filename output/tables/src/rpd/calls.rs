//! Calls, with their stacks, and markers.

use super::{Apis, NO_TEXT};
use crate::ended::{Ended, ended};
use crate::sqlite::{Database, Rows, StringIds};
use crate::value::values;
use hsatrace_capture::event::{Call, Event, Marker, Span};
use hsatrace_hsa::api::Library;
use hsatrace_output::calls::CallText;
use hsatrace_output::{Sink, Source};
use std::io;

pub struct CallRows<'a> {
    database: &'a Database,
    source: &'a Source<'a>,
    pub apis: Apis<'a>,
    texts: Rows<'a>,
    last_text: i64,
    frames: Rows<'a>,
    text: CallText,
    functions: StringIds<'a, u16>,
}

impl<'a> CallRows<'a> {
    pub fn new(database: &'a Database, source: &'a Source, apis: Apis<'a>) -> Self {
        Self {
            database,
            source,
            last_text: apis.first_id,
            apis,
            texts: Rows::new(database, "rocpd_ustring", "id, string", &[]),
            frames: Rows::new(database, "rocpd_stackframe", "api_ptr_id, depth, name_id", &[]),
            text: CallText::new(source.catalog),
            functions: StringIds::new(database),
        }
    }

    fn call(&mut self, call: &Call, span: Span) -> io::Result<()> {
        let text = self.text.describe(call);
        let name = self.functions.get(call.function, || &text.function)?;
        let domain = self.apis.words.word(match text.library {
            Library::Hsa => "hsa",
            Library::Hip => "hip",
            Library::Rccl => "rccl",
        })?;
        let arguments = add_text(&mut self.texts, &mut self.last_text, text.arguments)?;
        let strings = [name, self.apis.words.word("")?, domain, arguments];
        let id = self.apis.claim(call.correlation).unwrap_or_else(|| self.apis.spare_id());
        self.apis.add(id, call.thread, span, strings)?;
        for (depth, frame) in self.source.stacks.of(call).enumerate() {
            self.frames.add(&values![id, depth, self.database.string(&frame.to_string())?])?;
        }
        Ok(())
    }

    fn marker(&mut self, marker: &Marker, span: Span) -> io::Result<()> {
        let text = add_text(&mut self.texts, &mut self.last_text, marker.text)?;
        let words = &mut self.apis.words;
        let strings = [words.word("UserMarker")?, words.word("")?, words.word("roctx")?, text];
        let id = self.apis.claim(marker.correlation).unwrap_or_else(|| self.apis.spare_id());
        self.apis.add(id, marker.thread, span, strings)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        [&mut self.apis.rows, &mut self.texts, &mut self.frames]
            .into_iter()
            .try_for_each(Rows::flush)
    }
}

fn add_text(texts: &mut Rows, last_id: &mut i64, text: &str) -> io::Result<i64> {
    if text.is_empty() {
        return Ok(NO_TEXT);
    }
    *last_id += 1;
    texts.add(&values![*last_id, text]).map(|()| *last_id)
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
