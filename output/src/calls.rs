//! The text of API calls, for every format.

use crate::recent::RecentCalls;
use crate::spelling;
use hsatrace_capture::catalog::Catalog;
use hsatrace_capture::event::{Call, Marker, MarkerKind};
use hsatrace_hsa::api::{self, FunctionId, HandleKind, HandleNames, Library};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::ops::Range;

/// A call in words.
pub struct Description<'a> {
    pub library: Library,
    pub domain: &'static str,
    pub function: Cow<'static, str>,
    pub result: &'a str,
    pub arguments: &'a str,
    /// Where each argument's value lies in `arguments`.
    values: &'a [Range<usize>],
}

impl Description<'_> {
    /// The arguments one by one, without their names.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|at| &self.arguments[at.clone()])
    }
}

/// A blocking call that never returned.
pub struct OpenCall {
    pub domain: &'static str,
    pub function: Cow<'static, str>,
    pub arguments: String,
    pub thread: u32,
    pub correlation: u64,
    pub start_ns: u64,
}

/// A range that was never closed.
pub struct OpenRange {
    pub kind: MarkerKind,
    pub text: String,
    pub thread: u32,
    pub correlation: u64,
    pub start_ns: u64,
}

impl From<&Marker<'_>> for OpenRange {
    fn from(&Marker { kind, text, thread, correlation, start_ns, .. }: &Marker) -> Self {
        Self { kind, text: text.into(), thread, correlation, start_ns }
    }
}

/// A format's text for a call, on either side of the numbers that always change.
pub struct Rendered<'a> {
    pub library: Library,
    pub head: &'a [u8],
    pub tail: &'a [u8],
}

/// A [`Description`] whose texts and values lie in those of a [`CallText`].
struct Described {
    library: Library,
    domain: &'static str,
    function: Cow<'static, str>,
    result: Range<usize>,
    arguments: Range<usize>,
    values: Range<usize>,
}

/// Programs make the same calls at every step, so this keeps the text of recent ones.
pub struct CallText {
    describer: Describer,
    heads: FxHashMap<u16, (Library, Vec<u8>)>,
    /// Where each tail lies, and whether it was made for a repeated call.
    rendered: RecentCalls<(Range<usize>, bool)>,
    tails: Vec<u8>,
    described: RecentCalls<Described>,
    texts: String,
    values: Vec<Range<usize>>,
}

impl CallText {
    pub fn new(catalog: &Catalog) -> Self {
        let (heads, rendered, tails, described, texts, values) = Default::default();
        Self {
            describer: Describer::new(catalog),
            heads,
            rendered,
            tails,
            described,
            texts,
            values,
        }
    }

    /// Gives back the memory of the recent calls.
    pub fn forget(&mut self) {
        (self.rendered, self.tails) = Default::default();
    }

    /// `head` runs once for each function. `tail` runs for a new result or new arguments, and once
    /// more, with `true`, when they first repeat. Both get `context`.
    #[inline]
    pub fn render<C>(
        &mut self,
        call: &Call,
        context: &mut C,
        head: impl FnOnce(&mut Vec<u8>, &Description, &mut C),
        tail: impl FnOnce(&mut Vec<u8>, &Description, &mut C, bool),
    ) -> Rendered<'_> {
        let Self { describer, heads, rendered, tails, .. } = self;
        let (library, head) = heads.entry(call.function).or_insert_with(|| {
            let (description, mut text) = (describer.describe(call), Vec::new());
            head(&mut text, &description, context);
            (description.library, text)
        });
        if rendered.clear_if_full(tails.len()) {
            tails.clear();
        }
        let known = rendered.place_of(call);
        let at = match known {
            Some((at, true)) => at.clone(),
            _ => {
                let (start, is_repeated) = (tails.len(), known.is_some());
                tail(tails, &describer.describe(call), context, is_repeated);
                known.insert((start..tails.len(), is_repeated)).0.clone()
            }
        };
        Rendered { library: *library, head, tail: &tails[at] }
    }

    #[inline]
    pub fn describe(&mut self, call: &Call) -> Description<'_> {
        let Self { describer, described, texts, values, .. } = self;
        if described.clear_if_full(texts.len()) {
            texts.clear();
            values.clear();
        }
        let known = described.place_of(call).get_or_insert_with(|| {
            let new = describer.describe(call);
            let [result, arguments] = [new.result, new.arguments].map(|text| {
                texts.push_str(text);
                texts.len() - text.len()..texts.len()
            });
            values.extend_from_slice(new.values);
            let values = values.len() - new.values.len()..values.len();
            let Description { library, domain, function, .. } = new;
            Described { library, domain, function, result, arguments, values }
        });
        Description {
            library: known.library,
            domain: known.domain,
            function: known.function.clone(),
            result: &texts[known.result.clone()],
            arguments: &texts[known.arguments.clone()],
            values: &values[known.values.clone()],
        }
    }

    pub fn open_call(&mut self, call: &Call) -> OpenCall {
        let Description { domain, function, arguments, .. } = self.describer.describe(call);
        let &Call { thread, correlation, start_ns, .. } = call;
        OpenCall { domain, function, arguments: arguments.into(), thread, correlation, start_ns }
    }
}

