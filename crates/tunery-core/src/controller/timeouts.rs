//! Everything that must happen in time, and what is done when it does not.

use std::sync::Arc;

use super::workers::{Phase, Worker};
use super::{Controller, Problem};
use crate::ids::{Time, WorkerId};
use crate::record::{AttemptEnd, Failure, Until};
use crate::result::microseconds;
use crate::state::Status;

/// How often stoppers, a blocked searcher and an undecided scheduler are asked again.
const POLL_S: f64 = 0.1;
/// A signal to a whole job reaches the driver within this time of its workers.
const SIGNAL_SPREAD_S: f64 = 2.0;
/// A trainable that cannot be told to save has little to gain from a longer wait at a run's end.
const SHORT_GRACE_S: f64 = 1.0;
/// A save that is under way when the grace time ends gets so many more of them.
const GRACES_FOR_A_SAVE: f64 = 5.0;
/// A save or restore that takes longer is worth a warning.
const SLOW_S: f64 = 5.0;

/// What a worker is waited for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Launch,
    Reset {
        restores: bool,
    },
    Restore,
    Save,
    /// To finish its attempt after a pause or stop.
    Cleanup,
    /// To exit after its last attempt.
    Exit,
    /// To clean up and exit after `Retire`.
    Retirement,
    /// It died of a signal. That is a failure unless the driver gets one too.
    DriversSignal(Arc<Failure>),
}

impl Controller {
    /// When `handle_timeout` next has something to do.
    pub fn next_deadline(&self) -> Option<Time> {
        let workers = self
            .workers
            .all
            .values()
            .filter_map(|worker| self.deadline_of(worker));
        (!self.is_finished()).then(|| workers.fold(self.polled + POLL_S, f64::min))
    }

    /// Says that the last call's commands go out only `now`. Whatever that call began to wait
    /// for starts now, so that no worker answers for the time that a slow hook took.
    pub fn note_delay(&mut self, now: Time) {
        let called = self.now;
        if now - called < POLL_S {
            return;
        }
        self.now = microseconds(now);
        let (now, grace) = (self.now, self.grace());
        let postpone = |time: &mut Time, ahead: f64| {
            if *time == called + ahead {
                *time = now + ahead;
            }
        };
        for worker in self.workers.all.values_mut() {
            if let Some((_, since)) = &mut worker.wait {
                postpone(since, 0.0);
            }
            if let Phase::Busy(job) = &mut worker.phase {
                postpone(&mut job.started, 0.0);
                if let Some(deadline) = &mut job.grace_until {
                    postpone(deadline, grace);
                }
            }
        }
    }

    pub(super) fn grace(&self) -> f64 {
        let grace = self.state.spec.timeouts.grace_s;
        if self.closing.is_some() && !self.trains_a_class() {
            grace.min(SHORT_GRACE_S)
        } else {
            grace
        }
    }

    fn allowance(&self, wait: &Wait) -> f64 {
        let limits = &self.state.spec.timeouts;
        let hurried = self
            .closing
            .as_ref()
            .is_some_and(|closing| closing.is_interruption());
        match wait {
            Wait::Launch => limits.launch_s,
            Wait::Reset { restores: false } => limits.reset_s,
            Wait::Reset { restores: true } => limits.reset_s + limits.restore_s,
            Wait::Restore => limits.restore_s,
            Wait::Save => limits.save_s,
            Wait::Exit | Wait::Retirement if hurried => self.grace(),
            Wait::Cleanup | Wait::Retirement => limits.cleanup_s,
            Wait::Exit => limits.cleanup_s.min(2.0 * limits.grace_s),
            Wait::DriversSignal(_) if self.closing.is_some() => 0.0,
            Wait::DriversSignal(_) => SIGNAL_SPREAD_S,
        }
    }

