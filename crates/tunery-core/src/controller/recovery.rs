//! Starts a run, and takes up whatever an earlier one left open.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::reopening::Reopening;
use super::retention::require_known_score;
use super::trials::Search;
use super::{Algorithms, Controller, Damage, Problem};
use crate::ids::{CheckpointId, Time, TrialId};
use crate::record::{
    AttemptEnd, EndCause, FORMAT_VERSION, Reason, Reassigned, Record, Requeue, RunStarted, Verdict,
};
use crate::result::microseconds;
use crate::spec::ExperimentSpec;
use crate::state::{ExperimentState, Status};

/// What a resume does with a kind of trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It goes on from its checkpoint.
    Resume,
    /// A new trial with its config takes its place.
    Restart,
    /// It does not run again.
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resume {
    pub unfinished: Treatment,
    pub errored: Treatment,
    /// Runs the trials that ended well again as new ones, or from their checkpoints.
    pub finished: Treatment,
    /// The stop criteria are new in a way that the spec does not show, as a function is.
    pub stop_changed: bool,
}

impl Default for Resume {
    fn default() -> Self {
        let skip = Treatment::Skip;
        Self {
            unfinished: Treatment::Resume,
            errored: skip,
            finished: skip,
            stop_changed: false,
        }
    }
}

/// All that a run starts from.
pub struct Start {
    /// Empty for a new experiment.
    pub state: ExperimentState,
    /// They have observed every record of `state`.
    pub algorithms: Algorithms,
    /// Valid, and with its seed.
    pub spec: ExperimentSpec,
    pub experiment_id: String,
    pub planned_trials: Option<u64>,
    pub resume: Resume,
    /// The experiment's directory on the driver's disk.
    pub directory: String,
    pub remote: bool,
}

/// Nothing runs until the checkpoints that a crash left uncommitted are verified.
pub(super) struct Recovery {
    unverified: BTreeSet<CheckpointId>,
    default_resources_changed: bool,
    /// Trials from here on were added during the recovery.
    first_new: TrialId,
}

impl Controller {
    /// Refuses a resume that would change the experiment's meaning, before anything is recorded.
    pub fn start(now: Time, start: Start) -> Result<Self, Problem> {
        let Start {
            state,
            mut algorithms,
            spec,
            resume,
            ..
        } = start;
        if state.runs > 0 && spec.space != state.spec.space {
            return Err(Problem::Refused(
                "the search space differs from the stored experiment's; resume with the same \
                 space, or start a new experiment for the new one"
                    .into(),
            ));
        }
        require_known_score(&state, &spec).map_err(Problem::Refused)?;
        let has_new_points =
            state.samples > 0 && spec.searcher.adds_points_to(&state.spec.searcher);
        let checkpoints = state.live_trials().flat_map(|trial| &trial.checkpoints);
        let recovery = Recovery {
            unverified: checkpoints
                .filter(|it| !it.committed)
                .map(|it| it.id)
                .collect(),
            default_resources_changed: spec.resources != state.spec.resources,
            first_new: state.next_trial_id(),
        };
        let reopening = Reopening::plan(&state, &spec, resume, &mut algorithms)?;
        let unverified = recovery.unverified.clone();
        let now = microseconds(now).max(state.updated);
        let mut this = Self {
            search: Search::new(&state),
            state,
            algorithms,
            now,
            polled: now,
            directory: start.directory,
            remote: start.remote,
            workers: Default::default(),
            checkpoints: Default::default(),
            ranking: Default::default(),
            settling: BTreeSet::new(),
            sitting_out: Default::default(),
            recovery: Some(recovery),
            reopening,
            closing: None,
            problem: None,
            stalled_since: None,
            review_due: true,
            admission_due: true,
            warned: BTreeSet::new(),
            records: Vec::new(),
            followers: Vec::new(),
            transactions: 0,
            commands: VecDeque::new(),
        };
        this.record(Record::RunStarted(Box::new(RunStarted {
            format: FORMAT_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            experiment_id: start.experiment_id,
            spec,
            planned_trials: start.planned_trials,
        })));
        if has_new_points {
            this.warn(
                "points_to_evaluate open a search, and this one has begun, so the new ones may \
                 not run; add them with add_trial or `tunery add`"
                    .into(),
            );
        }
        this.state
            .open_deletes
            .clone()
            .into_iter()
            .for_each(|it| this.delete_when_durable(it));
        unverified
            .into_iter()
            .for_each(|checkpoint| this.fetch(checkpoint));
        this.recover_if_verified();
        this.end_transaction();
        Ok(this)
    }

