//! What becomes of a trial when its attempt ends: it is queued again, paused or ended.

use super::Controller;
use crate::hooks::TrialEvent;
use crate::ids::{AttemptId, TrialId};
use crate::record::{AttemptEnd, EndCause, Record, Requeue, Verdict};
use crate::state::Trial;

impl Controller {
    pub(super) fn end_attempt(&mut self, attempt: AttemptId, end: AttemptEnd, announce: bool) {
        let id = attempt.trial;
        if announce {
            self.notify(id, TrialEvent::Started);
        }
        self.record(Record::AttemptEnded {
            attempt,
            end: end.clone(),
        });
        let trial = self.state.trial(id);
        let from_outside = matches!(trial.verdict.as_deref(), Some((0, _)));
        let obeyed = match end {
            AttemptEnd::Completed => return self.settle(id),
            AttemptEnd::Failed(_) => return self.after_failure(id),
            AttemptEnd::Stopped => has_verdict_in_reach(trial),
            // A trial whose last save is lost goes back for it, and meets the verdict again there.
            AttemptEnd::Interrupted { .. } => {
                let exploits = trial
                    .inheritance
                    .is_some_and(|heir| heir.position.is_none());
                from_outside
                    || (has_verdict_in_reach(trial) && (exploits || trial.holds_last_save()))
            }
        };
        match trial.verdict.as_deref().filter(|_| obeyed) {
            Some((_, Verdict::Stop(_))) => self.settle(id),
            Some((_, Verdict::Pause(pause))) => self.pause(id, pause.clone()),
            None => self.record(Record::TrialQueued {
                trial: id,
                why: Requeue::Interrupted,
            }),
        }
    }

    fn after_failure(&mut self, id: TrialId) {
        let (trial, limits) = (self.state.trial(id), &self.state.spec.failures);
        let has_retries =
            limits.max_failures < 0 || i64::from(trial.failures) <= limits.max_failures;
        let outside = trial
            .verdict
            .as_deref()
            .filter(|(position, _)| *position == 0)
            .cloned();
        match outside {
            Some((_, Verdict::Stop(_))) => self.settle(id),
            _ if has_retries => {
                self.record(Record::TrialQueued {
                    trial: id,
                    why: Requeue::Retry,
                });
                self.notify(id, TrialEvent::Retrying);
                if let Some((_, pause)) = outside {
                    self.decide(id, pause);
                }
            }
            _ => {
                let fail_fast = limits.fail_fast;
                self.settle(id);
                if fail_fast {
                    let reason = format!(
                        "trial {} failed, and fail_fast is set",
                        self.state.label(id)
                    );
                    self.interrupt(reason, false);
                }
            }
        }
    }

    /// Ends a `Settling` trial, as soon as its checkpoints are committed.
    pub(super) fn settle(&mut self, id: TrialId) {
        if self.recovery.is_some() || self.checkpoints.has_uncommitted(id) {
            self.settling.insert(id);
            return;
        }
        self.settling.remove(&id);
        let ending = self.state.trial(id).due_ending();
        let cause = ending.cause;
        let heir = self.state.trial(id).inheritance;
        self.record(Record::TrialEnded { trial: id, ending });
        self.search.blocked = false;
        self.retain(id);
        if let Some(heir) = heir {
            self.retain(heir.checkpoint.trial);
        }
        let failed = cause == EndCause::Failed;
        self.notify(
            id,
            if failed {
                TrialEvent::Failed
            } else {
                TrialEvent::Completed
            },
        );
        if matches!(
            cause,
            EndCause::Completed | EndCause::Criterion | EndCause::FullyTrained
        ) {
            self.require_tuned_metrics(id);
        }
        if self.reopening.awaited.remove(&id) {
            self.treat_ended(id);
        }
    }
}

/// Whether a verdict stands, and the trial has come as far as it was when it was given.
pub(super) fn has_verdict_in_reach(trial: &Trial) -> bool {
    trial
        .verdict
        .as_deref()
        .is_some_and(|(position, _)| *position <= trial.position)
}
