//! The values of a row, in either kind of file.

macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::value::Value::from($value)),*] };
}
pub(crate) use values;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
}

macro_rules! from_integers {
    ($($integer:ty),+) => {$(
        impl From<$integer> for Value<'_> {
            /// The formats' integers are signed, so the highest addresses come out negative.
            fn from(value: $integer) -> Self {
                Self::Integer(value as i64)
            }
        }
    )+};
}
from_integers!(bool, u16, u32, u64, usize, i64);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}
