//! Replies as values, so that an error cannot leave one partly sent.

use smallvec::SmallVec;

use super::KeyName;
use crate::calendar::Day;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Ok,
    One(Scalar),
    List(Vec<Scalar>),
    /// An array of arrays of `width` cells each.
    Rows {
        width: usize,
        cells: Vec<Scalar>,
    },
    /// A flat array in RESP2.
    Map(Vec<(&'static str, Scalar)>),
    /// A map that has an array among its values.
    NestedMap(Vec<(&'static str, Reply)>),
    Array(Vec<Reply>),
    /// Status lines, which redis-cli prints verbatim. They must not contain client input.
    Lines(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Nil,
    Integer(i64),
    Date(Day),
    Bytes(SmallVec<u8, 24>),
    /// An array, as the value of a map's field.
    Integers(Box<[i64]>),
}

impl Scalar {
    /// The value as a string: empty for `Nil`, and joined with commas for `Integers`.
    pub fn to_text(&self) -> KeyName {
        match self {
            Self::Nil => KeyName::new(),
            Self::Integer(number) => itoa::Buffer::new().format(*number).as_bytes().into(),
            Self::Date(day) => day.to_iso()[..].into(),
            Self::Bytes(bytes) => bytes[..].into(),
            Self::Integers(numbers) => {
                Vec::from_iter(numbers.iter().map(i64::to_string)).join(",").as_bytes().into()
            }
        }
    }
}

macro_rules! impl_from_integer {
    ($($number:ty),*) => {$(
        impl From<$number> for Scalar {
            fn from(number: $number) -> Self {
                Self::Integer(number as i64)
            }
        }
    )*};
}
impl_from_integer!(bool, u32, u64, usize, i64);

impl From<Day> for Scalar {
    fn from(day: Day) -> Self {
        Self::Date(day)
    }
}

impl From<&[u8]> for Scalar {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(SmallVec::from(bytes))
    }
}

impl From<Vec<u8>> for Scalar {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl<T: Into<Scalar>> From<Option<T>> for Scalar {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nil, Into::into)
    }
}

impl<T: Into<Scalar>> From<T> for Reply {
    fn from(value: T) -> Self {
        Self::One(value.into())
    }
}

impl<T: Into<Scalar>> FromIterator<T> for Reply {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
