//! Reads TOML into a tree.

use toml::de::{DeTable, DeValue};
use tunery_search::Value;

use super::{Content, DEEPEST, Entry, Mistake, Node, line_at, too_deep};

pub fn parse(text: &str) -> Result<Node, Mistake> {
    let table = DeTable::parse(text).map_err(|error| {
        let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        Mistake::at(line, format!("this is not valid TOML: {}", error.message()))
    })?;
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    convert(&DeValue::Table(table.into_inner()), 0, 0, &line_ends)
}

fn convert(
    value: &DeValue,
    offset: usize,
    depth: usize,
    line_ends: &[usize],
) -> Result<Node, Mistake> {
    let line_of = |offset| 1 + line_ends.partition_point(|end| *end < offset);
    let line = line_of(offset);
    let inner = |value: &toml::Spanned<DeValue>| {
        convert(value.get_ref(), value.span().start, depth + 1, line_ends)
    };
    let number = |value: Option<Value>, text: String| match value {
        Some(value) => Ok(Node::scalar(line, value, text)),
        None => Err(Mistake::at(line, format!("{text} is out of range"))),
    };
    let content = match value {
        DeValue::String(text) => return Ok(Node::scalar(line, (**text).into(), &**text)),
        DeValue::Boolean(flag) => return Ok(Node::scalar(line, (*flag).into(), flag.to_string())),
        DeValue::Datetime(date) => {
            return Ok(Node::scalar(
                line,
                date.to_string().into(),
                date.to_string(),
            ));
        }
        DeValue::Integer(it) => {
            let value = i64::from_str_radix(it.as_str(), it.radix()).ok();
            return number(value.map(Value::Int), it.to_string());
        }
        DeValue::Float(it) => {
            return number(it.as_str().parse().ok().map(Value::Float), it.to_string());
        }
        _ if depth >= DEEPEST => return Err(too_deep(line)),
        DeValue::Array(items) => Content::List(items.iter().map(inner).collect::<Result<_, _>>()?),
        DeValue::Table(table) => {
            // The order of parameters decides what a seed draws, so it is the file's in every format.
            let mut pairs: Vec<_> = table.iter().collect();
            pairs.sort_by_key(|(key, _)| key.span().start);
            let entries = pairs.into_iter().map(|(key, value)| {
                Ok(Entry {
                    key: key.get_ref().to_string(),
                    line: line_of(key.span().start),
                    node: inner(value)?,
                })
            });
            Content::Map(entries.collect::<Result<_, Mistake>>()?)
        }
    };
    Ok(Node {
        line,
        content,
        is_folded: false,
    })
}
