//! An attempt from its assignment to its end, and what becomes of its trial then.

use std::sync::Arc;

use super::timeouts::Wait;
use super::workers::{Job, Phase};
use super::{Controller, Problem};
use crate::hooks::TrialEvent;
use crate::ids::{AttemptId, TrialId, WorkerId};
use crate::protocol::{Assignment, Finish, FromWorker, Restore, ToWorker};
use crate::record::{AttemptEnd, AttemptStarted, EndCause, Record, Requeue, Verdict};
use crate::spec::TrainableKind;
use crate::state::{Status, Trial};

impl Controller {
    pub(super) fn trains_a_class(&self) -> bool {
        self.state.spec.trainable.kind == TrainableKind::Class
    }

    pub(super) fn reserve(&mut self, worker: WorkerId, trial: TrialId) {
        self.stalled_since = None;
        self.workers.set_phase(
            worker,
            Phase::Reserved {
                trial,
                verified: false,
            },
        );
        self.assign_if_prepared(worker);
    }

    /// Starts a reserved worker's attempt, or asks for what that still lacks.
    pub(super) fn assign_if_prepared(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.all.get(&id) else {
            return;
        };
        let Phase::Reserved { trial, verified } = worker.phase else {
            return;
        };
        let (source, _) = self.state.trial(trial).restore_point();
        let is_gone = matches!(worker.wait, Some((Wait::DriversSignal(_), _)));
        let is_ready = worker.host.is_some() && !is_gone;
        if *self.state.resources_of(self.state.trial(trial)) != worker.resources {
            self.unreserve(trial);
        } else if worker.reading != source {
            self.workers.set_phase(
                id,
                Phase::Reserved {
                    trial,
                    verified: false,
                },
            );
            self.set_reading(id, source);
            match source {
                Some(checkpoint) => self.fetch(checkpoint),
                None => self.assign_if_prepared(id),
            }
        } else if is_ready && (verified || source.is_none()) {
            self.assign(id, trial);
        }
    }

    /// Puts a trial that a worker is reserved for back into the queue.
    pub(super) fn unreserve(&mut self, trial: TrialId) {
        let Some(&worker) = self.workers.of_trial.get(&trial) else {
            return;
        };
        if self.state.trial(trial).status != Status::Pending {
            return;
        }
        if let Some((Wait::DriversSignal(_), _)) = self.workers.all[&worker].wait {
            return self.remove_worker(worker, AttemptEnd::Stopped);
        }
        self.vacate(worker, AttemptEnd::Stopped, Phase::Idle);
    }

    fn record_attempt(&mut self, id: WorkerId, trial: TrialId) -> AttemptId {
        let (worker, trial) = (&self.workers.all[&id], self.state.trial(trial));
        let attempt = AttemptId {
            trial: trial.id,
            number: trial.attempts.len() as u32,
        };
        let (source, kept_results) = trial.restore_point();
        let (host, resources) = (
            worker.host.clone().unwrap_or_default(),
            worker.resources.clone(),
        );
        let started = AttemptStarted {
            attempt,
            worker: id,
            host,
            resources,
            source,
            kept_results,
        };
        self.workers.need_fresh.remove(&attempt.trial);
        self.record(Record::AttemptStarted(Box::new(started)));
        attempt
    }

    fn assign(&mut self, worker: WorkerId, trial: TrialId) {
        let attempt = self.record_attempt(worker, trial);
        let assignment = self.assignment(attempt);
        let restores = assignment.restore.is_some();
        let is_class = self.trains_a_class();
        let was_used = self
            .workers
            .all
            .get_mut(&worker)
            .is_some_and(|it| std::mem::replace(&mut it.used, true));
        let resets = is_class && was_used;
        let job = Job {
            attempt,
            started: self.now,
            announced: false,
            dismissed: false,
            save_next: false,
            grace_until: None,
            fate: None,
        };
        self.workers.set_phase(worker, Phase::Busy(job));
        let wait = match (resets, is_class && restores) {
            (true, restores) => Some(Wait::Reset { restores }),
            (false, restores) => restores.then_some(Wait::Restore),
        };
        self.set_wait(worker, wait);
        self.send(worker, ToWorker::Assign(Box::new(assignment)));
        if !resets {
            self.announce(worker);
        }
        if restores && !is_class {
            self.notify(trial, TrialEvent::Restored);
        }
    }

    fn assignment(&self, attempt: AttemptId) -> Assignment {
        let (state, spec) = (&self.state, &self.state.spec);
        let trial = state.trial(attempt.trial);
        let source = trial
            .attempts
            .last()
            .and_then(|it| state.checkpoint(it.source?));
        Assignment {
            attempt,
            trial_id: state.label(trial.id),
            trial_name: state.trial_name(trial),
            experiment_name: spec.name.clone(),
            config: trial.config.clone(),
            resources: state.resources_of(trial).clone(),
            experiment_directory: self.directory.clone(),
            trial_directory: trial.directory.clone(),
            output: spec.trainable.output.clone(),
            restore: source.map(|checkpoint| Restore {
                checkpoint: checkpoint.id,
                directory: state.checkpoint_path(checkpoint.id),
                progress: checkpoint.result.progress(),
            }),
            next_checkpoint: trial.next_checkpoint,
            credit: self.credit(trial),
            reusable: spec.reuse_workers,
        }
    }

