//! Kernel names as people read them.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use hsatrace_config::KernelNames;
use std::fmt;

/// Composable Kernel's templates nest far deeper than the demangler allows by default.
const RECURSION_LIMIT: u32 = 2048;
/// Enough for that depth in an unoptimized build. Only the pages that are touched cost anything.
const STACK_BYTES: usize = 64 << 20;
/// Back-references let a short symbol expand exponentially.
const LONGEST_NAME: usize = 1 << 20;

/// The name of `symbol` in the given style.
pub fn display(symbol: &str, style: KernelNames) -> String {
    match style {
        KernelNames::Full => demangle(symbol),
        KernelNames::Short => shorten(&demangle(symbol)).to_owned(),
        KernelNames::Mangled => symbol.to_owned(),
    }
}

/// The full name, without `.kd`. A symbol that cannot be demangled is kept.
/// The work is done on a stack of its own, so any thread may call this.
pub fn demangle(symbol: &str) -> String {
    let name = symbol.strip_suffix(".kd").unwrap_or(symbol);
    if !name.starts_with("_Z") {
        return name.to_owned();
    }
    // The compiler adds suffixes such as `.intern.<hash>`, which are outside the grammar.
    let mangled = name.split_once('.').map_or(name, |(mangled, _)| mangled);
    with_deep_stack(|| demangle_itanium(mangled)).unwrap_or_else(|| name.to_owned())
}

/// Around a loop over many names, this saves mapping a stack for each of them.
pub fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static IS_DEEP: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_DEEP.set(false);
        }
    }
    if IS_DEEP.replace(true) {
        return work();
    }
    let _leave = Leave;
    // Unlike a new thread, this cannot deadlock on the loader's lock inside a constructor.
    stacker::grow(STACK_BYTES, work)
}

fn demangle_itanium(mangled: &str) -> Option<String> {
    let parse = ParseOptions::default().recursion_limit(RECURSION_LIMIT);
    let print = DemangleOptions::default().recursion_limit(RECURSION_LIMIT);
    let mut name = BoundedName(String::new());
    Symbol::new_with_options(mangled, &parse).ok()?.structured_demangle(&mut name, &print).ok()?;
    Some(with_suffixed_literals(&name.0))
}

/// Turns `(unsigned int)4` into `4u` and so on, as the C++ runtime and rocprofv3 spell them.
fn with_suffixed_literals(name: &str) -> String {
    const SUFFIXES: [(&str, &str); 5] = [
        ("unsigned int)", "u"),
        ("long)", "l"),
        ("unsigned long)", "ul"),
        ("long long)", "ll"),
        ("unsigned long long)", "ull"),
    ];
    let mut pieces = name.split('(');
    let mut out = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let literal = SUFFIXES.iter().find_map(|(cast, suffix)| {
            let text = piece.strip_prefix(cast)?;
            let digits = text.strip_prefix('-').unwrap_or(text);
            let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            (rest.len() < digits.len()).then(|| [&text[..text.len() - rest.len()], suffix, rest])
        });
        out.extend(literal.unwrap_or(["(", piece, ""]));
    }
    out
}

struct BoundedName(String);

impl fmt::Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The bare function name, as rocprofv3 truncates it: `void ns::add<float>(float*)` gives `add`.
pub fn shorten(name: &str) -> &str {
    let mut depth = 0usize;
    let last = name.char_indices().rev().find(|&(_, character)| {
        match character {
            ')' | '>' | ']' => depth += 1,
            '(' | '<' | '[' if depth > 0 => depth -= 1,
            ' ' => {}
            _ => return depth == 0,
        }
        false
    });
    let Some((at, character)) = last else { return name };
    let qualified = &name[..at + character.len_utf8()];
    qualified.rsplit([' ', ':']).next().filter(|bare| !bare.is_empty()).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_symbol_gives_all_three_styles() {
        let symbol = "_ZN2ns3addIfEEvPT_.kd";
        assert_eq!(display(symbol, KernelNames::Full), "void ns::add<float>(float*)");
        assert_eq!(display(symbol, KernelNames::Short), "add");
        assert_eq!(display(symbol, KernelNames::Mangled), symbol);
    }

    #[test]
    fn plain_names_and_newer_manglings() {
        for (symbol, name) in [
            ("f.kd", "f"),
            ("triton.fused.0.kd", "triton.fused.0"),
            ("0x7f0000001000", "0x7f0000001000"),
            (
                "_Z1kILj4ELl5ELm6ELxn7ELy8ELb1ELt3ELin2EEvl.kd",
                "void k<4u, 5l, 6ul, -7ll, 8ull, true, (unsigned short)3, -2>(long)",
            ),
            ("_Znonsense.kd", "_Znonsense"),
            ("_ZL1kPf.intern.5c3a9f.kd", "k(float*)"),
            ("_Z4axpyPDF16_PKDF16_i.kd", "axpy(_Float16*, _Float16 const*, int)"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn unbalanced_names_are_not_shortened() {
        for name in ["", "a>b)", "()", "x::"] {
            assert_eq!(shorten(name), name);
        }
        assert_eq!(shorten("(anonymous namespace)::größe<a<b> >(int) [clone]"), "größe");
    }

    #[test]
    fn deep_nesting_needs_none_of_the_callers_stack() {
        let nested = |depth| format!("_Z1kI{}i{}Evv", "1TI".repeat(depth), "E".repeat(depth));
        let small_stack = std::thread::Builder::new().stack_size(32 << 10);
        let names = small_stack.spawn(move || [100, 20_000].map(|depth| demangle(&nested(depth))));
        let [deep, too_deep] = names.unwrap().join().unwrap();
        assert_eq!(deep.matches("T<").count(), 100);
        assert_eq!(too_deep, nested(20_000));
    }
}
