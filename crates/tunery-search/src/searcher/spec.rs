//! A searcher as plain data, which the journal holds and every front builds from.

use serde::{Deserialize, Serialize};

use super::limit::Limited;
use super::model::ModelSearch;
use super::random::RandomSearch;
use super::{SearchError, Searcher};
use crate::objective::Objective;
use crate::options::{Options, unknown};
use crate::space::Space;
use crate::value::{Map, Value};

/// A searcher's name and options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearcherSpec {
    /// `random`, `tpe` and so on; for a user's own searcher, the name of its class.
    pub name: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub options: Map,
    /// Empty for the experiment's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objectives: Vec<Objective>,
}

impl Default for SearcherSpec {
    fn default() -> Self {
        Self {
            name: "random".into(),
            options: Map::new(),
            objectives: Vec::new(),
        }
    }
}

/// What a searcher is told of its experiment.
#[derive(Clone, Copy, Debug)]
pub struct SearchContext<'a> {
    pub space: &'a Space,
    pub objectives: &'a [Objective],
    /// Used unless the options hold a `seed`.
    pub seed: u64,
    /// `None` if unbounded.
    pub num_samples: Option<u64>,
    /// Whether a scheduler cuts trials short.
    pub prunes: bool,
}

impl SearcherSpec {
    /// Whether it has `points_to_evaluate` that `earlier` lacks.
    pub fn adds_points_to(&self, earlier: &Self) -> bool {
        fn points(spec: &SearcherSpec) -> &[Value] {
            match spec.options.get("points_to_evaluate") {
                Some(Value::List(points) | Value::Tuple(points)) => points,
                _ => &[],
            }
        }
        points(self).iter().any(|it| !points(earlier).contains(it))
    }

    /// The names of the built-in searchers.
    pub const NAMES: &[&str] = &["random", "auto", "tpe", "gp", "cmaes", "sobol", "bohb"];

    /// Builds the built-in searcher of this name, once the space and the options prove sound.
    pub fn build(&self, context: SearchContext) -> Result<Box<dyn Searcher>, SearchError> {
        let owner = format!("the {} searcher", self.name);
        let mut options = Options::new(&owner, &self.options);
        context.space.validate()?;
        let context = SearchContext {
            objectives: if self.objectives.is_empty() {
                context.objectives
            } else {
                &self.objectives
            },
            seed: options.whole("seed", 0)?.unwrap_or(context.seed),
            ..context
        };
        let max_concurrent = options.whole("max_concurrent", 0)?.unwrap_or(0);
        let searcher: Box<dyn Searcher> = match self.name.as_str() {
            "random" => Box::new(RandomSearch::new(context, &mut options)?),
            name => match ModelSearch::new(name, context, &mut options)? {
                Some(searcher) => Box::new(searcher),
                None => return Err(SearchError::Refused(unknown("searcher", name, Self::NAMES))),
            },
        };
        options.finish()?;
        Ok(match max_concurrent {
            0 => searcher,
            limit => Box::new(Limited::new(searcher, limit)),
        })
    }
}
