//! How a front takes part in the controller's work: its callbacks, and the finishing of new trials.
//!
//! Hooks are called on the runner's thread, in Ray Tune's order.

use std::sync::Arc;

use tunery_search::Value;

use crate::ids::{CheckpointId, TrialId};
use crate::record::Record;
use crate::resources::Resources;
use crate::result::TrialResult;
use crate::state::ExperimentState;

/// A user's code failed, or an option was refused. It ends the run, resumably.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct HookError(pub String);

pub type HookResult<T = ()> = Result<T, HookError>;

/// A trial that is about to be recorded.
#[derive(Clone, Debug)]
pub struct NewTrial {
    pub trial: TrialId,
    /// Still holds a placeholder for each `sample_from`.
    pub config: Value,
    /// `None` for the experiment's.
    pub resources: Option<Arc<Resources>>,
    pub name: Option<String>,
    pub directory: Option<String>,
}

/// A step in a trial's life. The state shows it already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialEvent {
    Added,
    Started,
    Restored,
    /// The checkpoint can be read from the local disk.
    Saved(CheckpointId),
    Paused,
    /// Its attempt failed, and it is queued again.
    Retrying,
    /// It ended without an error.
    Completed,
    /// It failed for good.
    Failed,
}

#[allow(unused_variables)]
pub trait Hooks: Send {
    /// Sees every record just after it is applied, those of earlier runs too.
    fn observe(&mut self, state: &ExperimentState, record: &Record) {}

    /// Evaluates `sample_from`, and sets the trial's resources, name and directory.
    fn prepare_trial(&mut self, state: &ExperimentState, trial: &mut NewTrial) -> HookResult {
        Ok(())
    }

    /// What an unfinished trial asks for in this run, where that depends on its config.
    fn resources_on_resume(
        &mut self,
        state: &ExperimentState,
        trial: TrialId,
    ) -> HookResult<Option<Arc<Resources>>> {
        Ok(None)
    }

    /// What the first trial will ask for, where that can be told before the experiment starts.
    /// `config` gives its config, if the searcher can be asked ahead.
    fn foresee_resources(
        &mut self,
        default: &Resources,
        config: &dyn Fn() -> Option<Value>,
    ) -> HookResult<Option<Resources>> {
        Ok(Some(default.clone()))
    }

    /// Advice to add to the refusal of a trial that can never fit.
    fn resource_help(&mut self, config: &Value) -> Option<String> {
        None
    }

    /// Whether `on_result` is to be called. Trials then wait after every result.
    fn hears_results(&self) -> bool {
        false
    }

    /// Called after the stoppers and the scheduler, before the result is recorded. Edits are kept.
    fn on_result(
        &mut self,
        state: &ExperimentState,
        trial: TrialId,
        result: &mut TrialResult,
    ) -> HookResult {
        Ok(())
    }

    fn on_trial(
        &mut self,
        state: &ExperimentState,
        trial: TrialId,
        event: TrialEvent,
    ) -> HookResult {
        Ok(())
    }
}

impl dyn Hooks {
    pub fn with_resource_help(&mut self, refusal: String, config: &Value) -> String {
        match self.resource_help(config).filter(|help| !help.is_empty()) {
            Some(help) => format!("{refusal}\n{help}"),
            None => refusal,
        }
    }
}

/// For fronts that have none.
pub struct NoHooks;

impl Hooks for NoHooks {}
