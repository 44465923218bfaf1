//! Builds the built-in schedulers, with the users' functions that their options name.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use tunery_core::hooks::{HookError, HookResult};
use tunery_core::resources::Resources;
use tunery_core::result::TrialResult;
use tunery_core::scheduler::{
    Allocator, Demand, Distribute, Exploration, Fifo, Scheduler, Supplied, View,
};
use tunery_core::spec::{ExperimentSpec, SchedulerSpec};
use tunery_core::state::Trial;
use tunery_search::options::Options;
use tunery_search::{Mode, Objective, Value};

use crate::engine::Bridge;
use crate::value::{from_python, to_config, to_python, to_value_in};

fn refusal(problem: impl ToString) -> PyErr {
    PyValueError::new_err(problem.to_string())
}

pub fn build(
    scheduler: &Bound<'_, PyAny>,
    spec: &SchedulerSpec,
    experiment: &ExperimentSpec,
    bridge: &Bridge,
) -> PyResult<Box<dyn Scheduler>> {
    let functions = || {
        Box::new(Functions {
            scheduler: scheduler.clone().unbind(),
            bridge: bridge.clone(),
        })
    };
    let mut supplied = Supplied::default();
    match spec.name.as_str() {
        "pbt" | "pb2" => supplied.exploration = Some(functions()),
        "resource_changing" => {
            let base = scheduler.getattr("_base_scheduler")?;
            supplied.base = Some(bridge.scheduler(&base, experiment)?);
            supplied.allocator = Some(functions());
        }
        _ => {}
    }
    spec.build_with(experiment, supplied).map_err(refusal)
}

/// The functions that a Python scheduler was given.
struct Functions {
    scheduler: Py<PyAny>,
    bridge: Bridge,
}

impl Exploration for Functions {
    fn draw(&mut self, keys: &[String]) -> HookResult<Value> {
        self.bridge.call("hyperparam_mutations", |py| {
            let value = self.scheduler.bind(py).call_method1("_draw", (keys,))?;
            to_value_in(&value, Some(self.bridge.objects(py)))
        })
    }

    fn explore(&mut self, config: Value) -> HookResult<Value> {
        self.bridge.call("custom_explore_fn", |py| {
            let objects = Some(self.bridge.objects(py));
            let config = to_config(py, &config, objects)?;
            let explored = self
                .scheduler
                .bind(py)
                .call_method1("_explore", (config,))?;
            to_value_in(&explored, objects)
        })
    }
}

impl Allocator for Functions {
    fn allocate(
        &mut self,
        view: View,
        trial: &Trial,
        result: &TrialResult,
    ) -> HookResult<Option<Resources>> {
        self.bridge.call("resources_allocation_function", |py| {
            let arguments = (
                self.bridge.controller(py)?,
                self.bridge.trial(py, trial.id)?,
                self.bridge.result(py, view.state, trial, result)?,
                ResourceDemand(Demand::of(view, trial, result)),
            );
            let scheduler = self.scheduler.bind(py);
            from_python(&scheduler.call_method1(intern!(py, "_allocate"), arguments)?)
        })
    }
}

/// Lets a user's allocation function call the built-in ones.
#[pyclass(module = "tunery._native", frozen)]
struct ResourceDemand(Demand);

#[pymethods]
impl ResourceDemand {
    /// What the trial started with.
    fn base<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        resources_to_python(py, &self.0.base)
    }

    /// What a built-in allocation function with these options would give the trial.
    fn share<'py>(
        &self,
        options: &Bound<'py, PyAny>,
        top_by: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let given = from_python(options)?;
        let reader = &mut Options::new("DistributeResources", &given);
        let distribute = Distribute::read(reader, from_python(top_by)?).map_err(refusal)?;
        resources_to_python(options.py(), &distribute.share(&self.0).map_err(refusal)?)
    }
}

fn resources_to_python<'py>(py: Python<'py>, resources: &Resources) -> PyResult<Bound<'py, PyAny>> {
    let form = serde_json::to_string(resources).and_then(|text| serde_json::from_str(&text));
    to_python(py, &form.map_err(refusal)?, None)
}

/// Stands in for users' functions while options are checked.
struct Unattached;

impl Exploration for Unattached {
    fn draw(&mut self, _: &[String]) -> HookResult<Value> {
        Err(HookError("the scheduler has no experiment yet".into()))
    }

    fn explore(&mut self, _: Value) -> HookResult<Value> {
        self.draw(&[])
    }
}

/// Refuses bad options as a scheduler is made, before its experiment is known.
#[pyfunction]
fn check_scheduler(spec: &Bound<'_, PyAny>) -> PyResult<()> {
    let experiment = ExperimentSpec {
        objectives: vec![Objective {
            metric: "loss".into(),
            mode: Mode::Min,
        }],
        ..ExperimentSpec::default()
    };
    let supplied = Supplied {
        exploration: Some(Box::new(Unattached)),
        base: Some(Box::new(Fifo)),
        allocator: None,
    };
    let built = from_python::<SchedulerSpec>(spec)?.build_with(&experiment, supplied);
    built.map(drop).map_err(refusal)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ResourceDemand>()?;
    module.add_function(wrap_pyfunction!(check_scheduler, module)?)
}
