//! Starts a run, and takes up whatever an earlier one left open.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::trials::Search;
use super::{Algorithms, Controller, Damage, Problem};
use crate::ids::{CheckpointId, Time, TrialId};
use crate::record::{
    AttemptEnd, EndCause, FORMAT_VERSION, Origin, Reason, Reassigned, Record, Requeue, RunStarted,
    Verdict,
};
use crate::result::{TrialResult, microseconds};
use crate::spec::ExperimentSpec;
use crate::state::{ExperimentState, Status, Trial};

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
    resume: Resume,
    /// Ended trials to train further.
    extended: BTreeSet<TrialId>,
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
        let checkpoints = state.live_trials().flat_map(|trial| &trial.checkpoints);
        let recovery = Recovery {
            unverified: checkpoints
                .filter(|it| !it.committed)
                .map(|it| it.id)
                .collect(),
            extended: trials_to_extend(&state, &spec, resume, &mut algorithms)?,
            default_resources_changed: spec.resources != state.spec.resources,
            first_new: state.next_trial_id(),
            resume,
        };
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
        let ended = self
            .state
            .listed_trials()
            .filter(|it| it.is_ended() && it.id < recovery.first_new);
        let ended: Vec<_> = ended.map(|trial| trial.id).collect();
        // Interrupted trials join the queue at its front, so the last goes first.
        for trial in self.state.live.clone().into_iter().rev() {
            self.take_up(trial);
        }
        for trial in self
            .state
            .live
            .range(..recovery.first_new)
            .copied()
            .collect::<Vec<_>>()
        {
            self.treat_unfinished(trial, recovery.resume.unfinished);
        }
        for trial in ended {
            let failed = self
                .state
                .trial(trial)
                .ending()
                .is_some_and(|it| it.cause == EndCause::Failed);
            match if failed {
                recovery.resume.errored
            } else {
                recovery.resume.finished
            } {
                Treatment::Restart => self.replace(trial),
                Treatment::Skip if !recovery.extended.contains(&trial) => {}
                Treatment::Resume | Treatment::Skip => self.reopen(trial),
            }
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

    fn treat_unfinished(&mut self, id: TrialId, treatment: Treatment) {
        let reason = match treatment {
            _ if self.state.trial(id).status == Status::Settling => return,
            Treatment::Resume => return,
            Treatment::Restart => "restarted as a new trial",
            Treatment::Skip => "left unfinished by a resume",
        };
        if treatment == Treatment::Restart {
            let waiting = super::checkpoints::of_trial(&self.checkpoints.waiting, id);
            let unneeded: Vec<_> = waiting.filter(|it| !self.state.is_inherited(*it)).collect();
            unneeded
                .into_iter()
                .for_each(|checkpoint| self.drop_checkpoint(checkpoint));
        }
        self.decide(id, Verdict::stop(EndCause::Requested, Reason::new(reason)));
        if treatment == Treatment::Restart {
            self.replace(id);
        }
    }

    fn replace(&mut self, id: TrialId) {
        let trial = self.state.trial(id);
        let origin = if trial.is_ended() {
            Origin::Replaces(id)
        } else {
            Origin::User
        };
        let config = trial
            .attempts
            .first()
            .map_or(&trial.config, |first| &first.config);
        if let Err(problem) = self.add_trial(config.as_ref().clone(), origin, None) {
            self.fail(Problem::Refused(problem));
        }
    }

    fn reopen(&mut self, id: TrialId) {
        let trial = self.state.trial(id);
        if trial.position > 0 && trial.restore_point().0.is_none() {
            self.warn_once("no checkpoint", |this| {
                let trial = this.state.label(id);
                format!("trials without a checkpoint, such as {trial}, train again from the start")
            });
        }
        self.record(Record::TrialQueued {
            trial: id,
            why: Requeue::Reopened,
        });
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

/// The ended trials that the new stop criteria, time budget or `max_t` would let train on.
fn trials_to_extend(
    state: &ExperimentState,
    spec: &ExperimentSpec,
    resume: Resume,
    algorithms: &mut Algorithms,
) -> Result<BTreeSet<TrialId>, Problem> {
    let stop_changed = resume.stop_changed || spec.stop != state.spec.stop;
    let has_time = spec
        .time_budget_s
        .is_none_or(|budget| state.elapsed(state.updated) < budget);
    let budget_changed = spec.time_budget_s != state.spec.time_budget_s;
    let fidelity = algorithms.scheduler.fidelity();
    let mut extended = BTreeSet::new();
    for trial in state.listed_trials().filter(|_| has_time) {
        let last = trial.last_result.as_deref().map(|it| TrialResult {
            done: false,
            ..it.clone()
        });
        let may_go_on = match trial.ending().map(|ending| ending.cause) {
            Some(EndCause::Criterion) => stop_changed,
            Some(EndCause::ExperimentEnded) => stop_changed || budget_changed,
            Some(EndCause::FullyTrained) => spec.scheduler != state.spec.scheduler,
            _ => false,
        };
        if !may_go_on {
            continue;
        }
        let trained = last
            .as_ref()
            .and_then(|result| result.number(&fidelity.time_attr));
        let mut stops = trained
            .zip(fidelity.max_t)
            .is_some_and(|(time, most)| time >= most);
        for stopper in &mut algorithms.stoppers {
            let says = last
                .as_ref()
                .map_or(Ok(None), |it| stopper.should_stop(state, trial, it));
            stops |= says.map_err(|error| Problem::Hook(error.0))?.is_some();
        }
        if !stops {
            refuse_if_dropped(state, trial)?;
            extended.insert(trial.id);
        }
    }
    Ok(extended)
}

fn refuse_if_dropped(state: &ExperimentState, trial: &Trial) -> Result<(), Problem> {
    if state.spec.checkpoints.experiment_num_to_keep.is_none() || trial.holds_last_save() {
        return Ok(());
    }
    Err(Problem::Refused(format!(
        "trial {} cannot be trained further: experiment_num_to_keep dropped its last checkpoint; \
         keep the stop criteria as they were, or start a new experiment",
        state.label(trial.id)
    )))
}
