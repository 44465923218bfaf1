//! Reads the options of a searcher, scheduler or stopper, and refuses those that nobody read.

use std::fmt::Display;

use crate::value::{Map, Value};

/// An option that is unknown, missing or of the wrong kind.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OptionError(pub String);

/// An option's value, or `None` if it is absent or null.
pub type Read<T> = Result<Option<T>, OptionError>;

/// A reader of one spec's options. Ask for every option, then call [`Self::finish`].
#[derive(Debug)]
pub struct Options<'a> {
    owner: &'a str,
    given: &'a Map,
    known: Vec<&'static str>,
}

impl<'a> Options<'a> {
    /// `owner` opens every error, as in `the asha scheduler`.
    pub fn new(owner: &'a str, given: &'a Map) -> Self {
        Self {
            owner,
            given,
            known: Vec::new(),
        }
    }

    /// The option as it was given.
    pub fn value(&mut self, key: &'static str) -> Option<&'a Value> {
        self.known.push(key);
        self.given.get(key).filter(|value| **value != Value::Null)
    }

    /// The option through `convert`, which gives `None` for what is not `expected`.
    pub fn read<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Read<T> {
        let value = self.value(key);
        let converted =
            value.map(|value| convert(value).ok_or_else(|| self.invalid(key, expected)));
        converted.transpose()
    }

    pub fn flag(&mut self, key: &'static str) -> Read<bool> {
        self.read(key, "true or false", |value| match value {
            Value::Bool(_) | Value::Int(0 | 1) => Some(value.is_truthy()),
            _ => None,
        })
    }

    /// Any number but NaN.
    pub fn number(&mut self, key: &'static str) -> Read<f64> {
        self.number_where(key, "a number", |_| true)
    }

    /// A number that passes `test`, which `expected` puts in words.
    pub fn number_where(
        &mut self,
        key: &'static str,
        expected: &str,
        test: impl FnOnce(f64) -> bool,
    ) -> Read<f64> {
        self.read(key, expected, |value| {
            let number = value.as_f64().filter(|_| !matches!(value, Value::Bool(_)));
            number.filter(|number| !number.is_nan() && test(*number))
        })
    }

    pub fn positive(&mut self, key: &'static str) -> Read<f64> {
        self.number_where(key, "a number above 0", |number| number > 0.0)
    }

    pub fn non_negative(&mut self, key: &'static str) -> Read<f64> {
        self.number_where(key, "a number of at least 0", |number| number >= 0.0)
    }

    pub fn fraction(&mut self, key: &'static str) -> Read<f64> {
        self.number_where(key, "a number from 0 to 1", |number| {
            (0.0..=1.0).contains(&number)
        })
    }

    /// A whole number of at least `least`. `1e3` counts as one.
    pub fn whole(&mut self, key: &'static str, least: u64) -> Read<u64> {
        let expected = format!("a whole number of at least {least}");
        self.read(key, &expected, |value| {
            let number = match value {
                Value::Int(number) => u64::try_from(*number).ok(),
                Value::BigInt(digits) => digits.parse().ok(),
                Value::Float(x) if x.fract() == 0.0 && *x >= 0.0 => Some(*x as u64),
                _ => None,
            };
            number.filter(|number| *number >= least)
        })
    }

    pub fn text(&mut self, key: &'static str) -> Read<&'a str> {
        self.read(key, "text", Value::as_str)
    }

    /// The meaning of one of the given words.
    pub fn one_of<T: Copy>(&mut self, key: &'static str, words: &[(&str, T)]) -> Read<T> {
        let listed: Vec<_> = words.iter().map(|(word, _)| format!("{word:?}")).collect();
        self.read(key, &format!("one of {}", listed.join(", ")), |value| {
            let found = words.iter().find(|(word, _)| value.as_str() == Some(word));
            found.map(|(_, meaning)| *meaning)
        })
    }

    /// A list or a tuple.
    pub fn list(&mut self, key: &'static str) -> Read<&'a [Value]> {
        self.read(key, "a list", |value| match value {
            Value::List(items) | Value::Tuple(items) => Some(items.as_slice()),
            _ => None,
        })
    }

    pub fn map(&mut self, key: &'static str) -> Read<&'a Map> {
        self.read(key, "a mapping with text keys", Value::as_map)
    }

    /// Says that the option is not what was `expected`, or is missing.
    pub fn invalid(&self, key: &str, expected: &str) -> OptionError {
        match self.given.get(key) {
            Some(Value::Str(text)) => {
                self.refuse(format!("{key} must be {expected}, not {text:?}"))
            }
            Some(value) => self.refuse(format!("{key} must be {expected}, not {value}")),
            None => self.refuse(format!("{key} is missing; give {expected}")),
        }
    }

    /// Any other problem with the options.
    pub fn refuse(&self, problem: impl Display) -> OptionError {
        OptionError(format!("{}: {problem}", self.owner))
    }

    /// Refuses the first option that was not asked for.
    pub fn finish(&self) -> Result<(), OptionError> {
        let mut keys = self.given.iter().map(|(key, _)| key);
        match keys.find(|key| !self.known.contains(key)) {
            Some(key) => Err(self.refuse(unknown("option", key, &self.known))),
            None => Ok(()),
        }
    }
}

/// Says that `name` is no known `kind` of thing, and what was probably meant or else what there is.
pub fn unknown(kind: &str, name: &str, known: &[impl AsRef<str>]) -> String {
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let scored = known.iter().map(|other| (likeness(name, other), other));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, closest)) if score >= LIKELY_TYPO => {
            format!("there is no {kind} {name:?}; did you mean {closest:?}?")
        }
        Some(_) => format!(
            "there is no {kind} {name:?}; use one of: {}",
            known.join(", ")
        ),
        None => format!("there is no {kind} {name:?}; remove it"),
    }
}

const LIKELY_TYPO: f64 = 0.85;

fn likeness(name: &str, other: &str) -> f64 {
    strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase())
}

pub(crate) fn may_be_typo(name: &str, of: &str) -> bool {
    likeness(name, of) >= LIKELY_TYPO
}
