//! A searcher as plain data, which the journal holds and every front builds from.

use serde::{Deserialize, Serialize};

use crate::objective::Objective;
use crate::space::Space;
use crate::value::Map;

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
    /// Whether a scheduler cuts trials short, and the resource of a full training if known.
    pub prunes: bool,
    pub max_resource: Option<f64>,
}
