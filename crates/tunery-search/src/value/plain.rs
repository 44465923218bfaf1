//! Values as people and other programs read them: text, and JSON without tags.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Array, Value};

/// Serialises a value as ordinary JSON, which loses some of it: a tuple becomes a list, an object
/// its label. What NaN and the infinities become is up to the serialiser.
#[derive(Clone, Copy)]
pub struct Plain<'a>(pub &'a Value);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Float(number) => to.serialize_f64(*number),
            Value::BigInt(digits) => match digits.parse() {
                Ok(number) => to.serialize_i128(number),
                Err(_) => to.serialize_str(digits),
            },
            Value::List(items) | Value::Tuple(items) => to.collect_seq(items.iter().map(Plain)),
            Value::Map(map) => to.collect_map(map.iter().map(|(key, value)| (key, Plain(value)))),
            Value::Dict(pairs) => to.collect_map(
                pairs
                    .iter()
                    .map(|(key, value)| (key.to_string(), Plain(value))),
            ),
            Value::Array(array) => match array.to_lists() {
                Some(lists) => Plain(&lists).serialize(to),
                None => to.collect_str(self.0),
            },
            Value::Bytes(_) | Value::Object(_) => to.collect_str(self.0),
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Str(_) => self.0.serialize(to),
        }
    }
}

/// Text stands bare at the top level and quoted inside a container.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("None"),
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::BigInt(digits) => f.write_str(digits),
            Self::Float(number) if number.is_nan() => f.write_str("nan"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Str(text) => f.write_str(text),
            Self::Bytes(bytes) => write!(f, "b'{}'", bytes.escape_ascii()),
            Self::List(items) => write!(f, "[{}]", joined(items.iter().map(quoted))),
            Self::Tuple(items) => write!(f, "({})", joined(items.iter().map(quoted))),
            Self::Map(map) => {
                let entries = map
                    .iter()
                    .map(|(key, value)| format!("{key:?}: {}", quoted(value)));
                write!(f, "{{{}}}", joined(entries))
            }
            Self::Dict(pairs) => {
                let entries = pairs
                    .iter()
                    .map(|(k, v)| format!("{}: {}", quoted(k), quoted(v)));
                write!(f, "{{{}}}", joined(entries))
            }
            Self::Array(array) => match array.to_lists() {
                Some(lists) => write!(f, "{lists}"),
                None => write!(f, "array({}, shape={:?})", array.dtype, array.shape),
            },
            Self::Object(object) => f.write_str(&object.label),
        }
    }
}

fn quoted(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), |text| format!("{text:?}"))
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

impl Array {
    /// The elements in C order, if they are booleans, integers or floats of a common type.
    pub fn elements(&self) -> Option<Vec<Value>> {
        macro_rules! read {
            ($number:ty, $wide:ty) => {{
                let chunks = self.data.as_chunks().0.iter();
                chunks
                    .map(|bytes| <$wide>::from(<$number>::from_le_bytes(*bytes)).into())
                    .collect()
            }};
        }
        Some(match self.dtype.as_str() {
            "|b1" => self
                .data
                .iter()
                .map(|byte| Value::Bool(*byte != 0))
                .collect(),
            "|i1" => read!(i8, i64),
            "|u1" => read!(u8, i64),
            "<i2" => read!(i16, i64),
            "<u2" => read!(u16, i64),
            "<i4" => read!(i32, i64),
            "<u4" => read!(u32, i64),
            "<i8" => read!(i64, i64),
            "<u8" => read!(u64, u64),
            "<f4" => read!(f32, f64),
            "<f8" => read!(f64, f64),
            _ => return None,
        })
    }

    /// The elements as nested lists of this array's shape.
    pub fn to_lists(&self) -> Option<Value> {
        let mut items = self.elements()?;
        if items.is_empty() {
            return Some(Value::List(items));
        }
        for &length in self.shape.iter().rev() {
            let length = usize::try_from(length).ok().filter(|length| *length > 0)?;
            items = items
                .chunks(length)
                .map(|row| Value::List(row.to_vec()))
                .collect();
        }
        items.pop()
    }
}
