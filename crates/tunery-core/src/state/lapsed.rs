//! The numbers that a trial reported earlier, and that its later results left out.
//!
//! A trial that ends with a test score alone is still ranked by its last validation loss.

use tunery_search::{Map, Value};

use crate::result::COUNTER_KEYS;

/// A trial that reports new keys at every step must not grow without bound.
const MOST: usize = 256;

/// By their `/`-joined paths. A number in the last result takes precedence.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lapsed(Map);

impl Lapsed {
    pub fn numbers(&self) -> &Map {
        &self.0
    }

    /// Notes the numbers of `old` that `new` has none for.
    pub(super) fn note(&mut self, old: &Map, new: &Map) {
        if has_same_numbers(old, new) {
            return;
        }
        for (path, value) in old.flatten() {
            let has_room = self.0.len() < MOST || self.0.get(&path).is_some();
            let is_renewed =
                COUNTER_KEYS.contains(&&*path) || new.lookup(&path).is_some_and(is_number);
            if has_room && is_number(value) && !is_renewed {
                self.0.insert(&path, value.clone());
            }
        }
    }
}

pub(super) fn is_number(value: &Value) -> bool {
    value.as_f64().is_some()
}

/// The usual case, told without a lookup or an allocation.
fn has_same_numbers(old: &Map, new: &Map) -> bool {
    let is_alike = |(old, new): ((&str, &Value), (&str, &Value))| {
        old.0 == new.0
            && match (old.1, new.1) {
                (Value::Map(old), Value::Map(new)) => has_same_numbers(old, new),
                (Value::Map(_), _) => false,
                (old, new) => is_number(new) || !is_number(old),
            }
    };
    old.len() <= new.len() && old.iter().zip(new.iter()).all(is_alike)
}