    pub(super) fn on_recovered_checkpoint(
        &mut self,
        id: CheckpointId,
        outcome: Result<(), Damage>,
    ) {
        match outcome {
            Ok(()) => {
                self.checkpoints.waiting.insert(id);
            }
            Err(Damage(problem)) => {
                self.warn(format!(
                    "the checkpoint {} was not complete when the last run ended ({problem}); its \
                     trial goes on from the one before",
                    self.state.checkpoint_path(id)
                ));
                self.drop_checkpoint(id);
            }
        }
        if let Some(recovery) = &mut self.recovery {
            recovery.unverified.remove(&id);
        }
        self.recover_if_verified();
    }

    fn recover_if_verified(&mut self) {
        let Some(recovery) = self.recovery.take_if(|it| it.unverified.is_empty()) else {
            return;
        };
        self.rank_all();
        // Interrupted trials join the queue at its front, so the last goes first.
        for trial in self.state.live.clone().into_iter().rev() {
            self.take_up(trial);
        }
        let (mut ended, mut unfinished) = (Vec::new(), Vec::new());
        for trial in &self.state.trials[..recovery.first_new.0 as usize] {
            if trial.is_ended() {
                ended.push(trial.id);
            } else {
                unfinished.push(trial.id);
                self.reopening.await_if_ending(trial);
            }
        }
        self.stay_stopped_if_due();
        self.warn_of_lower_total();
        for trial in unfinished {
            self.treat_unfinished(trial);
        }
        for trial in ended {
            self.treat_ended(trial);
        }
        for trial in self.state.live.clone() {
            self.renew_resources(trial, recovery.default_resources_changed);
        }
        for trial in (0..recovery.first_new.0).map(TrialId) {
            self.retain(trial);
            self.commit_next_group(trial);
        }
    }

    /// Finishes what the last driver was doing with a trial.
    fn take_up(&mut self, id: TrialId) {
        let trial = self.state.trial(id);
        let from_outside = matches!(trial.verdict.as_deref(), Some((0, Verdict::Stop(_))));
        match (&trial.status, trial.attempt()) {
            (Status::Running, Some(attempt)) => {
                let reason = "the driver ended".into();
                self.end_attempt(attempt, AttemptEnd::Interrupted { reason }, false);
            }
            (Status::Settling, _)
                if trial.holds_last_save() || from_outside || trial.failure().is_some() =>
            {
                self.settle(id);
            }
            (Status::Settling, _) => {
                self.record(Record::TrialQueued {
                    trial: id,
                    why: Requeue::Interrupted,
                });
            }
            _ => {}
        }
    }

    /// Trials that were started now would only be stopped, and be listed without a result.
    fn stay_stopped_if_due(&mut self) {
        if self.state.runs == 1 {
            return;
        }
        self.stop_all_if_due();
        if let Some(reason) = self.stop_reason() {
            self.warn(format!(
                "the experiment stays stopped: {reason}; to go on, resume it with a larger \
                 time_budget_s or other stop criteria"
            ));
        }
    }

    /// It was probably meant as so many more, or left at its default.
    fn warn_of_lower_total(&mut self) {
        let (state, drawn) = (&self.state, self.state.samples);
        let is_lower = state.planned_trials.is_some_and(|total| total < drawn);
        if let Some(samples) = state.spec.num_samples.filter(|_| is_lower) {
            self.warn(format!(
                "num_samples is now {samples}, and {drawn} trials have been drawn already, so \
                 there will be no new ones; it is the total over all runs"
            ));
        }
    }

    fn treat_unfinished(&mut self, id: TrialId) {
        let treatment = self.reopening.resume.unfinished;
        let is_ending = matches!(
            self.state.trial(id).status,
            Status::Settling | Status::Ended(_)
        );
        let reason = match treatment {
            _ if is_ending => return,
            Treatment::Resume => return,
            Treatment::Restart => "restarted as a new trial",
            Treatment::Skip => "left unfinished by a resume",
        };
        self.reopening.awaited.remove(&id);
        self.reopening.extended.remove(&id);
        self.decide(id, Verdict::stop(EndCause::Requested, Reason::new(reason)));
        if treatment == Treatment::Restart {
            self.replace(id);
        }
    }

    fn renew_resources(&mut self, id: TrialId, default_changed: bool) {
        let own = self
            .consult(|it, state| it.hooks.resources_on_resume(state, id))
            .flatten();
        let wanted =
            own.or_else(|| default_changed.then(|| self.state.default_resources().clone()));
        let present: &Arc<_> = self.state.resources_of(self.state.trial(id));
        if let Some(resources) = wanted.filter(|wanted| wanted != present) {
            let reason = Reason::new(format!("resumed with {}", resources.total()));
            let resources = Some(resources);
            self.reassign(Reassigned {
                trial: id,
                config: None,
                resources,
                source: None,
                reason,
            });
        }
    }
}
