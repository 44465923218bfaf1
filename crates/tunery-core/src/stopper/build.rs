//! From a stopper's name and options to the stopper.

use tunery_search::options::{Options, unknown};

use super::Stopper;
use super::limits::{MaxIterations, Thresholds, Timeout};
use super::plateau::{ExperimentPlateau, TrialPlateau};
use crate::hooks::{HookError, HookResult};
use crate::spec::StopperSpec;

impl StopperSpec {
    pub const NAMES: &[&str] = &[
        "thresholds",
        "max_iterations",
        "timeout",
        "trial_plateau",
        "experiment_plateau",
    ];

    /// Refuses an unknown name and a bad option.
    pub fn build(&self) -> HookResult<Box<dyn Stopper>> {
        let owner = format!("the {} stopper", self.name);
        let options = &mut Options::new(&owner, &self.options);
        let stopper: Box<dyn Stopper> = match self.name.as_str() {
            "thresholds" => return Ok(Box::new(Thresholds::read(&self.options)?)),
            "max_iterations" => Box::new(MaxIterations::read(options)?),
            "timeout" => Box::new(Timeout::read(options)?),
            "trial_plateau" => Box::new(TrialPlateau::read(options)?),
            "experiment_plateau" => Box::new(ExperimentPlateau::read(options)?),
            name => return Err(HookError(unknown("stopper", name, Self::NAMES))),
        };
        options.finish()?;
        Ok(stopper)
    }
}
