//! A user's searcher. It hears of results through the hooks, which have them whole.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;
use tunery_search::random::{Stream, stream};
use tunery_search::{SearchError, Searcher, Space, Suggestion, TrialId, Value};

use super::Bridge;
use crate::value::to_value_in;

pub(super) struct UsersSearcher {
    pub bridge: Bridge,
    pub driver: Py<PyAny>,
    pub space: Space,
}

impl Searcher for UsersSearcher {
    fn suggest(&mut self, trial: TrialId, _: u64) -> Result<Suggestion, SearchError> {
        let (label, seed) = {
            let identity = &self.bridge.facts().identity;
            (identity.label(trial), identity.seed())
        };
        let answer = self.bridge.enter(|py| {
            let answer = self
                .driver
                .bind(py)
                .call_method1(intern!(py, "suggest"), (label,))?;
            if answer.is_none() {
                return Ok(Suggestion::NotNow);
            }
            if answer.is_instance_of::<PyString>() {
                return Ok(Suggestion::Finished {
                    reason: answer.extract()?,
                });
            }
            let suggested = to_value_in(&answer, Some(self.bridge.objects(py)))?;
            let mut random = stream(seed, "left open", trial.0.into());
            let config = lay_over(&self.space, suggested, &mut random);
            Ok(Suggestion::Config { config, note: None })
        });
        answer.map_err(|error| SearchError::Refused(error.0))
    }

    fn learns(&self) -> bool {
        false
    }
}

fn entries(value: Value) -> Result<Vec<(Value, Value)>, Value> {
    match value {
        Value::Map(map) => Ok(map.into_iter().map(|(k, v)| (Value::Str(k), v)).collect()),
        Value::Dict(pairs) => Ok(pairs),
        other => Err(other),
    }
}

/// The suggestion, with what it leaves out of the space's mappings drawn from the space.
///
/// A suggestion for a `choice` replaces it whole, so that other options' keys stay out.
fn lay_over(space: &Space, suggested: Value, random: &mut Stream) -> Value {
    let constants: Vec<_>;
    let parts = match space {
        Space::Map(parts) => parts,
        Space::Constant(value @ (Value::Map(_) | Value::Dict(_))) => {
            let pairs = entries(value.clone()).unwrap_or_default().into_iter();
            constants = pairs
                .map(|(key, value)| (key, Space::Constant(value)))
                .collect();
            &constants
        }
        _ => return suggested,
    };
    let mut given = match entries(suggested) {
        Ok(given) => given,
        Err(other) => return other,
    };
    let mut merged = Vec::with_capacity(parts.len() + given.len());
    for (key, part) in parts {
        let value = match given.iter().position(|(name, _)| name == key) {
            Some(place) => lay_over(part, given.remove(place).1, random),
            None => part.sample(random),
        };
        merged.push((key.clone(), value));
    }
    merged.extend(given);
    Value::from_pairs(merged)
}
