//! Callbacks, the finishing of new trials, and telling Python what its saved state has missed.

use std::collections::BTreeSet;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use tunery_core::hooks::{HookResult, Hooks, NewTrial, TrialEvent};
use tunery_core::ids::TrialId;
use tunery_core::record::{EndCause, Origin, Record, Requeue, ResultRecord, Verdict};
use tunery_core::resources::{Bundle, Resources};
use tunery_core::result::{DONE, RESERVED_KEYS, TrialResult};
use tunery_core::state::ExperimentState;
use tunery_search::Value;

use super::Bridge;
use super::scheduler::decision_name;
use crate::results::ExperimentView;
use crate::value::{from_python, to_metrics, to_value_in};

/// Which of the front's methods have anything to do.
#[derive(FromPyObject)]
pub(super) struct Wants {
    /// Whether Python reads trials while the experiment runs.
    trials: bool,
    results: bool,
    events: BTreeSet<String>,
    resolving: bool,
    naming: bool,
    resources: bool,
    resources_on_resume: bool,
    /// The position from which earlier runs' records are news to some saved state.
    replay_from: Option<u64>,
}

pub(super) struct FrontHooks {
    bridge: Bridge,
    wants: Wants,
    view: Py<ExperimentView>,
    view_follows: bool,
    earlier_runs: u32,
    /// Trials that are pending or paused.
    waiting: BTreeSet<TrialId>,
}

impl FrontHooks {
    pub fn new(py: Python<'_>, bridge: Bridge, earlier_runs: u32) -> PyResult<Self> {
        let front = bridge.front(py);
        Ok(Self {
            wants: front.call_method0("wants")?.extract()?,
            view: front
                .getattr("view")?
                .cast_into::<ExperimentView>()?
                .unbind(),
            view_follows: false,
            earlier_runs,
            waiting: BTreeSet::new(),
            bridge,
        })
    }

    fn weigh(&self, state: &ExperimentState, record: &Record) {
        let facts = || self.bridge.facts();
        match record {
            Record::RunStarted(_) => facts().held = Bundle::default(),
            Record::AttemptStarted(started) => facts().held.add(&started.resources.total()),
            Record::AttemptEnded { attempt, .. } => {
                if let Some(ended) = state.trial(attempt.trial).attempts.last() {
                    facts().held.subtract(&ended.resources.total());
                }
            }
            _ => {}
        }
    }

    /// Returns the record's position.
    fn count(&mut self, state: &ExperimentState, record: &Record) -> u64 {
        let mut facts = self.bridge.facts();
        match record {
            Record::RunEnded(_) => facts.is_ending = true,
            Record::RunStarted(_) => {
                facts.is_ending = false;
                facts.identity.experiment_id = state.experiment_id.clone();
                facts.identity.spec.seed = state.spec.seed;
            }
            Record::TrialAdded(added) => drop(self.waiting.insert(added.trial)),
            Record::TrialPaused { trial, .. } | Record::TrialQueued { trial, .. } => {
                self.waiting.insert(*trial);
            }
            Record::AttemptStarted(started) => drop(self.waiting.remove(&started.attempt.trial)),
            Record::TrialEnded { trial, .. } => facts.removed = self.waiting.take(trial),
            // The store writes some of these when no hook is left to count them.
            Record::ViewsWritten { .. } => return facts.position,
            _ => {}
        }
        facts.position += 1;
        facts.position - 1
    }

