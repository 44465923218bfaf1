//! Reads YAML, and JSON as a form of it, into a tree of bounded depth and size.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, StructureStyle};
use tunery_search::Value;

use super::{
    Content, DEEPEST, Entry, MOST_NODES, Mistake, Node, plain_value, too_deep, typed_number,
};

const MERGE_KEY: &str = "<<";

pub fn parse(text: &str) -> Result<Node, Mistake> {
    let mut reader = Reader {
        text,
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        weight: 0,
    };
    let mut root: Option<Node> = None;
    while let Some((event, line)) = reader.next()? {
        if !event.is_node() {
            continue;
        }
        let node = reader.node(event, line, 0)?;
        if !node.is_null() && root.replace(node).is_some() {
            let problem = "a second document starts here; a sweep file holds one sweep";
            return Err(Mistake::at(line, problem));
        }
    }
    root.ok_or_else(|| Mistake::whole("the file is empty; a sweep needs at least a command"))
}

/// Blanks out `//` and `/* */` comments, which editors allow in JSON, and keeps the lines.
pub fn without_json_comments(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let (mut rest, mut quote, mut escaped) = (text, None, false);
    while let Some(character) = rest.chars().next() {
        let comment = match rest.as_bytes() {
            _ if quote.is_some() => None,
            [b'/', b'/', ..] => Some(rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
            _ => None,
        };
        if let Some(length) = comment {
            plain.extend(rest[..length].matches('\n'));
            rest = &rest[length..];
            continue;
        }
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character && !escaped => quote = None,
            _ => {}
        }
        escaped = !escaped && character == '\\';
        plain.push(if character == '\t' && quote.is_none() {
            ' '
        } else {
            character
        });
        rest = &rest[character.len_utf8()..];
    }
    plain
}

/// What is wrong with an unquoted item between brackets, which YAML would take for text.
fn slip_in_list(text: &str) -> Option<String> {
    if text.contains(' ') && text.split_whitespace().all(|it| typed_number(it).is_some()) {
        Some(format!("a comma is missing in `{text}`"))
    } else if text.starts_with('(') && !text.contains(')') {
        Some(format!(
            "`{text}` opens a tuple; write it with brackets, as in [64, 32]"
        ))
    } else {
        None
    }
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    weight: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Option<(Event<'a>, usize)>, Mistake> {
        let next = self.parser.next().transpose();
        let next = next.map_err(|error| self.explain(&error))?;
        Ok(next.map(|(event, span)| (event, span.start.line())))
    }

    fn explain(&self, error: &ScanError) -> Mistake {
        let line = error.marker().line();
        let typed = self
            .text
            .lines()
            .nth(line.saturating_sub(1))
            .unwrap_or_default();
        let indent = &typed[..typed.len() - typed.trim_start().len()];
        let advice = if indent.contains(|it| it != ' ') {
            "; indent with plain spaces"
        } else if typed.contains("tunery:") || typed.trim_start().starts_with("command") {
            "; a command that holds `: `, brackets or quotes is safest on a line of its own, after `command: >`"
        } else if typed.contains(":[") || typed.contains(":{") {
            "; a space must follow each colon"
        } else if typed.contains('\\') {
            "; put text with backslashes in single quotes (in JSON, double the backslashes)"
        } else {
            ""
        };
        Mistake::at(
            line,
            format!("this cannot be read: {}{advice}", error.info()),
        )
    }

    /// The next key or value of the mapping that is open, or `None` at its end.
    fn item(&mut self, depth: usize) -> Result<Option<Node>, Mistake> {
        match self.next()? {
            Some((event, line)) if event.is_node() => self.node(event, line, depth).map(Some),
            _ => Ok(None),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, Mistake> {
        if let Some(anchor) = event.alias_id() {
            let circular = || Mistake::at(line, "an alias cannot stand inside what it names");
            let node = self.anchors.get(&anchor).ok_or_else(circular)?.clone();
            let (levels, weight) = node.measure();
            self.spend(weight, line)?;
            return if depth + levels > DEEPEST {
                Err(too_deep(line))
            } else {
                Ok(node)
            };
        }
        self.spend(1, line)?;
        if let Some(tag) = event.tag().filter(|tag| tag.core_suffix().is_none()) {
            let problem = format!(
                "the tag {} means nothing in a sweep file; remove it",
                tag.original()
            );
            return Err(Mistake::at(line, problem));
        }
        let content = match &event {
            // The parser spells what was left out as `~`.
            Event::Scalar {
                style: ScalarStyle::Plain { implicit: true, .. },
                tag: None,
                ..
            } => Content::Scalar {
                value: Value::Null,
                text: String::new(),
            },
            Event::Scalar {
                value: text, style, ..
            } => {
                let value = match (event.tag().and_then(|tag| tag.core_suffix()), style) {
                    (Some("float"), _) => plain_value(text)
                        .as_f64()
                        .map_or((**text).into(), Value::Float),
                    (Some("int" | "bool" | "null"), _) | (None, ScalarStyle::Plain { .. }) => {
                        plain_value(text)
                    }
                    _ => (**text).into(),
                };
                let text = text.to_string();
                Content::Scalar { value, text }
            }
            _ if depth >= DEEPEST => return Err(too_deep(line)),
            Event::SequenceStart { style, .. } => Content::List(self.items(style, depth + 1)?),
            _ => Content::Map(self.entries(depth + 1)?),
        };
        let is_folded = matches!(
            event,
            Event::Scalar {
                style: ScalarStyle::Folded { .. },
                ..
            }
        );
        let node = Node {
            line,
            content,
            is_folded,
        };
        if let Some(anchor) = event.anchor_id() {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn items(&mut self, style: &StructureStyle, depth: usize) -> Result<Vec<Node>, Mistake> {
        let mut items = Vec::new();
        while let Some((event, line)) = self.next()?.filter(|(event, _)| event.is_node()) {
            if let Event::Scalar {
                value: text,
                style: ScalarStyle::Plain { .. },
                ..
            } = &event
                && *style == StructureStyle::Flow
                && let Some(slip) = slip_in_list(text)
            {
                let problem = format!("{slip} (if that is one text, put it in quotes)");
                return Err(Mistake::at(line, problem));
            }
            items.push(self.node(event, line, depth)?);
        }
        Ok(items)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Mistake> {
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(Node { line, content, .. }) = self.item(depth)? {
            let Content::Scalar { text: key, .. } = content else {
                return Err(Mistake::at(
                    line,
                    "a key must be text; put quotes around braces",
                ));
            };
            let Some(node) = self.item(depth)? else { break };
            if key == MERGE_KEY {
                for source in node.one_or_many() {
                    merged.extend_from_slice(source.entries("what `<<` merges")?);
                }
            } else if keys.insert(key.clone()) {
                entries.push(Entry { key, line, node });
            } else {
                return Err(Mistake::at(
                    line,
                    format!("{key:?} is given twice; remove one"),
                ));
            }
        }
        entries.extend(
            merged
                .into_iter()
                .filter(|entry| keys.insert(entry.key.clone())),
        );
        Ok(entries)
    }

    fn spend(&mut self, weight: usize, line: usize) -> Result<(), Mistake> {
        self.weight += weight;
        if self.weight <= MOST_NODES {
            return Ok(());
        }
        let problem =
            format!("a sweep file can hold {MOST_NODES} values at most, aliases expanded");
        Err(Mistake::at(line, problem))
    }
}