    /// The deadlines of a worker's wait, of its grace time and of its attempt.
    fn deadlines(&self, worker: &Worker) -> [Option<Time>; 3] {
        let wait = worker
            .wait
            .as_ref()
            .map(|(wait, since)| since + self.allowance(wait));
        match &worker.phase {
            _ if matches!(worker.wait, Some((Wait::DriversSignal(_), _))) => [wait, None, None],
            Phase::Busy(job) if job.fate.is_some() => [None; 3],
            Phase::Busy(job) => {
                let limit = self.state.spec.timeouts.trial_s.filter(|_| !job.dismissed);
                let extension = match worker.wait {
                    Some((Wait::Save, _)) => GRACES_FOR_A_SAVE * self.grace(),
                    _ => 0.0,
                };
                [
                    wait,
                    job.grace_until.map(|deadline| deadline + extension),
                    limit.map(|limit| job.started + limit),
                ]
            }
            _ => [wait, None, None],
        }
    }

    fn deadline_of(&self, worker: &Worker) -> Option<Time> {
        self.deadlines(worker)
            .into_iter()
            .flatten()
            .reduce(f64::min)
    }

    pub(super) fn on_timeout(&mut self, now: Time) {
        self.polled = self.now;
        for id in self.worker_ids() {
            let Some(worker) = self.workers.all.get(&id) else {
                continue;
            };
            let due = self
                .deadlines(worker)
                .map(|deadline| deadline.is_some_and(|it| it <= now));
            match (due, worker.wait.clone()) {
                ([true, ..], Some((wait, _))) => self.on_overdue(id, wait),
                ([_, true, _], _) => {
                    self.warn_of_unsaved_steps(id);
                    let closing = self.closing.as_ref().filter(|it| it.is_interruption());
                    self.kill_job(
                        id,
                        closing.map_or(AttemptEnd::Stopped, |it| it.interruption()),
                    );
                }
                ([.., true], _) => {
                    let limit = self.state.spec.timeouts.trial_s.unwrap_or_default();
                    self.time_out(id, "the trial", limit, "trial_timeout_s");
                }
                (_, Some((wait, since))) if now - since > SLOW_S => self.warn_of_slow(id, &wait),
                _ => {}
            }
        }
        self.warn_of_slow_fetch(now);
        self.sitting_out.retain(|id, ticks| {
            let trial = self.state.trial(*id);
            *ticks -= u8::from(trial.verdict.is_none());
            *ticks > 0
        });
        self.stop_all_if_due();
        self.search.retry_due = true;
        self.admission_due = true;
        self.watch_for_stall(now);
    }

    fn on_overdue(&mut self, id: WorkerId, wait: Wait) {
        let limit = self.allowance(&wait);
        match wait {
            Wait::Launch => {
                let failure = Failure::new(format!(
                    "the worker did not start within {limit} s; raise launch_timeout_s if its imports \
                     are that slow"
                ));
                self.vacate(id, self.failed_end(failure), Phase::Leaving);
                self.kill(id);
            }
            Wait::Reset { .. } => {
                if let Some(trial) = self.workers.job(id).map(|job| job.attempt.trial) {
                    let fate = self.refused_reset(trial, &format!("took more than {limit} s"));
                    self.kill_job(id, fate);
                }
            }
            Wait::Restore => {
                self.time_out(id, "setup and load_checkpoint", limit, "restore_timeout_s")
            }
            Wait::Save => self.time_out(id, "save_checkpoint", limit, "save_timeout_s"),
            Wait::Cleanup => {
                self.warn_once("cleanup", |_| {
                    format!("a trial had not ended {limit} s after it was told to, and was killed")
                });
                self.kill_job(id, AttemptEnd::Stopped);
            }
            Wait::Exit | Wait::Retirement => self.kill(id),
            Wait::DriversSignal(failure) => self.remove_worker(id, self.failed_end(failure)),
        }
    }

