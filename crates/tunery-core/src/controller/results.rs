//! One result's way: stoppers, scheduler, hooks, the journal, the checkpoint, the answer.

use std::sync::Arc;

use super::Controller;
use super::decisions::stronger;
use super::timeouts::Wait;
use crate::credit::Credit;
use crate::ids::{AttemptId, TrialId, WorkerId};
use crate::protocol::{Staged, Then, ToWorker};
use crate::record::{EndCause, Reason, Record, ResultRecord, Verdict};
use crate::result::{TRAINING_ITERATION, TrialResult};
use crate::scheduler::{Action, Actions, Decision};
use crate::state::Trial;

impl Controller {
    pub(super) fn on_report(
        &mut self,
        worker: WorkerId,
        attempt: AttemptId,
        mut result: TrialResult,
        staged: Option<Staged>,
        waits: bool,
    ) {
        if self.workers.job(worker).is_none_or(|job| job.dismissed) {
            return;
        }
        let id = attempt.trial;
        let trial = self.state.trial(id);
        let repeated = trial.position < trial.furthest;
        result.checkpoint = staged.map(|staged| staged.index);

        let mut actions = Actions::default();
        let mut verdict = if waits {
            self.judge(id, &result, repeated, &mut actions)
        } else {
            None
        };
        let mut told_to_save = false;
        actions.0.retain(|action| match action {
            Action::Decide(trial, decided) if *trial == id => {
                verdict = stronger(verdict.take(), Some(decided.clone()));
                false
            }
            Action::Save(trial) if *trial == id => {
                told_to_save = true;
                false
            }
            _ => true,
        });
        result.done |= matches!(verdict, Some(Verdict::Stop(_)));
        if self.algorithms.hooks.hears_results() {
            self.consult(|it, state| it.hooks.on_result(state, id, &mut result));
        }
        if self.problem.is_some() {
            // Recording a result that was not judged would let the trial slip past that decision.
            return;
        }

        let Some(job) = self.workers.job(worker) else {
            return;
        };
        told_to_save |= waits && std::mem::take(&mut job.save_next);
        let save =
            waits && self.trains_a_class() && (told_to_save || self.saves(&result, &verdict));
        let result = Arc::new(result);
        self.record(Record::Result(ResultRecord {
            attempt,
            result,
            repeated,
            save,
            verdict,
        }));
        self.warn_of_missing_stop_keys(id);
        if let Some(staged) = staged {
            self.stage(id, staged);
        }
        self.carry_out(actions);
        self.stop_all_if_due();
        if waits {
            self.answer(worker, attempt, save);
        }
    }

    fn judge(
        &mut self,
        id: TrialId,
        result: &TrialResult,
        repeated: bool,
        actions: &mut Actions,
    ) -> Decision {
        let criterion = self.consult(|it, state| {
            let mut reason = None;
            // Each is asked, since a user's stopper may count what it sees.
            for stopper in &mut it.stoppers {
                let says = stopper.should_stop(state, state.trial(id), result)?;
                reason = reason.or(says);
            }
            Ok(reason)
        })?;
        if result.done {
            return Some(Verdict::stop(EndCause::Completed, Reason::default()));
        }
        if let Some(reason) = criterion {
            return Some(Verdict::stop(EndCause::Criterion, reason));
        }
        let trial = self.state.trial(id);
        let standing = trial
            .verdict
            .as_deref()
            .filter(|(from, _)| *from <= trial.position + 1);
        let standing = standing.map(|(_, verdict)| verdict.clone());
        let settled = matches!(standing, Some(Verdict::Stop(_)));
        if settled || (repeated && !self.algorithms.scheduler.hears_repeats()) {
            return standing;
        }
        let outlook = self.outlook();
        let decision = self.consult(|it, state| {
            it.scheduler
                .on_result(outlook.view(state), state.trial(id), result, actions)
        });
        stronger(standing, decision.flatten())
    }

    /// Whether a class trainable saves after this result.
    fn saves(&self, result: &TrialResult, verdict: &Decision) -> bool {
        let options = &self.state.spec.checkpoints;
        let on_schedule =
            options.frequency > 0 && step_of(result).is_multiple_of(options.frequency);
        result.asks_to_save()
            || on_schedule
            || match verdict {
                Some(Verdict::Stop(_)) => options.at_end,
                Some(Verdict::Pause(_)) => true,
                None => self
                    .closing
                    .as_ref()
                    .is_some_and(|closing| closing.is_interruption()),
            }
    }

    fn answer(&mut self, worker: WorkerId, attempt: AttemptId, mut save: bool) {
        let trial = self.state.trial(attempt.trial);
        // The result itself may have ended the experiment, or have had the trial decided on.
        let due = trial
            .verdict
            .as_deref()
            .filter(|(from, _)| *from <= trial.position);
        let verdict = due.map(|(_, verdict)| verdict.clone());
        let then = match verdict {
            Some(Verdict::Stop(_)) => Then::Stop,
            Some(Verdict::Pause(_)) => Then::Pause,
            None if self.closing.is_some() => Then::Pause,
            None => Then::Continue(self.credit(trial)),
        };
        if let Some(result) = trial.last_result.as_ref().filter(|_| self.trains_a_class()) {
            save |= self.saves(result, &verdict);
        }
        let hurried = self
            .closing
            .as_ref()
            .is_some_and(|closing| closing.is_interruption());
        let Some(job) = self.workers.job(worker).filter(|job| job.fate.is_none()) else {
            return;
        };
        job.dismissed = !matches!(then, Then::Continue(_));
        job.grace_until.take_if(|_| job.dismissed && !hurried);
        let cleanup = job.dismissed.then_some(Wait::Cleanup);
        self.set_wait(worker, if save { Some(Wait::Save) } else { cleanup });
        self.send(
            worker,
            ToWorker::Answer {
                attempt,
                save,
                then,
            },
        );
    }

    pub(super) fn on_saved(
        &mut self,
        worker: WorkerId,
        attempt: AttemptId,
        staged: Option<Staged>,
    ) {
        if let Some(job) = self.workers.job(worker).filter(|job| job.fate.is_none()) {
            let cleanup = job.dismissed.then_some(Wait::Cleanup);
            self.set_wait(worker, cleanup);
        }
        if let Some(staged) = staged {
            self.stage(attempt.trial, staged);
        }
    }

    /// How far the trial may run before anything could want to act on one of its results.
    pub(super) fn credit(&self, trial: &Trial) -> Credit {
        let algorithms = &self.algorithms;
        if algorithms.hooks.hears_results() || trial.verdict.is_some() {
            return Credit::LockStep;
        }
        let stoppers = algorithms
            .stoppers
            .iter()
            .map(|stopper| stopper.credit(trial));
        let credit = stoppers.fold(algorithms.scheduler.credit(&self.state, trial), Credit::and);
        let frequency = self.state.spec.checkpoints.frequency;
        let Some(saves) = trial
            .last_result
            .as_deref()
            .map_or(0, step_of)
            .checked_div(frequency)
        else {
            return credit;
        };
        credit.and(Credit::until(
            TRAINING_ITERATION,
            (saves + 1) as f64 * frequency as f64,
        ))
    }
}

fn step_of(result: &TrialResult) -> u64 {
    result
        .number(TRAINING_ITERATION)
        .map_or(result.iteration, |step| step as u64)
}
