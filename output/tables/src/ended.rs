//! Of calls and markers, only those that have ended become rows.

use hsatrace_capture::event::{Call, Event, Marker, Span};

pub enum Ended<'a> {
    Call(&'a Call<'a>),
    Marker(&'a Marker<'a>),
}

#[inline]
pub fn ended(event: Event<'_>) -> Option<(Ended<'_>, Span)> {
    let (ended, start_ns, end_ns) = match event {
        Event::Call(it) => (Ended::Call(it), it.start_ns, it.end_ns?),
        Event::Marker(it) => (Ended::Marker(it), it.start_ns, it.end_ns?),
        _ => return None,
    };
    Some((ended, Span { start_ns, end_ns }))
}