pub fn function_name(id: u16) -> Cow<'static, str> {
    let known = api::function(FunctionId(id));
    known.map_or_else(|| format!("unknown_function_{id}").into(), |function| function.name.into())
}

/// A function that is newer than this reader counts as HSA's.
pub fn library_of(id: u16) -> Library {
    api::function(FunctionId(id)).map_or(Library::Hsa, |function| function.domain.library())
}

pub struct Describer {
    handles: Handles,
    values: Vec<Range<usize>>,
    text: Vec<u8>,
}

impl Describer {
    pub fn new(catalog: &Catalog) -> Self {
        Self { handles: Handles::new(catalog), text: Vec::new(), values: Vec::new() }
    }

    pub fn describe(&mut self, call: &Call) -> Description<'_> {
        let id = FunctionId(call.function);
        let domain = api::function(id).map(|it| it.domain).or(id.place().map(|place| place.0));
        let domain = domain.map_or("UNKNOWN_API", |domain| domain.rocprof_name());
        let library = library_of(call.function);
        let name = function_name(call.function);
        let Some(function) = api::function(id) else {
            return Description {
                library,
                domain,
                function: name,
                result: "",
                arguments: "",
                values: &[],
            };
        };
        self.text.clear();
        function.format_result(call.result, &mut self.text);
        let result_length = self.text.len();
        self.values.clear();
        function.locate_arguments(
            call.arguments,
            call.result,
            &self.handles,
            &mut self.text,
            |at| {
                self.values.push(at.start - result_length..at.end - result_length);
            },
        );
        let text = str::from_utf8(&self.text).expect("the formatter escapes what is not UTF-8");
        let (result, arguments) = text.split_at(result_length);
        Description { library, domain, function: name, result, arguments, values: &self.values }
    }
}

struct Handles(FxHashMap<(HandleKind, u64), String>);

impl Handles {
    fn new(catalog: &Catalog) -> Self {
        let agents = catalog.agents.values().flat_map(|agent| {
            agent.handles.iter().map(|&handle| (HandleKind::Agent, handle, spelling::device(agent)))
        });
        let queues = catalog.queues.values().flat_map(|queue| {
            [
                (HandleKind::Queue, queue.handle, format!("queue {}", queue.id.0)),
                (HandleKind::Signal, queue.doorbell, format!("doorbell of queue {}", queue.id.0)),
            ]
        });
        let mut names = FxHashMap::<_, String>::default();
        for (kind, handle, name) in agents.chain(queues).filter(|&(_, handle, _)| handle != 0) {
            // A handle that was reused gets no name, rather than one that may be wrong.
            let known = names.entry((kind, handle)).or_insert_with(|| name.clone());
            if *known != name {
                known.clear();
            }
        }
        Self(names)
    }
}

impl HandleNames for Handles {
    fn name(&self, kind: HandleKind, handle: u64, out: &mut Vec<u8>) {
        if let Some(name) = self.0.get(&(kind, handle)) {
            out.extend_from_slice(name.as_bytes());
        }
    }
}