    fn replay(&self, state: &ExperimentState, record: &Record, position: u64) -> HookResult {
        let (trial, event) = match record {
            Record::Result(reported) => return self.replay_result(state, reported, position),
            Record::TrialAdded(added) if added.origin == Origin::Searcher => {
                (added.trial, "suggested")
            }
            Record::TrialAdded(added) => (added.trial, "added"),
            Record::AttemptStarted(started) => (started.attempt.trial, "started"),
            Record::CheckpointStaged { checkpoint, .. } => (checkpoint.trial, "saved"),
            Record::TrialQueued {
                trial,
                why: Requeue::Retry,
            } => (*trial, "retrying"),
            Record::TrialQueued {
                trial,
                why: Requeue::Reopened,
            } => (*trial, "added"),
            Record::TrialEnded { trial, ending } => {
                let failed = ending.cause == EndCause::Failed;
                let event = if failed {
                    TrialEvent::Failed
                } else {
                    TrialEvent::Completed
                };
                (*trial, self.bridge.event_name(*trial, event))
            }
            _ => return Ok(()),
        };
        self.bridge.enter(|py| {
            self.bridge
                .front(py)
                .call_method1("replay_event", (position, trial.0, event))
                .map(drop)
        })
    }

    fn replay_result(
        &self,
        state: &ExperimentState,
        reported: &ResultRecord,
        position: u64,
    ) -> HookResult {
        let trial = state.trial(reported.attempt.trial);
        let scheduled = match &reported.verdict {
            Some(Verdict::Stop(it)) => {
                matches!(it.cause, EndCause::Pruned | EndCause::FullyTrained)
            }
            _ => true,
        };
        let decision = scheduled.then(|| decision_name(&reported.verdict));
        self.bridge.enter(|py| {
            let result = self
                .bridge
                .nested_result(py, &state.describe(trial, &reported.result))?;
            let arguments = (position, trial.id.0, result, decision);
            self.bridge
                .front(py)
                .call_method1("replay_result", arguments)
                .map(drop)
        })
    }

    fn resources(&self, py: Python<'_>, config: &Value) -> PyResult<Option<Arc<Resources>>> {
        let config = (self.bridge.config(py, config)?,);
        let request = self
            .bridge
            .front(py)
            .call_method1(intern!(py, "resources_for"), config)?;
        Ok(from_python::<Option<Resources>>(&request)?.map(Arc::new))
    }

    fn prepare(&self, py: Python<'_>, state: &ExperimentState, new: &mut NewTrial) -> PyResult<()> {
        let front = self.bridge.front(py);
        if self.wants.resolving {
            let arguments = (
                self.bridge.config(py, &new.config)?,
                state.seed(),
                new.trial.0,
            );
            let config = front.call_method1(intern!(py, "resolve"), arguments)?;
            new.config = to_value_in(&config, Some(self.bridge.objects(py)))?;
        }
        if self.wants.resources {
            new.resources = self.resources(py, &new.config)?;
        }
        if self.wants.naming {
            let varied = state.varied_parameters(&new.config).into_iter();
            let varied = varied.map(|(path, value)| (path, value.clone())).collect();
            let arguments = (
                state.label(new.trial),
                self.bridge.config(py, &new.config)?,
                self.bridge.nested_result(py, &varied)?,
                state.experiment_tag(new.trial, &new.config),
            );
            (new.name, new.directory) = front.call_method1("name_trial", arguments)?.extract()?;
        }
        Ok(())
    }
}

/// Carries what callbacks did to `edited`, a shallow copy of `original`, over to the result.
fn keep_edits(
    original: &Bound<'_, PyDict>,
    edited: &Bound<'_, PyDict>,
    result: &mut TrialResult,
) -> PyResult<()> {
    let changed = PyDict::new(edited.py());
    let mut kept = 0;
    for (key, value) in edited.iter() {
        let before = original.get_item(&key)?;
        kept += usize::from(before.is_some());
        let may_have_changed = value.is_instance_of::<PyDict>() || value.is_instance_of::<PyList>();
        if may_have_changed || before.is_none_or(|before| !before.is(&value)) {
            let name = key.cast::<PyString>().ok().and_then(|it| it.to_cow().ok());
            if name.is_none_or(|name| !RESERVED_KEYS.contains(&&*name)) {
                changed.set_item(key, value)?;
            }
        }
    }
    if kept < original.len() {
        for key in original.keys() {
            if !edited.contains(&key)? {
                result.metrics.remove(&key.extract::<String>()?);
            }
        }
    }
    for (key, value) in to_metrics(&changed)? {
        match key.as_str() {
            DONE => result.done |= value.is_truthy(),
            _ => result.metrics.insert(&key, value),
        }
    }
    Ok(())
}