    fn time_out(&mut self, worker: WorkerId, what: &str, limit: f64, option: &str) {
        let summary = format!("{what} timed out after {limit} s; raise {option} to allow it more");
        self.kill_job(worker, self.failed_end(Failure::new(summary)));
    }

    fn warn_of_unsaved_steps(&mut self, worker: WorkerId) {
        let is_interrupted = self.closing.as_ref().is_some_and(|it| it.is_interruption());
        let Some(id) = self.workers.job(worker).map(|job| job.attempt.trial) else {
            return;
        };
        let trial = self.state.trial(id);
        if is_interrupted && self.trains_a_class() && trial.position > trial.restore_point().1 {
            self.warn_once("unsaved", |this| {
                format!(
                    "trial {} did not finish its step and save in time, so a resume repeats its \
                     steps since its last checkpoint; raise grace_s to allow it more",
                    this.state.label(id)
                )
            });
        }
    }

    fn warn_of_slow(&mut self, worker: WorkerId, wait: &Wait) {
        let what = match wait {
            Wait::Save => "its save (save_checkpoint)",
            Wait::Restore | Wait::Reset { restores: true } => "its restore (load_checkpoint)",
            Wait::Reset { restores: false } => "reset_config",
            _ => return,
        };
        let Some(trial) = self.workers.job(worker).map(|job| job.attempt.trial) else {
            return;
        };
        self.warn_once(what, |this| {
            let trial = this.state.label(trial);
            format!(
                "trial {trial} has spent over {SLOW_S} s in {what}, and trains no further meanwhile"
            )
        });
    }

    fn warn_of_slow_fetch(&mut self, now: Time) {
        let mut fetching = self.checkpoints.fetching.iter();
        let Some((&slow, _)) = fetching.find(|(_, since)| now - **since > SLOW_S) else {
            return;
        };
        self.warn_once("fetch", |this| {
            format!(
                "fetching and verifying the checkpoint {} has taken over {SLOW_S} s, and a trial \
                 waits to restore from it",
                this.state.checkpoint_path(slow)
            )
        });
    }

    fn watch_for_stall(&mut self, now: Time) {
        let at_rest = self.workers.all.len() == self.workers.idle.len()
            && self.workers.capacity_known
            && self.closing.is_none()
            && !self.checkpoints.is_busy()
            && (!self.search.asked || self.search.blocked);
        if !at_rest || self.waits_on_purpose() {
            self.stalled_since = None;
            return;
        }
        let limit = self.state.spec.timeouts.stall_s;
        if now - *self.stalled_since.get_or_insert(now) < limit {
            return;
        }
        let (spec, counts) = (&self.state.spec, self.state.counts);
        let mut causes = Vec::new();
        if !self.state.live.is_empty() {
            causes.push(format!(
                "the scheduler ({}) picks none of the {} paused and {} pending trials",
                spec.scheduler.name, counts.paused, counts.pending
            ));
        }
        if self.search.blocked {
            causes.push(format!(
                "the searcher ({}) keeps saying \"not now\"",
                spec.searcher.name
            ));
        }
        self.fail(Problem::Failed(format!(
            "nothing has run for {limit} s: {}; mend that, or raise stall_timeout_s if the wait is \
             meant",
            causes.join(", and ")
        )));
    }

    /// Whether it waits for a user or for a cluster to grow.
    fn waits_on_purpose(&mut self) -> bool {
        let too_large = self
            .state
            .live
            .iter()
            .find(|trial| self.waits_for_growth(**trial));
        if let Some(trial) = too_large {
            let resources = self.state.resources_of(self.state.trial(*trial)).clone();
            self.announce_wait_for_growth(&resources);
            return true;
        }
        let held =
            |status: &Status| matches!(status, Status::Paused(it) if it.until == Until::Released);
        if !self.state.live_trials().any(|trial| held(&trial.status)) {
            return false;
        }
        self.warn_once("held", |_| {
            "nothing runs while trials are paused on request; resume or stop them to go on".into()
        });
        true
    }
}
