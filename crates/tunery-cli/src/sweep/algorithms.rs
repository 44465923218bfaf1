//! A sweep's metrics, searcher, scheduler and stoppers. Each is built once here, to check it.

use tunery_core::scheduler::Fidelity;
use tunery_core::spec::{ExperimentSpec, SchedulerSpec, StopperSpec};
use tunery_search::options::unknown;
use tunery_search::{Map, Mode, Objective, SearcherSpec, Value};

use super::Mistake;
use super::document::{Content, Entry, Node};
use super::fields::{Fields, flag_word, keyword};
use super::space::read_mutations;

pub fn read_mode(node: &Node, key: &str) -> Result<Mode, Mistake> {
    match keyword(node.text(key)?).as_str() {
        "min" | "minimize" | "minimise" | "minimum" => Ok(Mode::Min),
        "max" | "maximize" | "maximise" | "maximum" => Ok(Mode::Max),
        other => Err(node.mistake(unknown("mode", other, &["min", "max"]))),
    }
}

pub fn read_objectives(fields: &Fields) -> Result<Vec<Objective>, Mistake> {
    objectives(fields.get("metric"), fields.get("mode"))
}

fn objectives(metric: Option<&Node>, mode: Option<&Node>) -> Result<Vec<Objective>, Mistake> {
    let (metrics, modes) = match (metric, mode) {
        (None, None) => return Ok(Vec::new()),
        (Some(metric), None) => {
            return Err(metric.mistake("a metric needs a mode; add `mode: min` or `mode: max`"));
        }
        (None, Some(mode)) => {
            return Err(mode.mistake("a mode needs a metric; add one, as in `metric: loss`"));
        }
        (Some(metric), Some(mode)) if metric.one_or_many().len() != mode.one_or_many().len() => {
            return Err(
                mode.mistake("there must be one mode for each metric, as in `mode: [min, max]`")
            );
        }
        (Some(metric), Some(mode)) => (metric.one_or_many(), mode.one_or_many()),
    };
    let objective = |(metric, mode): (&Node, &Node)| {
        Ok(Objective {
            metric: metric.text("a metric")?.trim().to_owned(),
            mode: read_mode(mode, "mode")?,
        })
    };
    metrics.iter().zip(modes).map(objective).collect()
}

pub fn read(fields: &Fields, spec: &mut ExperimentSpec) -> Result<(), Mistake> {
    let mut fidelity = Fidelity::default();
    if let Some(node) = fields.get("scheduler") {
        let mut named = Named::read(node, "scheduler")?;
        spec.scheduler = SchedulerSpec {
            objectives: named.take_objectives()?,
            options: named.options()?,
            name: named.name.clone(),
        };
        let scheduler = spec
            .scheduler
            .build(spec)
            .map_err(|error| named.blame(error))?;
        fidelity = scheduler.fidelity();
    }
    if let Some(node) = fields.get("search") {
        let mut named = Named::read(node, "search")?;
        spec.searcher = SearcherSpec {
            objectives: named.take_objectives()?,
            options: named.options()?,
            name: named.name.clone(),
        };
        spec.build_searcher(&fidelity)
            .map_err(|error| named.blame(error))?;
    }
    for node in fields.get("stop").map_or(&[][..], Node::one_or_many) {
        spec.stop.push(read_stopper(node)?);
    }
    Ok(())
}

/// A stopper by its `name`, or else thresholds by their metrics.
fn read_stopper(node: &Node) -> Result<StopperSpec, Mistake> {
    let is_name = |entry: &Entry| keyword(&entry.key) == "name" && entry.node.as_number().is_none();
    let (named, options) = match &node.content {
        Content::Map(entries) if !entries.iter().any(is_name) => {
            let named = Named {
                name: "thresholds".into(),
                line: node.line,
                entries: entries.iter().collect(),
            };
            (named, thresholds(entries)?)
        }
        _ => {
            let named = Named::read(node, "stop")?;
            let options = named.options()?;
            (named, options)
        }
    };
    let name = named.name.clone();
    let stopper = StopperSpec { name, options };
    stopper.build().map_err(|error| named.blame(error))?;
    Ok(stopper)
}

