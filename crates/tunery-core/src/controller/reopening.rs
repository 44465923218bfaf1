//! What a resume does with trials that have ended: it leaves, reopens or replaces them.
//!
//! A trial that the last run left on its way to its end is treated alike, once it gets there.

use std::collections::BTreeSet;

use super::endings::has_verdict_in_reach;
use super::{Algorithms, Controller, Problem, Resume, Treatment};
use crate::ids::TrialId;
use crate::record::{EndCause, Origin, Record, Requeue, Verdict};
use crate::result::TrialResult;
use crate::spec::ExperimentSpec;
use crate::state::{ExperimentState, Status, Trial};

pub(super) struct Reopening {
    pub resume: Resume,
    /// Trials to train further. Their latest checkpoints are pinned until they are reopened.
    pub extended: BTreeSet<TrialId>,
    /// Trials that are treated once they have ended.
    pub awaited: BTreeSet<TrialId>,
}

impl Reopening {
    /// `state` is still that of the last run, and `spec` is this one's.
    pub fn plan(
        state: &ExperimentState,
        spec: &ExperimentSpec,
        resume: Resume,
        algorithms: &mut Algorithms,
    ) -> Result<Self, Problem> {
        Ok(Self {
            resume,
            extended: trials_to_extend(state, spec, resume, algorithms)?,
            awaited: BTreeSet::new(),
        })
    }

    pub fn await_if_ending(&mut self, trial: &Trial) {
        if trial.status == Status::Settling || self.extended.contains(&trial.id) {
            self.awaited.insert(trial.id);
        }
    }
}

impl Controller {
    pub(super) fn treat_ended(&mut self, id: TrialId) {
        let Resume {
            errored, finished, ..
        } = self.reopening.resume;
        let extended = self.reopening.extended.remove(&id);
        let trial = self.state.trial(id);
        let treatment = match trial.ending().map(|ending| ending.cause) {
            _ if trial.replaced_by.is_some() || self.stop_reason().is_some() => Treatment::Skip,
            Some(EndCause::Failed) => errored,
            Some(EndCause::Criterion | EndCause::ExperimentEnded | EndCause::FullyTrained)
                if extended && finished == Treatment::Skip =>
            {
                Treatment::Resume
            }
            _ => finished,
        };
        match treatment {
            Treatment::Restart => self.replace(id),
            Treatment::Resume => self.reopen(id),
            Treatment::Skip => {}
        }
        if extended {
            self.retain(id);
        }
    }

    /// For a trial that has ended or is settling.
    pub(super) fn replace(&mut self, id: TrialId) {
        let trial = self.state.trial(id);
        let heir = trial.inheritance;
        let config = trial
            .attempts
            .first()
            .map_or(&trial.config, |first| &first.config);
        if let Err(problem) = self.add_trial(config.as_ref().clone(), Origin::Replaces(id), None) {
            self.fail(Problem::Refused(problem));
        }
        self.retain(id);
        if let Some(heir) = heir {
            self.retain(heir.checkpoint.trial);
        }
    }

    fn reopen(&mut self, id: TrialId) {
        let trial = self.state.trial(id);
        if trial.position > 0 && trial.restore_point().0.is_none() {
            self.warn_once("no checkpoint", |this| {
                let trial = this.state.label(id);
                format!(
                    "trials without a checkpoint, such as {trial}, train again from the start, \
                     and their new results replace the old"
                )
            });
        }
        self.record(Record::TrialQueued {
            trial: id,
            why: Requeue::Reopened,
        });
    }
}

/// Why a trial has ended, or is about to.
fn stop_cause(trial: &Trial) -> Option<EndCause> {
    match trial.verdict.as_deref() {
        Some((_, Verdict::Stop(ending))) if has_verdict_in_reach(trial) => Some(ending.cause),
        _ => trial.ending().map(|ending| ending.cause),
    }
}

/// The stopped trials that the new stop criteria, time budget or `max_t` would let train on.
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
        let may_go_on = match stop_cause(trial) {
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
    let may_be_dropped =
        trial.is_ended() && state.spec.checkpoints.experiment_num_to_keep.is_some();
    if !may_be_dropped || trial.holds_last_save() {
        return Ok(());
    }
    Err(Problem::Refused(format!(
        "trial {} cannot be trained further: experiment_num_to_keep dropped its last checkpoint; \
         keep the stop criteria as they were, or start a new experiment",
        state.label(trial.id)
    )))
}
