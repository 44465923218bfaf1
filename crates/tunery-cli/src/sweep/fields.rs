//! Reads a tree's nodes as the types that are wanted, and refuses keys that nobody asked for.

use tunery_search::options::unknown;
use tunery_search::{Map, Value};

use super::Mistake;
use super::document::{Content, Entry, Node, typed_number};

/// A keyword as it is compared: `Num-Samples` is `num_samples`.
pub fn keyword(text: &str) -> String {
    text.trim().to_lowercase().replace(['-', ' '], "_")
}

pub fn flag_word(text: &str) -> Option<bool> {
    match keyword(text).as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(
            self.content,
            Content::Scalar {
                value: Value::Null,
                ..
            }
        )
    }

    pub fn mistake(&self, problem: impl ToString) -> Mistake {
        Mistake::at(self.line, problem.to_string())
    }

    /// Says that `what` must be `expected`, unlike this.
    pub fn unexpected(&self, what: &str, expected: &str) -> Mistake {
        let found = match &self.content {
            Content::Scalar {
                value: Value::Null, ..
            } => "nothing".into(),
            Content::Scalar {
                value: Value::Str(text),
                ..
            } => format!("{text:?}"),
            Content::Scalar { text, .. } => text.clone(),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a mapping".into(),
        };
        self.mistake(format!("{what} must be {expected}, not {found}"))
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => Value::List(items.iter().map(Self::to_value).collect()),
            Content::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|it| (it.key.as_str().into(), it.node.to_value()));
                Value::Map(Map::from_unique(entries.collect()))
            }
        }
    }

    /// Any scalar, as it was typed.
    pub fn text(&self, what: &str) -> Result<&str, Mistake> {
        match &self.content {
            Content::Scalar { text, .. } => Ok(text),
            _ => Err(self.unexpected(what, "text")),
        }
    }

    /// A number, in quotes or not.
    pub fn as_number(&self) -> Option<Value> {
        match &self.content {
            Content::Scalar {
                value: Value::Str(text),
                ..
            } => typed_number(text),
            Content::Scalar {
                value: Value::Bool(_),
                ..
            } => None,
            Content::Scalar { value, .. } => value.as_f64().map(|_| value.clone()),
            _ => None,
        }
    }

    pub fn number(&self, what: &str) -> Result<f64, Mistake> {
        let number = self
            .as_number()
            .and_then(|it| it.as_f64())
            .filter(|it| !it.is_nan());
        number.ok_or_else(|| self.unexpected(what, "a number"))
    }

    /// A whole number of at least `least` that fits a `T`. `1e3` is one.
    pub fn whole<T: TryFrom<i128>>(&self, what: &str, least: i64) -> Result<T, Mistake> {
        let number = match self.as_number() {
            Some(Value::Int(number)) => Some(i128::from(number)),
            Some(Value::BigInt(digits)) => digits.parse().ok(),
            Some(Value::Float(number)) if number.fract() == 0.0 => Some(number as i128),
            _ => None,
        };
        match number.filter(|number| *number >= least.into()) {
            Some(number) => {
                T::try_from(number).map_err(|_| self.unexpected(what, "a smaller number"))
            }
            None => Err(self.unexpected(what, &format!("a whole number of at least {least}"))),
        }
    }

    pub fn seconds(&self, what: &str) -> Result<f64, Mistake> {
        let seconds = self
            .number(what)
            .ok()
            .filter(|it| *it > 0.0 && it.is_finite());
        seconds.ok_or_else(|| self.unexpected(what, "a number of seconds above 0"))
    }

    pub fn flag(&self, what: &str) -> Result<bool, Mistake> {
        let flag = match self.text(what) {
            Ok(digit @ ("0" | "1")) => Some(digit == "1"),
            text => text.ok().and_then(flag_word),
        };
        flag.ok_or_else(|| self.unexpected(what, "true or false"))
    }

    /// Refuses `{cpu:1}` at any depth, which YAML reads as a key without a value.
    pub fn check_colons(&self) -> Result<(), Mistake> {
        let check = |Entry { key, line, node }: &Entry| match key.split_once(':') {
            Some((key, value)) if node.is_null() => Err(Mistake::at(
                *line,
                format!("a space must follow the colon, as in `{key}: {value}`"),
            )),
            // There, such a key is a placeholder: `{amp?--amp:--no-amp}`.
            _ if matches!(keyword(key).as_str(), "command" | "env" | "environment") => Ok(()),
            _ => node.check_colons(),
        };
        match &self.content {
            Content::Scalar { .. } => Ok(()),
            Content::List(items) => items.iter().try_for_each(Self::check_colons),
            Content::Map(entries) => entries.iter().try_for_each(check),
        }
    }

    pub fn one_or_many(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self, what: &str) -> Result<&[Entry], Mistake> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ => Err(self.unexpected(what, "a mapping of `key: value` pairs")),
        }
    }
}

/// A mapping whose keys are all known.
pub struct Fields<'a>(Vec<(&'static str, &'a Node)>);

impl<'a> Fields<'a> {
    /// Each of `known` is a key, then its other spellings, with `|` between.
    pub fn new(node: &'a Node, what: &str, known: &[&'static str]) -> Result<Self, Mistake> {
        let name = |spellings: &&'static str| spellings.split('|').next().unwrap_or(spellings);
        let mut fields = Vec::new();
        for Entry { key, line, node } in node.entries(what)? {
            let typed = keyword(key);
            let found = known
                .iter()
                .find(|it| it.split('|').any(|spelling| spelling == typed));
            let Some(found) = found.map(name) else {
                let problem = unknown("key", key, &known.iter().map(name).collect::<Vec<_>>());
                return Err(Mistake::at(*line, format!("in {what}, {problem}")));
            };
            if fields.iter().any(|(earlier, _)| *earlier == found) {
                return Err(Mistake::at(
                    *line,
                    format!("{found:?} is given twice; remove one"),
                ));
            }
            fields.push((found, node));
        }
        Ok(Self(fields))
    }

    /// `None` also if it is left empty, or is Python's `None`.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        let (_, node) = self.0.iter().find(|(name, _)| *name == key)?;
        Some(*node).filter(|node| !node.is_null() && !matches!(node.text(key), Ok("None" | "")))
    }

    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node, &str) -> Result<T, Mistake>,
    ) -> Result<Option<T>, Mistake> {
        self.get(key).map(|node| read(node, key)).transpose()
    }

    /// Leaves the default in `slot` unless the key is given.
    pub fn set<T>(
        &self,
        key: &str,
        slot: &mut T,
        read: impl FnOnce(&'a Node, &str) -> Result<T, Mistake>,
    ) -> Result<(), Mistake> {
        if let Some(value) = self.read(key, read)? {
            *slot = value;
        }
        Ok(())
    }
}
