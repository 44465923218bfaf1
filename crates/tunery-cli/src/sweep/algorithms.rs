//! A sweep's metrics, searcher, scheduler and stoppers. Each is built once here, to check it.

use std::path::Path;

use tunery_core::scheduler::Fidelity;
use tunery_core::spec::{ExperimentSpec, SchedulerSpec, StopperSpec};
use tunery_search::options::unknown;
use tunery_search::{Map, Mode, Objective, SearcherSpec, Value};

use super::Mistake;
use super::document::{Content, Entry, Node};
use super::fields::{Fields, flag_word, keyword};
use super::space::read_mutations;

/// The Python API's names, without underscores and case, where the engine has a shorter one.
const PYTHON_NAMES: [(&str, &str); 14] = [
    ("asynchyperband", "asha"),
    ("medianstopping", "median"),
    ("medianstoppingrule", "median"),
    ("hyperbandforbohb", "hb_bohb"),
    ("populationbasedtraining", "pbt"),
    ("populationbasedtrainingreplay", "pbt_replay"),
    ("resourcechanging", "resource_changing"),
    ("variantgenerator", "random"),
    ("basicvariantgenerator", "random"),
    ("tunebohb", "bohb"),
    ("cmaes", "cmaes"),
    ("maximumiteration", "max_iterations"),
    ("trialplateau", "trial_plateau"),
    ("experimentplateau", "experiment_plateau"),
];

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

pub fn read(fields: &Fields, spec: &mut ExperimentSpec, directory: &Path) -> Result<(), Mistake> {
    let mut fidelity = Fidelity::default();
    if let Some(node) = fields.get("scheduler") {
        let mut named = Named::read(node, "scheduler")?;
        spec.scheduler = named.scheduler(directory)?;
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
        _ if keyword(key) == "max_iterations" => Err(node.mistake(
            "max_iterations is a stopper's name, not a metric; write {training_iteration: N}",
        )),
        _ if keyword(key) == "timeout" && node.as_number().is_some() => Err(node.mistake(
            "timeout is a stopper's name, not a metric; write {name: timeout, timeout: SECONDS}",
        )),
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
            name: engine_name(name),
            line,
            entries: entries.into_iter().collect(),
        }
    }

    fn take(&mut self, key: &str) -> Option<&'a Node> {
        let position = self.entries.iter().position(|it| keyword(&it.key) == key)?;
        Some(&self.entries.remove(position).node)
    }

    fn take_objectives(&mut self) -> Result<Vec<Objective>, Mistake> {
        objectives(self.take("metric"), self.take("mode"))
    }

    fn scheduler(&mut self, directory: &Path) -> Result<SchedulerSpec, Mistake> {
        let objectives = self.take_objectives()?;
        let mut own = |name: &str, key| (self.name == name).then(|| self.take(key)).flatten();
        let policy = own("pbt_replay", "policy_file");
        let base =
            own("resource_changing", "base_scheduler").or_else(|| own("resource_changing", "base"));
        let mut options = self.options()?;
        if let Some(node) = policy {
            options.insert("policy", read_policy(node, directory)?);
        }
        if let Some(node) = base {
            let base = Named::read(node, "base_scheduler")?.scheduler(directory)?;
            let base =
                serde_json::to_string(&base).and_then(|json| serde_json::from_str::<Value>(&json));
            options.insert("base", base.map_err(|error| node.mistake(error))?);
        }
        let name = self.name.clone();
        Ok(SchedulerSpec {
            name,
            options,
            objectives,
        })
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

/// `ASHAScheduler` is `asha`, and `TPESearch` is `tpe`.
fn engine_name(typed: &str) -> String {
    let name = keyword(typed);
    let mut stems = ["scheduler", "search", "stopper"]
        .into_iter()
        .filter_map(|it| name.strip_suffix(it));
    let stem = stems
        .next()
        .filter(|it| !it.is_empty())
        .unwrap_or(&name)
        .trim_end_matches('_');
    let known = PYTHON_NAMES
        .iter()
        .find(|(python, _)| *python == stem.replace('_', ""));
    known.map_or(stem, |(_, name)| name).to_owned()
}

/// The rows of a PBT policy log, which holds one JSON array on each line.
fn read_policy(node: &Node, directory: &Path) -> Result<Vec<Value>, Mistake> {
    let path = directory.join(node.text("policy_file")?);
    let cannot =
        |problem: String| node.mistake(format!("cannot read {}: {problem}", path.display()));
    let text = std::fs::read_to_string(&path).map_err(|error| cannot(error.to_string()))?;
    let rows = text.lines().map(str::trim).filter(|line| !line.is_empty());
    rows.map(|row| super::typed_value(row).map_err(cannot))
        .collect()
}
