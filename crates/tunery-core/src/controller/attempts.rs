//! An attempt from its assignment to its end.

use super::endings::has_verdict_in_reach;
use super::timeouts::Wait;
use super::workers::{Job, Phase};
use super::{Controller, Problem};
use crate::hooks::TrialEvent;
use crate::ids::{AttemptId, TrialId, WorkerId};
use crate::protocol::{Assignment, Finish, FromWorker, Restore, ToWorker};
use crate::record::{AttemptEnd, AttemptStarted, Record};
use crate::spec::TrainableKind;
use crate::state::Status;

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
                    "the disk is full, so trial {} could not go on ({}); make room and \
                     resume the experiment",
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

    /// A function that was told to end has all of its results in. Libraries turn the `SystemExit`
    /// that unwinds it into errors of their own, and that is no reason to train it again.
    fn excuse_unwinding(&mut self, worker: WorkerId, end: AttemptEnd) -> AttemptEnd {
        let is_function = self.state.spec.trainable.kind == TrainableKind::Function;
        let dismissed = self.workers.job(worker).filter(|job| job.dismissed);
        match (end, dismissed.map(|job| job.attempt.trial)) {
            (AttemptEnd::Failed(failure), Some(trial)) if is_function => {
                self.warn_once("unwinding", |this| {
                    format!(
                        "trial {} did not end cleanly when it was stopped or paused ({}); that \
                         does not count as a failure",
                        this.state.label(trial),
                        failure.summary
                    )
                });
                AttemptEnd::Stopped
            }
            (end, _) => end,
        }
    }

    /// Takes a worker's trial off it. An attempt that it was running ends as `end`.
    pub(super) fn vacate(&mut self, id: WorkerId, end: AttemptEnd, next: Phase) {
        let end = self.excuse_unwinding(id, end);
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
}
