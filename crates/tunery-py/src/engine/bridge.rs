//! What all adapters of one run share: the way into Python, and the way back for its exceptions.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tunery_core::hooks::{HookError, HookResult, TrialEvent};
use tunery_core::ids::TrialId;
use tunery_core::resources::Bundle;
use tunery_core::result::TrialResult;
use tunery_core::scheduler::{Actions, Scheduler};
use tunery_core::spec::{ExperimentSpec, SchedulerSpec};
use tunery_core::state::{ExperimentState, Trial};
use tunery_search::Map;

use super::lock;
use super::scheduler::UsersScheduler;
use super::steering::Steering;
use crate::value::{from_python_in, map_to_python, to_config, to_python};

#[derive(Clone)]
pub struct Bridge(Arc<Shared>);

struct Shared {
    front: Py<PyAny>,
    objects: Py<PyAny>,
    steering: Py<Steering>,
    error: Mutex<Option<PyErr>>,
    facts: Mutex<Facts>,
}

/// What the adapters know from records alone.
#[derive(Default)]
pub(super) struct Facts {
    /// A state with no trials, for the experiment's id and seed.
    pub identity: ExperimentState,
    /// How many records Python could have heard of. Saved state names its place by this.
    pub position: u64,
    /// The trial that ended last, if it was pending or paused then.
    pub removed: Option<TrialId>,
    /// What this run's attempts hold.
    pub held: Bundle,
    /// Whether Python has missed records, since one of its hooks raised.
    pub hook_failed: bool,
    pub is_ending: bool,
}

impl Bridge {
    pub(super) fn new(front: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(Shared {
            front: front.clone().unbind(),
            objects: front.getattr("objects")?.unbind(),
            steering: front.getattr("steering")?.cast_into::<Steering>()?.unbind(),
            error: Mutex::default(),
            facts: Mutex::default(),
        })))
    }

    /// Calls a user's function, and warns under `name` if it is slow.
    pub fn call<T>(
        &self,
        name: &'static str,
        call: impl FnOnce(Python<'_>) -> PyResult<T>,
    ) -> HookResult<T> {
        self.enter(|py| {
            let started = Instant::now();
            let answer = call(py)?;
            let took = (name, started.elapsed().as_secs_f64());
            self.front(py)
                .call_method1(intern!(py, "note_duration"), took)?;
            Ok(answer)
        })
    }

    /// Runs Python code. Its exception is kept for `take_error`, and nothing runs after one.
    pub(super) fn enter<T>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> HookResult<T> {
        Python::attach(|py| {
            let earlier = lock(&self.0.error)
                .as_ref()
                .map(|error| error.clone_ref(py));
            earlier.map_or_else(|| call(py), Err).map_err(|error| {
                let problem = HookError(error.to_string());
                let replaced = lock(&self.0.error).replace(error);
                // Dropping an exception can run Python code, so no lock is held for it.
                drop(replaced);
                self.facts().hook_failed = true;
                problem
            })
        })
    }

    pub(super) fn take_error(&self) -> Option<PyErr> {
        lock(&self.0.error).take()
    }

    pub(super) fn front<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.front.bind(py)
    }

    pub(super) fn facts(&self) -> MutexGuard<'_, Facts> {
        lock(&self.0.facts)
    }

    /// Adds what Python has asked of the controller since the last call.
    pub(super) fn steer(&self, actions: &mut Actions) {
        actions.0.extend(self.0.steering.get().take());
    }

    /// The experiment's `ObjectTable`.
    pub fn objects<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.objects.bind(py)
    }

    pub fn trial<'py>(&self, py: Python<'py>, trial: TrialId) -> PyResult<Bound<'py, PyAny>> {
        self.front(py)
            .call_method1(intern!(py, "trial"), (trial.0,))
    }

    /// The `TuneController` that users' schedulers and allocation functions get.
    pub fn controller<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.front(py).getattr(intern!(py, "controller"))
    }

    /// A result as schedulers and searchers get it: nested keys are joined by `/`.
    pub fn result<'py>(
        &self,
        py: Python<'py>,
        state: &ExperimentState,
        trial: &Trial,
        result: &TrialResult,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (flat, described) = (PyDict::new(py), state.describe(trial, result));
        for (path, value) in described.flatten() {
            flat.set_item(path, to_python(py, value, Some(self.objects(py)))?)?;
        }
        Ok(flat)
    }

    /// A result as stoppers and callbacks get it.
    pub(super) fn nested_result<'py>(
        &self,
        py: Python<'py>,
        described: &Map,
    ) -> PyResult<Bound<'py, PyDict>> {
        map_to_python(py, described, Some(self.objects(py)))
    }

    pub(super) fn config<'py>(
        &self,
        py: Python<'py>,
        config: &tunery_search::Value,
    ) -> PyResult<Bound<'py, PyAny>> {
        to_config(py, config, Some(self.objects(py)))
    }

    /// Builds a Python scheduler: a built-in one, with whatever a user's subclass overrides.
    pub fn scheduler(
        &self,
        scheduler: &Bound<'_, PyAny>,
        experiment: &ExperimentSpec,
    ) -> PyResult<Box<dyn Scheduler>> {
        let py = scheduler.py();
        // By way of the class, since a user's scheduler may have an attribute of that name.
        let spec = scheduler.get_type().call_method1("_spec", (scheduler,))?;
        let spec: SchedulerSpec = from_python_in(&spec, Some(self.objects(py)))?;
        let built_in = crate::schedulers::build(scheduler, &spec, experiment, self)?;
        let driver = self
            .front(py)
            .call_method1("drive_scheduler", (scheduler,))?;
        if driver.is_none() {
            return Ok(built_in);
        }
        Ok(Box::new(UsersScheduler::new(
            self.clone(),
            &driver,
            built_in,
            experiment,
        )?))
    }

    /// What Python calls a step in a trial's life.
    pub(super) fn event_name(&self, trial: TrialId, event: TrialEvent) -> &'static str {
        match event {
            TrialEvent::Added => "added",
            TrialEvent::Started => "started",
            TrialEvent::Restored => "restored",
            TrialEvent::Saved(_) => "saved",
            TrialEvent::Paused => "paused",
            TrialEvent::Retrying => "retrying",
            TrialEvent::Completed if self.facts().removed == Some(trial) => "removed",
            TrialEvent::Completed => "completed",
            TrialEvent::Failed => "failed",
        }
    }
}
