//! What a library's headers do not say in C. Patterns are regular expressions that match whole names.

use regex_lite::Regex;

pub struct Rules {
    /// The header that declares the tables, relative to the include folder.
    pub header: &'static str,
    pub compiler_flags: &'static [&'static str],
    pub tables: &'static [Table],
    /// The enum that calls return, in which zero is success.
    pub status: &'static str,
    /// Functions that can wait for the GPU or for another thread.
    pub blocking: &'static [&'static str],
    /// Types that stand for an object, with their `HandleKind`. A pointer to a struct ends in ` *`.
    pub handles: &'static [(&'static str, &'static str)],
    /// Enums that also carry the enumerators that match a pattern.
    pub enum_extensions: &'static [(&'static str, &'static str)],
    /// Enumerators that only widen their enum.
    pub placeholders: &'static str,
    /// Attributes whose comment gives no type or a wrong one, with the C type that the library writes.
    pub attribute_types: &'static [(&'static str, &'static str)],
    /// By `function.parameter`; the first match wins. Any other pointer to a string, scalar or struct is
    /// taken to be read or written in full by a call that succeeds.
    pub pointers: &'static [(&'static str, Pointer)],
}

/// A struct of function pointers.
pub struct Table {
    pub name: &'static str,
    pub domain: &'static str,
    pub first_id: usize,
}

#[derive(Clone, Copy)]
pub enum Pointer {
    /// A call can succeed without touching the target, so only the address is recorded.
    Address,
    /// An array whose length is the parameter that matches.
    Counted(&'static str),
    /// Like `Counted`, and read by every call, whatever its result.
    AlwaysCounted(&'static str),
    /// An array whose length in bits is the parameter that matches.
    Bits(&'static str),
    /// A struct that opens with its own size.
    SelfSized,
    /// A value whose type follows from the enum parameter that matches.
    Attribute(&'static str),
    /// Also read by a call that fails with this status.
    AlsoOn(&'static str),
    /// Written unless the call returns this.
    Unless(u32),
}

pub fn matches(pattern: &str, name: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})$")).expect("the rules hold valid patterns").is_match(name)
}

pub fn first_match<T: Copy>(rules: &[(&str, T)], name: &str) -> Option<T> {
    rules.iter().find(|(pattern, _)| matches(pattern, name)).map(|&(_, value)| value)
}
