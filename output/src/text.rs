//! Appends values to a byte buffer, several times faster than `write!` does.

pub trait Put {
    fn put(&self, out: &mut Vec<u8>);
}

/// Appends each value in turn.
macro_rules! put {
    ($out:expr, $($value:expr),+ $(,)?) => {{
        #[allow(unused_imports, reason = "the caller may have it in scope")]
        use $crate::text::Put as _;
        let out: &mut Vec<u8> = $out;
        $($value.put(out);)+
    }};
}
pub(crate) use put;

impl Put for [u8] {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Put for str {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().put(out);
    }
}

impl<T: Put> Put for Option<T> {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        if let Some(value) = self {
            value.put(out);
        }
    }
}

macro_rules! put_integers {
    ($($integer:ty),+) => {$(
        impl Put for $integer {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                itoa::Buffer::new().format(*self).put(out);
            }
        }
    )+};
}
put_integers!(u16, u32, u64, u128, i64);

/// In double quotes: `0x` and 16 hexadecimal digits.
pub struct Address(pub u64);

impl Put for Address {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, "\"0x", hexadecimal(self.0), "\"");
    }
}

/// In double quotes: the handles that are not 0, between spaces.
pub struct Signals<'a>(pub &'a [u64]);

impl Put for Signals<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, "\"");
        for (place, &signal) in self.0.iter().filter(|&&signal| signal != 0).enumerate() {
            put!(out, if place == 0 { "0x" } else { " 0x" }, hexadecimal(signal));
        }
        put!(out, "\"");
    }
}

fn hexadecimal(value: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(value >> (60 - 4 * place)) as usize & 15])
}

/// Nanoseconds, written as microseconds with three exact decimals.
pub struct Micros(pub u64);

impl Put for Micros {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        let digit = |place: u64| b'0' + (self.0 % 1000 / place % 10) as u8;
        put!(out, self.0 / 1000, [b'.', digit(100), digit(10), digit(1)]);
    }
}

/// The text last made for a value, kept because the next record usually repeats it.
pub struct Memo<K> {
    key: Option<K>,
    text: Vec<u8>,
}

impl<K> Default for Memo<K> {
    fn default() -> Self {
        Self { key: None, text: Vec::new() }
    }
}

impl<K: PartialEq> Memo<K> {
    #[inline]
    pub fn get(&mut self, key: K, make: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        if self.key.as_ref() != Some(&key) {
            self.key = Some(key);
            self.text.clear();
            make(&mut self.text);
        }
        &self.text
    }
}
