//! How a run ends: by itself, by a budget or stopper, by an interruption, or by an error.

use super::Controller;
use super::workers::Phase;
use crate::record::{AttemptEnd, EndCause, Reason, Record, RunEnd, RunEndCause, Verdict};

/// An error that ends a run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    /// The user asked for something that cannot be.
    #[error("{0}")]
    Refused(String),
    /// A hook, a scheduler or a searcher failed.
    #[error("{0}")]
    Hook(String),
    #[error("{0}")]
    Failed(String),
}

pub(super) struct Closing {
    end: RunEnd,
    /// Whether a worker that fails from now on counts as interrupted.
    pub excuses_failures: bool,
}

impl Closing {
    /// Whether the trials that are left stay unfinished, for a resume.
    pub fn is_interruption(&self) -> bool {
        self.end.cause != RunEndCause::Stopped
    }

    pub fn interruption(&self) -> AttemptEnd {
        AttemptEnd::Interrupted {
            reason: self.end.reason.clone(),
        }
    }
}

impl Controller {
    /// Why the time budget or a stopper has ended the experiment, if one has.
    pub(super) fn stop_reason(&self) -> Option<&str> {
        let closing = self.closing.as_ref().filter(|it| !it.is_interruption())?;
        Some(&closing.end.reason)
    }

    pub(super) fn stop_all_if_due(&mut self) {
        if self.closing.is_some() || self.recovery.is_some() {
            return;
        }
        let now = self.now;
        let spent = self
            .state
            .spec
            .time_budget_s
            .filter(|budget| self.state.elapsed(now) >= *budget);
        let reason = match spent {
            Some(budget) => Some(
                Reason::new(format!("the time budget of {budget} s is spent"))
                    .with("budget_s", budget),
            ),
            None => self
                .consult(|it, state| {
                    let mut answers = it
                        .stoppers
                        .iter_mut()
                        .map(|it| it.should_stop_all(state, now));
                    answers.find_map(Result::transpose).transpose()
                })
                .flatten(),
        };
        let Some(reason) = reason else { return };
        self.close(RunEndCause::Stopped, reason.text.clone(), false);
        self.stop_live_trials(&reason);
    }

    fn stop_live_trials(&mut self, reason: &Reason) {
        for trial in self.state.live.clone() {
            self.decide(
                trial,
                Verdict::stop(EndCause::ExperimentEnded, reason.clone()),
            );
        }
    }

    /// Ends the run and leaves its trials to a resume. Class trainables get a grace time to save.
    pub(super) fn interrupt(&mut self, reason: String, excuses_failures: bool) {
        if let Some(closing) = self
            .closing
            .as_mut()
            .filter(|closing| closing.is_interruption())
        {
            closing.excuses_failures |= excuses_failures;
            return;
        }
        self.close(RunEndCause::Interrupted, reason, excuses_failures);
        for trial in self.workers.of_trial.keys().copied().collect::<Vec<_>>() {
            self.recall(trial, true);
        }
    }

    pub(super) fn fail(&mut self, problem: Problem) {
        if self.problem.is_some() {
            return;
        }
        let reason = problem.to_string();
        self.problem = Some(problem);
        self.close(RunEndCause::Failed, reason.clone(), true);
        for worker in self.worker_ids() {
            self.kill_job(
                worker,
                AttemptEnd::Interrupted {
                    reason: reason.clone(),
                },
            );
        }
    }

    fn close(&mut self, cause: RunEndCause, reason: String, excuses_failures: bool) {
        self.closing = Some(Closing {
            end: RunEnd { cause, reason },
            excuses_failures,
        });
        let reserved = self
            .workers
            .all
            .values()
            .filter(|it| matches!(it.phase, Phase::Reserved { .. }));
        for trial in reserved
            .filter_map(|worker| worker.phase.trial())
            .collect::<Vec<_>>()
        {
            self.unreserve(trial);
        }
    }

    pub(super) fn finish_if_done(&mut self) {
        let nothing_left =
            self.state.live.is_empty() && self.search_is_over() && self.recovery.is_none();
        if !(nothing_left || self.closing.is_some()) {
            return;
        }
        if let Some(closing) = self.closing.as_ref().filter(|it| !it.is_interruption())
            && self.state.counts.pending > 0
        {
            // A trial that lost its last save is queued again, but nothing will run any more.
            self.stop_live_trials(&Reason::new(&closing.end.reason));
        }
        self.retire_idle_workers();
        self.hurry_deletes();
        let store_is_busy = self.checkpoints.is_busy() || !self.state.open_deletes.is_empty();
        if !self.workers.all.is_empty() || (store_is_busy && !self.checkpoints.store_is_broken) {
            return;
        }
        let end = self.closing.take().map_or_else(
            || RunEnd {
                cause: RunEndCause::Finished,
                reason: self.state.search_ended.clone().unwrap_or_default(),
            },
            |closing| closing.end,
        );
        self.record(Record::RunEnded(end));
    }
}
