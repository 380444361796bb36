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
put_integers!(u128, i64);

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The digits of a number below [`EIGHT_DIGITS`], the first in the lowest byte.
#[inline(always)]
fn digits(number: u64) -> u64 {
    let halves = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (halves * 10_486) >> 20 & 0x7f_0000_007f;
    let pairs = hundreds | (halves - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

/// Most of a trace is timestamps. Unlike `itoa`, this writes them in place, a word at a time.
impl Put for u64 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        let first = |out: &mut Vec<u8>, number| {
            let digits = digits(number);
            let zeros = (digits | 1 << 56).trailing_zeros() / 8;
            out.extend_from_slice(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes());
            out.truncate(out.len() - zeros as usize);
        };
        match *self / EIGHT_DIGITS {
            0 => return first(out, *self),
            high @ ..EIGHT_DIGITS => first(out, high),
            high => {
                first(out, high / EIGHT_DIGITS);
                out.extend_from_slice(&(digits(high % EIGHT_DIGITS) | ZEROS).to_le_bytes());
            }
        }
        out.extend_from_slice(&(digits(*self % EIGHT_DIGITS) | ZEROS).to_le_bytes());
    }
}

macro_rules! put_as_u64 {
    ($($integer:ty),+) => {$(
        impl Put for $integer {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                u64::from(*self).put(out);
            }
        }
    )+};
}
put_as_u64!(u16, u32);

/// Writes numbers that follow each other closely, of which only the last four digits are made anew.
#[derive(Default)]
pub struct Series {
    /// The latest number without those digits, and its text.
    high: u64,
    text: [u8; 16],
    length: usize,
}

pub struct InSeries<'a>(&'a Series, u64);

impl InSeries<'_> {
    /// The last four digits.
    #[inline(always)]
    fn low(&self) -> [u8; 4] {
        let low = (self.1 % 10_000) as u32;
        let pairs = (low / 100) | (low % 100) << 16;
        let tens = (pairs * 103) >> 10 & 0x000f_000f;
        (tens | (pairs - 10 * tens) << 8 | ZEROS as u32).to_le_bytes()
    }

    #[inline(always)]
    fn put_with(&self, out: &mut Vec<u8>, low: &[u8]) {
        let end = out.len() + self.0.length;
        out.extend_from_slice(&self.0.text);
        out.truncate(end);
        out.extend_from_slice(low);
    }
}

impl Series {
    #[inline(always)]
    pub fn next(&mut self, number: u64) -> InSeries<'_> {
        if number / 10_000 != self.high {
            self.restart(number / 10_000);
        }
        InSeries(self, number)
    }

    #[inline(never)]
    fn restart(&mut self, high: u64) {
        let halves = [high / EIGHT_DIGITS, high % EIGHT_DIGITS].map(digits);
        let digits = u128::from(halves[0]) | u128::from(halves[1]) << 64;
        let zeros = digits.trailing_zeros() / 8;
        let text = (digits | u128::from_le_bytes([b'0'; 16])).unbounded_shr(8 * zeros);
        *self = Self { high, text: text.to_le_bytes(), length: 16 - zeros as usize };
    }
}

impl Put for InSeries<'_> {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        if self.0.high == 0 { self.1.put(out) } else { self.put_with(out, &self.low()) }
    }
}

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
pub struct Micros<'a>(pub InSeries<'a>);

impl Put for Micros<'_> {
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        let [units, a, b, c] = self.0.low();
        self.0.put_with(out, &[units, b'.', a, b, c]);
    }
}

/// The texts last made for a few values, kept because later records mostly repeat them.
pub struct Memo<K> {
    texts: Vec<(K, Vec<u8>)>,
    latest: usize,
    made: usize,
}

impl<K> Default for Memo<K> {
    fn default() -> Self {
        Self { texts: Vec::new(), latest: 0, made: 0 }
    }
}

impl<K: PartialEq + Clone> Memo<K> {
    const PLACES: usize = 16;

    #[inline]
    pub fn get(&mut self, key: &K, make: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        if self.texts.get(self.latest).is_none_or(|(known, _)| known != key) {
            self.find(key, make);
        }
        &self.texts[self.latest].1
    }

    #[inline(never)]
    fn find(&mut self, key: &K, make: impl FnOnce(&mut Vec<u8>)) {
        if let Some(place) = self.texts.iter().position(|(known, _)| known == key) {
            return self.latest = place;
        }
        (self.latest, self.made) = (self.made % Self::PLACES, self.made + 1);
        match self.texts.get_mut(self.latest) {
            Some((known, _)) => known.clone_from(key),
            None => self.texts.push((key.clone(), Vec::new())),
        }
        let text = &mut self.texts[self.latest].1;
        text.clear();
        make(text);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_of_every_length_are_the_librarys() {
        let edges = (0..20).map(|power| 10_u64.pow(power)).flat_map(|it| [it - 1, it]);
        let mixed = (0..20_000).map(|n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64));
        let mut series = super::Series::default();
        for number in edges.chain(mixed).chain((0..10_000).map(|n| n * 10_001)).chain([u64::MAX]) {
            let mut ours = Vec::new();
            put!(&mut ours, number, " ", series.next(number));
            put!(&mut ours, " ", super::Micros(series.next(number)));
            let (micros, nanos) = (number / 1000, number % 1000);
            assert_eq!(ours, format!("{number} {number} {micros}.{nanos:03}").as_bytes());
        }
    }
}