fn thresholds(entries: &[Entry]) -> Result<Map, Mistake> {
    let threshold = |Entry { key, node, .. }: &Entry| match node.to_value() {
        Value::Bool(flag) => Ok((key.clone(), Value::Bool(flag))),
        _ => Ok((key.clone(), Value::Float(node.number(key)?))),
    };
    entries.iter().map(threshold).collect()
}

/// `asha`, `{name: asha, max_t: 20}` or `{asha: {max_t: 20}}`.
struct Named<'a> {
    name: String,
    line: usize,
    entries: Vec<&'a Entry>,
}

impl<'a> Named<'a> {
    fn read(node: &'a Node, what: &str) -> Result<Self, Mistake> {
        let Content::Map(entries) = &node.content else {
            let refuse = |_| node.unexpected(what, "a name, or a mapping with a name and options");
            return Ok(Self::new(node.text(what).map_err(refuse)?, node.line, []));
        };
        match (
            entries.iter().find(|it| keyword(&it.key) == "name"),
            entries.as_slice(),
        ) {
            (Some(name), _) => {
                let options = entries.iter().filter(|it| !std::ptr::eq(*it, name));
                Ok(Self::new(name.node.text("name")?, name.line, options))
            }
            (
                None,
                [
                    Entry {
                        key,
                        line,
                        node:
                            Node {
                                content: Content::Map(options),
                                ..
                            },
                    },
                ],
            ) => Ok(Self::new(key, *line, options)),
            _ => Err(node.mistake(format!("{what} needs a `name` beside its options"))),
        }
    }

    fn new(name: &str, line: usize, entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        Self {
            name: keyword(name),
            line,
            entries: entries.into_iter().collect(),
        }
    }

    fn take_objectives(&mut self) -> Result<Vec<Objective>, Mistake> {
        let mut take = |key: &str| {
            let position = self.entries.iter().position(|it| keyword(&it.key) == key)?;
            Some(&self.entries.remove(position).node)
        };
        objectives(take("metric"), take("mode"))
    }

    fn options(&self) -> Result<Map, Mistake> {
        let mut options = Map::new();
        for Entry { key, line, node } in &self.entries {
            let key = keyword(key);
            if options.get(&key).is_some() {
                return Err(Mistake::at(
                    *line,
                    format!("{key:?} is given twice; remove one"),
                ));
            }
            options.insert(&key, read_option(&key, node)?);
        }
        Ok(options)
    }

    /// Puts a refusal on the line of the option that it mentions first, or else on the name's.
    fn blame(&self, error: impl ToString) -> Mistake {
        let problem = error.to_string();
        let mut words = problem.split(|it: char| !it.is_alphanumeric() && it != '_');
        let mentioned =
            words.find_map(|word| self.entries.iter().find(|it| keyword(&it.key) == word));
        Mistake::at(mentioned.map_or(self.line, |entry| entry.line), problem)
    }
}

fn read_option(key: &str, node: &Node) -> Result<Value, Mistake> {
    Ok(match (key, node.to_value()) {
        ("hyperparam_mutations", _) => read_mutations(node, key)?,
        ("mode", Value::Str(_)) => match read_mode(node, key)? {
            Mode::Min => "min".into(),
            Mode::Max => "max".into(),
        },
        ("metric" | "time_attr", value) => value,
        (_, Value::Str(text)) if text == "None" => Value::Null,
        (_, Value::Str(text)) => (node
            .as_number()
            .or_else(|| flag_word(&text).map(Value::Bool)))
        .unwrap_or(Value::Str(text)),
        (_, value) => value,
    })
}
