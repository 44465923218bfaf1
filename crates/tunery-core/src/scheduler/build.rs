//! From a scheduler's name and options to the scheduler.

use tunery_search::options::{OptionError, Options, unknown};

use super::{Fifo, Scheduler, asha};
use crate::hooks::{HookError, HookResult};
use crate::spec::{ExperimentSpec, SchedulerSpec};

impl From<OptionError> for HookError {
    fn from(error: OptionError) -> Self {
        Self(error.0)
    }
}

impl SchedulerSpec {
    pub const NAMES: &[&str] = &["fifo", "asha", "pasha"];

    /// Refuses an unknown name, a bad option, and a scheduler that has no objective to go by.
    pub fn build(&self, experiment: &ExperimentSpec) -> HookResult<Box<dyn Scheduler>> {
        let owner = format!("the {} scheduler", self.name);
        let options = &mut Options::new(&owner, &self.options);
        let objectives = match self.objectives.as_slice() {
            [] => &experiment.objectives,
            own => own,
        };
        let scheduler: Box<dyn Scheduler> = match self.name.as_str() {
            "fifo" => Box::new(Fifo),
            "asha" => asha::asha(options, objectives)?,
            "pasha" => asha::pasha(options, objectives)?,
            name => return Err(HookError(unknown("scheduler", name, Self::NAMES))),
        };
        options.finish()?;
        Ok(scheduler)
    }
}
