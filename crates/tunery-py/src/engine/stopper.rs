//! A user's stopper or stop function.

use pyo3::intern;
use pyo3::prelude::*;
use tunery_core::credit::Credit;
use tunery_core::hooks::HookResult;
use tunery_core::ids::Time;
use tunery_core::record::Reason;
use tunery_core::result::TrialResult;
use tunery_core::state::{ExperimentState, Trial};
use tunery_core::stopper::Stopper;

use super::Bridge;

pub(super) struct UsersStopper {
    bridge: Bridge,
    driver: Py<PyAny>,
    name: String,
    stops_trials: bool,
    stops_all: bool,
}

impl UsersStopper {
    pub fn new(bridge: Bridge, driver: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            bridge,
            name: driver.getattr("name")?.extract()?,
            stops_trials: driver.getattr("stops_trials")?.extract()?,
            stops_all: driver.getattr("stops_all")?.extract()?,
            driver: driver.clone().unbind(),
        })
    }

    fn reason(&self, stops: bool) -> Option<Reason> {
        stops.then(|| Reason::new(format!("stopped by {}", self.name)))
    }
}

impl Stopper for UsersStopper {
    fn should_stop(
        &mut self,
        state: &ExperimentState,
        trial: &Trial,
        result: &TrialResult,
    ) -> HookResult<Option<Reason>> {
        let ask = |py: Python<'_>| {
            let result = self
                .bridge
                .nested_result(py, &state.describe(trial, result))?;
            let arguments = (state.label(trial.id), result);
            self.driver
                .bind(py)
                .call_method1(intern!(py, "should_stop"), arguments)?
                .extract()
        };
        Ok(self.reason(self.stops_trials && self.bridge.enter(ask)?))
    }

    fn should_stop_all(&mut self, _: &ExperimentState, _: Time) -> HookResult<Option<Reason>> {
        let ask = |py: Python<'_>| {
            self.driver
                .bind(py)
                .call_method0(intern!(py, "should_stop_all"))?
                .extract()
        };
        Ok(self.reason(self.stops_all && self.bridge.enter(ask)?))
    }

    fn credit(&self, _: &Trial) -> Credit {
        match self.stops_trials {
            true => Credit::LockStep,
            false => Credit::UNLIMITED,
        }
    }
}
