//! Refuses options that cannot be meant, under the names that users know them by.

use crate::resources::{Amount, GPU, Resources};
use crate::spec::{ExperimentSpec, TrainableKind};

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem()) }
}

impl ExperimentSpec {
    /// Searchers, schedulers and stoppers check their own options when they are built.
    pub fn validate(&self) -> Result<(), String> {
        self.space.validate().map_err(|error| error.to_string())?;
        self.resources.validate()?;
        let checkpoints = &self.checkpoints;
        for (option, count) in [
            ("max_concurrent_trials", self.max_concurrent_trials),
            ("num_to_keep", checkpoints.num_to_keep),
            ("experiment_num_to_keep", checkpoints.experiment_num_to_keep),
        ] {
            require(count != Some(0), || {
                format!("{option} must be at least 1, or unset for no limit")
            })?;
        }
        let ranked =
            checkpoints.experiment_num_to_keep.is_none() || self.experiment_score().is_some();
        require(ranked, || {
            "experiment_num_to_keep needs to know what is best; set checkpoint_score_attribute, or \
             the experiment's metric and mode"
                .into()
        })?;
        for (option, set) in [
            ("checkpoint_frequency", checkpoints.frequency > 0),
            ("checkpoint_at_end", checkpoints.at_end),
        ] {
            require(!set || self.trainable.kind == TrainableKind::Class, || {
                format!(
                    "{option} is for class trainables only; any other reports a checkpoint along \
                     with a result when it wants one"
                )
            })?;
        }
        for objective in self.objectives.iter().chain(&checkpoints.score) {
            require(!objective.metric.is_empty(), || {
                "a metric's name cannot be empty".into()
            })?;
        }
        let limits = &self.timeouts;
        for (option, seconds) in [
            ("time_budget_s", self.time_budget_s),
            ("trial_timeout_s", limits.trial_s),
            ("launch_timeout_s", Some(limits.launch_s)),
            ("restore_timeout_s", Some(limits.restore_s)),
            ("save_timeout_s", Some(limits.save_s)),
            ("reset_timeout_s", Some(limits.reset_s)),
            ("cleanup_timeout_s", Some(limits.cleanup_s)),
            ("grace_s", Some(limits.grace_s)),
            ("stall_timeout_s", Some(limits.stall_s)),
            ("sync_period", Some(self.sync.period_s)),
            ("sync_timeout", Some(self.sync.timeout_s)),
        ] {
            let seconds = seconds.unwrap_or(1.0);
            require(seconds > 0.0 && seconds.is_finite(), || {
                format!("{option} must be a finite number of seconds above 0, not {seconds}")
            })?;
        }
        Ok(())
    }
}

impl Resources {
    pub fn validate(&self) -> Result<(), String> {
        require(!self.total().is_empty(), || {
            "a trial must ask for some resource, such as {\"cpu\": 1} or a fraction of it".into()
        })?;
        self.bundles
            .iter()
            .map(|bundle| bundle.get(GPU))
            .try_for_each(|gpus| {
                require(
                    gpus <= Amount::ONE || gpus.0.is_multiple_of(Amount::ONE.0),
                    || {
                        format!(
                            "\"gpu\" must be a fraction of one GPU or a whole number, not {}",
                            gpus.as_f64()
                        )
                    },
                )
            })
    }
}
