//! `progress.csv`: a row for each result, and a column for every key that any result has had.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};

use tunery_search::Value;

use super::json;

#[derive(Default)]
pub(super) struct Columns {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// A key's column, which is new if need be. It is mostly the one that is `expected`.
    pub fn place(&mut self, key: &str, expected: usize) -> usize {
        if self.names.get(expected).is_some_and(|name| name == key) {
            return expected;
        }
        if expected == self.names.len() && self.places.is_empty() && expected < 64 {
            // Most trials repeat a few keys in one order, and never need the index.
            if !self.names.iter().any(|name| name == key) {
                self.names.push(key.into());
                return expected;
            }
        }
        let unindexed = self.names.iter().enumerate().skip(self.places.len());
        self.places
            .extend(unindexed.map(|(place, name)| (name.clone(), place)));
        self.places.get(key).copied().unwrap_or_else(|| {
            self.names.push(key.into());
            self.names.len() - 1
        })
    }

    pub fn header(&self, to: &mut Vec<u8>) {
        for name in &self.names {
            text(name, to);
            to.push(b',');
        }
        to.pop();
        to.push(b'\n');
    }
}

/// Writes cells, given with their columns, as a row of `width` columns.
pub(super) fn row(cells: &mut [(usize, &Value)], width: usize, to: &mut Vec<u8>) {
    cells.sort_by_key(|cell| cell.0);
    let mut column = 0;
    for same in cells.chunk_by(|a, b| a.0 == b.0) {
        let (place, value) = same[same.len() - 1];
        to.resize(to.len() + place - column, b',');
        column = place;
        cell(value, to);
    }
    to.resize(to.len() + width.saturating_sub(column + 1), b',');
    to.push(b'\n');
}

fn cell(value: &Value, to: &mut Vec<u8>) {
    match value {
        Value::Null => {}
        Value::Int(int) => json::number(int, to),
        Value::Float(float) if float.is_finite() => json::number(float, to),
        Value::Float(_) | Value::BigInt(_) | Value::Bool(_) => drop(write!(to, "{value}")),
        Value::Str(string) => text(string, to),
        _ => text(&value.to_string(), to),
    }
}

fn text(text: &str, to: &mut Vec<u8>) {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && text.len() > 1
        && text.parse::<f64>().is_err();
    let quoted = text
        .bytes()
        .any(|it| matches!(it, b',' | b'"' | b'\n' | b'\r'));
    to.extend(quoted.then_some(b'"'));
    // The apostrophe keeps a spreadsheet from running it.
    to.extend(is_formula.then_some(b'\''));
    match quoted {
        true => to.extend(text.replace('"', "\"\"").bytes().chain([b'"'])),
        false => to.extend(text.as_bytes()),
    }
}

/// Reads a row, which may span lines, and gives its length: 0 at the end.
pub(super) fn read_row(from: &mut dyn BufRead, row: &mut Vec<u8>) -> io::Result<usize> {
    row.clear();
    let mut quotes = 0;
    loop {
        let read = from.read_until(b'\n', row)?;
        quotes += memchr::memchr_iter(b'"', &row[row.len() - read..]).count();
        if read == 0 || quotes % 2 == 0 {
            return Ok(row.len());
        }
    }
}

/// Copies a table under a new `header`, adding empty cells to its rows.
pub(super) fn widen(
    from: &mut dyn BufRead,
    header: &[u8],
    added: usize,
    to: &mut impl Write,
) -> io::Result<()> {
    let mut row = Vec::new();
    read_row(from, &mut row)?;
    to.write_all(header)?;
    while read_row(from, &mut row)? > 0 {
        row.pop();
        row.resize(row.len() + added, b',');
        row.push(b'\n');
        to.write_all(&row)?;
    }
    to.flush()
}
