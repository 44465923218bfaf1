//! From a scheduler's name and options to the scheduler.

use tunery_search::Objective;
use tunery_search::options::{OptionError, Options, unknown};

use super::hyperband::{HyperBand, Order};
use super::median::Median;
use super::pbt::{Pbt, Replay};
use super::resizing::{Distribute, Resizing};
use super::{Allocator, Exploration, Fifo, Scheduler, asha};
use crate::hooks::{HookError, HookResult};
use crate::spec::{ExperimentSpec, SchedulerSpec};

impl From<OptionError> for HookError {
    fn from(error: OptionError) -> Self {
        Self(error.0)
    }
}

/// What a front supplies for options that name a user's code.
#[derive(Default)]
pub struct Supplied {
    /// For `pbt` and `pb2`.
    pub exploration: Option<Box<dyn Exploration>>,
    /// For `resource_changing`, in place of building its `base`.
    pub base: Option<Box<dyn Scheduler>>,
    /// For `resource_changing`, where `allocate` is `function`.
    pub allocator: Option<Box<dyn Allocator>>,
}

#[derive(Clone, Copy)]
enum Allocation {
    Even,
    Top,
    Function,
    None,
}

impl SchedulerSpec {
    pub const NAMES: &[&str] = &[
        "fifo",
        "asha",
        "pasha",
        "hyperband",
        "hb_bohb",
        "median",
        "pbt",
        "pb2",
        "pbt_replay",
        "resource_changing",
    ];

    /// Refuses an unknown name, a bad option, and a scheduler that has no objective to go by.
    pub fn build(&self, experiment: &ExperimentSpec) -> HookResult<Box<dyn Scheduler>> {
        self.build_with(experiment, Supplied::default())
    }

    pub fn build_with(
        &self,
        experiment: &ExperimentSpec,
        supplied: Supplied,
    ) -> HookResult<Box<dyn Scheduler>> {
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
            "hyperband" => Box::new(HyperBand::read(options, objectives, Order::SmallestFirst)?),
            "hb_bohb" => Box::new(HyperBand::read(options, objectives, Order::LargestFirst)?),
            "median" => Box::new(Median::read(options, objectives)?),
            "pbt" => Box::new(Pbt::mutating(options, objectives, supplied.exploration)?),
            "pb2" => Box::new(Pbt::with_bandit(options, objectives, supplied.exploration)?),
            "pbt_replay" => Box::new(Replay::read(options)?),
            "resource_changing" => Box::new(resizing(options, experiment, objectives, supplied)?),
            name => return Err(HookError(unknown("scheduler", name, Self::NAMES))),
        };
        options.finish()?;
        Ok(scheduler)
    }
}

fn resizing(
    options: &mut Options,
    experiment: &ExperimentSpec,
    objectives: &[Objective],
    supplied: Supplied,
) -> HookResult<Resizing> {
    let expected = r#"a scheduler, such as {"name": "asha", "options": {"max_t": 27}}"#;
    let base_spec = options.read("base", expected, |value| {
        let known = |key| ["name", "options", "objectives"].contains(&key);
        let is_spec = value.as_map()?.iter().all(|(key, _)| known(key));
        let text = serde_json::to_string(value).ok().filter(|_| is_spec)?;
        serde_json::from_str::<SchedulerSpec>(&text).ok()
    })?;
    let base = match supplied.base {
        Some(base) => base,
        None => base_spec.unwrap_or_default().build(experiment)?,
    };
    let allocations = [
        ("even", Allocation::Even),
        ("top", Allocation::Top),
        ("function", Allocation::Function),
        ("none", Allocation::None),
    ];
    let allocation = options.one_of("allocate", &allocations)?;
    let allocator: Option<Box<dyn Allocator>> = match allocation.unwrap_or(Allocation::Even) {
        Allocation::Even => Some(Box::new(Distribute::read(options, None)?)),
        Allocation::Top => {
            let missing = "it needs a metric and a mode to find the top trial by";
            let objective = objectives.first().ok_or_else(|| options.refuse(missing))?;
            Some(Box::new(Distribute::read(
                options,
                Some(objective.clone()),
            )?))
        }
        Allocation::Function => {
            let missing = "an allocation function can only be given from Python";
            Some(supplied.allocator.ok_or_else(|| options.refuse(missing))?)
        }
        Allocation::None => None,
    };
    Ok(Resizing::new(base, allocator))
}