impl Hooks for FrontHooks {
    fn observe(&mut self, state: &ExperimentState, record: &Record) {
        self.weigh(state, record);
        if !self.wants.trials {
            return;
        }
        let position = self.count(state, record);
        let is_live = state.runs > self.earlier_runs;
        if !is_live && self.wants.replay_from.is_none_or(|from| position < from) {
            return;
        }
        match std::mem::replace(&mut self.view_follows, true) {
            true => self.view.get().observe(state, record),
            false => self.view.get().follow(state),
        }
        // The bridge keeps an exception, and the runner looks for one once it has started.
        let _ = match record {
            Record::RunStarted(_) if is_live => self.bridge.enter(|py| {
                self.bridge
                    .front(py)
                    .call_method1("begin", (state.planned_trials,))
                    .map(drop)
            }),
            _ if is_live => Ok(()),
            _ => self.replay(state, record, position),
        };
    }

    fn prepare_trial(&mut self, state: &ExperimentState, trial: &mut NewTrial) -> HookResult {
        if !(self.wants.resolving || self.wants.resources || self.wants.naming) {
            return Ok(());
        }
        self.bridge.enter(|py| self.prepare(py, state, trial))
    }

    fn resources_on_resume(
        &mut self,
        state: &ExperimentState,
        trial: TrialId,
    ) -> HookResult<Option<Arc<Resources>>> {
        if !self.wants.resources_on_resume {
            return Ok(None);
        }
        self.bridge
            .enter(|py| self.resources(py, &state.trial(trial).config))
    }

    fn foresee_resources(
        &mut self,
        default: &Resources,
        config: &dyn Fn() -> Option<Value>,
    ) -> HookResult<Option<Resources>> {
        if !self.wants.resources {
            return Ok(Some(default.clone()));
        }
        // A `sample_from` is evaluated only once, for its trial.
        let Some(config) = config().filter(|_| !self.wants.resolving) else {
            return Ok(None);
        };
        let own = self.bridge.enter(|py| self.resources(py, &config))?;
        Ok(Some(own.as_deref().unwrap_or(default).clone()))
    }

    fn resource_help(&mut self, config: &Value) -> Option<String> {
        // The refusal matters more than a failure to advise on it.
        Python::attach(|py| {
            let config = (self.bridge.config(py, config).ok()?,);
            self.bridge
                .front(py)
                .call_method1("resource_help", config)
                .ok()?
                .extract()
                .ok()
        })
    }

    fn hears_results(&self) -> bool {
        self.wants.results
    }

    fn on_result(
        &mut self,
        state: &ExperimentState,
        trial: TrialId,
        result: &mut TrialResult,
    ) -> HookResult {
        let described = state.describe(state.trial(trial), result);
        self.bridge.enter(|py| {
            let original = self.bridge.nested_result(py, &described)?;
            let edited = original.copy()?;
            self.bridge
                .front(py)
                .call_method1(intern!(py, "on_result"), (trial.0, &edited))?;
            keep_edits(&original, &edited, result)
        })
    }

    fn on_trial(
        &mut self,
        state: &ExperimentState,
        trial: TrialId,
        event: TrialEvent,
    ) -> HookResult {
        let name = self.bridge.event_name(trial, event);
        if !self.wants.events.contains(name) {
            return Ok(());
        }
        let saved = match event {
            TrialEvent::Saved(checkpoint) => Some(checkpoint),
            _ => None,
        };
        let arguments = (trial.0, name, saved.map(|it| state.checkpoint_path(it)));
        self.bridge.enter(|py| {
            self.bridge
                .front(py)
                .call_method1(intern!(py, "on_trial"), arguments)
                .map(drop)
        })
    }
}
