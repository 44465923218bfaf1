//! A built-in searcher that Python calls itself: from a subclass, from a wrapper, or by hand.

use std::sync::Mutex;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tunery_core::result::{TRAINING_ITERATION, TrialResult};
use tunery_search::searcher::{Observation, Outcome, SearchContext};
use tunery_search::{Objective, Searcher, SearcherSpec, Suggestion, TrialId, Value};

use super::{lock, refusal};
use crate::space::PySpace;
use crate::value::{from_python_in, to_config, to_metrics, to_python, to_value, to_value_in};

#[pyclass(module = "tunery._native", frozen)]
pub struct AskTell {
    searcher: Mutex<Box<dyn Searcher>>,
    objectives: Vec<Objective>,
    objects: Py<PyAny>,
}

#[pymethods]
impl AskTell {
    #[new]
    fn new(
        spec: &Bound<'_, PyAny>,
        space: PyRef<'_, PySpace>,
        objects: &Bound<'_, PyAny>,
        seed: u64,
        num_samples: Option<u64>,
        prunes: bool,
    ) -> PyResult<Self> {
        let spec: SearcherSpec = from_python_in(spec, Some(objects))?;
        let context = SearchContext {
            space: &space.0,
            objectives: &spec.objectives,
            seed,
            num_samples,
            prunes,
        };
        Ok(Self {
            searcher: Mutex::new(spec.build(context).map_err(refusal)?),
            objectives: spec.objectives,
            objects: objects.clone().unbind(),
        })
    }

    /// A config and the searcher's note on it; `None` for "not now"; or why it is finished.
    fn suggest<'py>(
        &self,
        py: Python<'py>,
        trial: u32,
        sample: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let answer = py.detach(|| lock(&self.searcher).suggest(TrialId(trial), sample));
        match answer.map_err(refusal)? {
            Suggestion::Config { config, note } => {
                let config = to_config(py, &config, Some(self.objects.bind(py)))?;
                (config, to_python(py, &note.into(), None)?).into_bound_py_any(py)
            }
            Suggestion::NotNow => Ok(py.None().into_bound(py)),
            Suggestion::Finished { reason } => reason.into_bound_py_any(py),
        }
    }

    fn added(
        &self,
        trial: u32,
        config: &Bound<'_, PyAny>,
        note: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let config = to_value_in(config, Some(self.objects.bind(config.py())))?;
        let note = Some(to_value(note)?).filter(|note| *note != Value::Null);
        lock(&self.searcher).on_trial_added(TrialId(trial), &config, note.as_ref());
        Ok(())
    }

    fn reported(&self, trial: u32, metrics: &Bound<'_, PyAny>) -> PyResult<()> {
        let result = TrialResult {
            metrics: to_metrics(metrics)?,
            iteration: 1,
            ..Default::default()
        };
        if let Some(losses) = result.losses(&self.objectives) {
            let resource = result.number(TRAINING_ITERATION).unwrap_or(1.0);
            lock(&self.searcher).on_result(TrialId(trial), &Observation { resource, losses });
        }
        Ok(())
    }

    /// Like `reported`, with one score for each objective.
    fn scored(&self, trial: u32, resource: f64, scores: Vec<Option<f64>>) {
        let score = |place: usize| scores.get(place).copied().flatten();
        let objectives = self.objectives.iter().enumerate();
        let losses = objectives
            .map(|(place, it)| it.mode.loss(score(place)))
            .collect();
        lock(&self.searcher).on_result(TrialId(trial), &Observation { resource, losses });
    }

    fn ended(&self, trial: u32, failed: bool, pruned: bool) {
        let outcome = match (failed, pruned) {
            (true, _) => Outcome::Failed,
            (false, true) => Outcome::Pruned,
            (false, false) => Outcome::Completed,
        };
        lock(&self.searcher).on_trial_ended(TrialId(trial), outcome);
    }
}