    fn announce(&mut self, worker: WorkerId) {
        if let Some(job) = self.workers.job(worker).filter(|job| !job.announced) {
            job.announced = true;
            let trial = job.attempt.trial;
            self.notify(trial, TrialEvent::Started);
        }
    }

    pub(super) fn on_message(&mut self, worker: WorkerId, message: FromWorker) {
        let attempt = message.attempt();
        if self
            .workers
            .job(worker)
            .is_none_or(|job| job.attempt != attempt)
        {
            return;
        }
        match message {
            FromWorker::Prepared { .. } => {
                self.set_wait(worker, None);
                self.announce(worker);
                if self
                    .state
                    .trial(attempt.trial)
                    .attempts
                    .last()
                    .is_some_and(|it| it.source.is_some())
                {
                    self.notify(attempt.trial, TrialEvent::Restored);
                }
            }
            FromWorker::Report {
                result,
                checkpoint,
                waits,
                ..
            } => {
                self.on_report(worker, attempt, result, checkpoint, waits);
            }
            FromWorker::Saved { checkpoint, .. } => self.on_saved(worker, attempt, checkpoint),
            FromWorker::Finished { finish, .. } => self.on_finish(worker, attempt, finish),
        }
    }

    fn on_finish(&mut self, worker: WorkerId, attempt: AttemptId, finish: Finish) {
        let fate = self.workers.job(worker).and_then(|job| job.fate.clone());
        let is_sound = matches!(finish, Finish::Completed | Finish::Obeyed) && fate.is_none();
        let end = match (finish, fate) {
            // Whatever a trainable does about the signal that kills it, it has not completed.
            (_, Some(fate)) => fate,
            (Finish::Completed, None) => AttemptEnd::Completed,
            (Finish::Obeyed, None) => match &self.closing {
                Some(closing) if !has_verdict_in_reach(self.state.trial(attempt.trial)) => {
                    closing.interruption()
                }
                _ => AttemptEnd::Stopped,
            },
            (Finish::Failed(failure), None) => self.failed_end(failure),
            (Finish::DiskFull(failure), None) => {
                let reason = format!(
                    "the disk is full, so trial {} could not store a checkpoint ({}); make room \
                     and resume the experiment",
                    self.state.label(attempt.trial),
                    failure.summary
                );
                self.fail(Problem::Failed(reason.clone()));
                AttemptEnd::Interrupted { reason }
            }
            (Finish::ResetRefused, None) => self.refused_reset(attempt.trial, "returned False"),
        };
        let stays = is_sound && self.state.spec.reuse_workers;
        self.set_wait(worker, (!stays).then_some(Wait::Exit));
        self.vacate(
            worker,
            end,
            if stays { Phase::Idle } else { Phase::Leaving },
        );
    }

    pub(super) fn refused_reset(&mut self, trial: TrialId, how: &str) -> AttemptEnd {
        self.workers.need_fresh.insert(trial);
        self.warn_once("reset", |_| {
            format!(
                "reset_config {how}, so its worker is not reused and the trial gets a fresh one"
            )
        });
        AttemptEnd::Interrupted {
            reason: format!("reset_config {how}"),
        }
    }

    /// Takes a worker's trial off it. An attempt that it was running ends as `end`.
    pub(super) fn vacate(&mut self, id: WorkerId, end: AttemptEnd, next: Phase) {
        let Some(worker) = self.workers.all.get(&id) else {
            return;
        };
        let failed = matches!(end, AttemptEnd::Failed(_));
        let (attempt, announced) = match worker.phase {
            Phase::Busy(ref job) => (Some(job.attempt), job.announced),
            // A worker that cannot start counts against its trial, or it would be tried for ever.
            Phase::Reserved { trial, .. } if failed && !worker.used => {
                (Some(self.record_attempt(id, trial)), false)
            }
            Phase::Reserved { trial, .. } => {
                self.algorithms.queue.pending.push_front(trial);
                (None, false)
            }
            Phase::Idle | Phase::Leaving => (None, false),
        };
        self.workers.set_phase(id, next);
        self.admission_due = true;
        if let Some(attempt) = attempt {
            self.end_attempt(attempt, end, failed && !announced);
        }
        self.set_reading(id, None);
    }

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
    }

    fn require_tuned_metrics(&mut self, id: TrialId) {
        let Some(metric) = self.algorithms.unreported.first() else {
            return;
        };
        let result = self.state.trial(id).last_result.as_ref().map(Arc::as_ref);
        let leaves = result
            .map(|result| result.metrics.flatten())
            .unwrap_or_default();
        let keys: Vec<_> = leaves.iter().map(|(key, _)| format!("{key:?}")).collect();
        let found = match leaves.iter().find(|(key, _)| key == metric) {
            Some((_, value)) => format!("it reported {value}, which is not a number"),
            None if keys.is_empty() => "it reported nothing".to_owned(),
            None => format!("it reported {}", keys.join(", ")),
        };
        self.fail(Problem::Refused(format!(
            "trial {} ended without the tuned metric {metric:?}, and no other trial has reported \
             it: {found}; report {metric:?} as a number, or tune another metric",
            self.state.label(id)
        )));
    }
}

/// Whether a verdict stands, and the trial has come as far as it was when it was given.
pub(super) fn has_verdict_in_reach(trial: &Trial) -> bool {
    trial
        .verdict
        .as_deref()
        .is_some_and(|(position, _)| *position <= trial.position)
}
