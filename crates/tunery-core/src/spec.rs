//! An experiment's options as plain data: what every front builds and the journal holds.

use serde::{Deserialize, Serialize};
use tunery_search::searcher::SearchContext;
use tunery_search::{Map, Objective, Searcher, SearcherSpec, Space};

use crate::hooks::{HookError, HookResult};
use crate::resources::Resources;
use crate::scheduler::Fidelity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExperimentSpec {
    pub name: String,
    /// The runner draws one for a new experiment that has none; a resumed one keeps its own.
    pub seed: Option<u64>,
    pub trainable: TrainableSpec,
    pub space: Space,
    pub objectives: Vec<Objective>,
    /// `None` if unbounded. A grid multiplies it.
    pub num_samples: Option<u64>,
    pub searcher: SearcherSpec,
    pub scheduler: SchedulerSpec,
    /// A trial stops when any of these says so.
    pub stop: Vec<StopperSpec>,
    /// What a trial gets unless the front says otherwise for it.
    pub resources: Resources,
    pub max_concurrent_trials: Option<u32>,
    /// Counts the time of every run of the experiment.
    pub time_budget_s: Option<f64>,
    pub reuse_workers: bool,
    /// Wait for resources that the cluster does not have yet.
    pub queue_trials: bool,
    pub checkpoints: CheckpointSpec,
    pub failures: FailureSpec,
    pub timeouts: Timeouts,
    pub sync: SyncSpec,
}

impl ExperimentSpec {
    /// The searcher's own objectives, else the experiment's, else the scheduler's.
    pub fn searcher_objectives(&self) -> &[Objective] {
        let candidates = [
            &self.searcher.objectives,
            &self.objectives,
            &self.scheduler.objectives,
        ];
        candidates
            .into_iter()
            .find(|it| !it.is_empty())
            .map_or(&[], Vec::as_slice)
    }

    /// The built-in searcher that it names, for use under a scheduler of that `fidelity`.
    pub fn build_searcher(&self, fidelity: &Fidelity) -> HookResult<Box<dyn Searcher>> {
        let context = SearchContext {
            space: &self.space,
            objectives: self.searcher_objectives(),
            seed: self.seed.unwrap_or(0),
            num_samples: self.num_samples,
            prunes: fidelity.prunes,
        };
        self.searcher
            .build(context)
            .map_err(|error| HookError(error.to_string()))
    }
}

impl Default for ExperimentSpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            seed: None,
            trainable: TrainableSpec::default(),
            space: Space::Map(Vec::new()),
            objectives: Vec::new(),
            num_samples: Some(1),
            searcher: SearcherSpec::default(),
            scheduler: SchedulerSpec::default(),
            stop: Vec::new(),
            resources: Resources::default(),
            max_concurrent_trials: None,
            time_budget_s: None,
            reuse_workers: false,
            queue_trials: false,
            checkpoints: CheckpointSpec::default(),
            failures: FailureSpec::default(),
            timeouts: Timeouts::default(),
            sync: SyncSpec::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrainableSpec {
    pub kind: TrainableKind,
    pub name: String,
    /// The files in a trial's directory that take its standard output and error.
    pub output: OutputFiles,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrainableKind {
    /// A Python function.
    #[default]
    Function,
    /// A Python class: the one kind that can be told to save.
    Class,
    /// A program.
    Command,
    /// A Rust closure.
    Closure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputFiles {
    pub stdout: String,
    pub stderr: String,
}

impl Default for OutputFiles {
    fn default() -> Self {
        Self {
            stdout: "output.log".into(),
            stderr: "output.log".into(),
        }
    }
}

/// A scheduler's name and options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SchedulerSpec {
    /// `fifo`, `asha` and so on; for a user's own scheduler, the name of its class.
    pub name: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub options: Map,
    /// Empty for the experiment's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objectives: Vec<Objective>,
}

impl Default for SchedulerSpec {
    fn default() -> Self {
        Self {
            name: "fifo".into(),
            options: Map::new(),
            objectives: Vec::new(),
        }
    }
}

/// A built-in stopper's name and options. A stop dict is `thresholds`, with itself as options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopperSpec {
    pub name: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub options: Map,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckpointSpec {
    /// Per trial, besides its latest.
    pub num_to_keep: Option<u32>,
    /// Over all trials, besides those still needed to resume.
    pub experiment_num_to_keep: Option<u32>,
    /// What "best" means. Without it, `num_to_keep` keeps the newest, and
    /// `experiment_num_to_keep` goes by the experiment's objective.
    pub score: Option<Objective>,
    /// A class trainable saves after every so many iterations; 0 for never.
    pub frequency: u64,
    /// A class trainable saves when it stops.
    pub at_end: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureSpec {
    /// Retries per trial; negative for no limit.
    pub max_failures: i64,
    /// End the experiment, resumably, at the first trial that fails for good.
    pub fail_fast: bool,
}

/// In seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    /// For one attempt of a trial.
    pub trial_s: Option<f64>,
    /// For a worker to start, unless the back end is still placing it.
    pub launch_s: f64,
    pub restore_s: f64,
    pub save_s: f64,
    pub reset_s: f64,
    /// For a trial to clean up and export after it was told to end.
    pub cleanup_s: f64,
    /// For a trial to reach its next report and save, once it is stopped from outside.
    pub grace_s: f64,
    /// For the scheduler or searcher to offer something to run while nothing runs.
    pub stall_s: f64,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            trial_s: None,
            launch_s: 600.0,
            restore_s: 3600.0,
            save_s: 3600.0,
            reset_s: 600.0,
            cleanup_s: 600.0,
            grace_s: 5.0,
            stall_s: 60.0,
        }
    }
}

/// How trials' files reach a remote store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncSpec {
    /// Seconds between uploads of running trials' files.
    pub period_s: f64,
    /// Seconds for which a failing store is retried before the experiment is interrupted.
    pub timeout_s: f64,
    /// Upload the files that trials write into their directories, too.
    pub artifacts: bool,
    pub artifacts_on_checkpoint: bool,
}

impl Default for SyncSpec {
    fn default() -> Self {
        Self {
            period_s: 300.0,
            timeout_s: 1800.0,
            artifacts: false,
            artifacts_on_checkpoint: true,
        }
    }
}
