//! Carries out what schedulers and users decide about trials.

use super::{Controller, Problem};
use crate::hooks::TrialEvent;
use crate::ids::TrialId;
use crate::protocol::ToWorker;
use crate::record::{EndCause, Pause, Reason, Reassigned, Record, Requeue, Until, Verdict};
use crate::request::Request;
use crate::scheduler::{Action, Actions, Decision};
use crate::state::Status;

fn strength(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::Pause(Pause {
            until: Until::Turn, ..
        }) => 0,
        Verdict::Pause(Pause {
            until: Until::Scheduled,
            ..
        }) => 1,
        Verdict::Pause(Pause {
            until: Until::Released,
            ..
        }) => 2,
        Verdict::Stop(_) => 3,
    }
}

/// A stop outranks a user's hold, which outranks other pauses. The earlier wins a tie.
pub(super) fn stronger(earlier: Decision, later: Decision) -> Decision {
    [later, earlier].into_iter().flatten().max_by_key(strength)
}

impl Controller {
    pub(super) fn review(&mut self) {
        let (outlook, mut actions) = (self.outlook(), Actions::default());
        self.consult(|it, state| it.scheduler.review(outlook.view(state), &mut actions));
        self.carry_out(actions);
    }

    /// Tells the scheduler and then the hooks.
    pub(super) fn notify(&mut self, trial: TrialId, event: TrialEvent) {
        let (outlook, mut actions) = (self.outlook(), Actions::default());
        self.consult(|it, state| {
            it.scheduler
                .on_trial(outlook.view(state), state.trial(trial), event, &mut actions)?;
            it.hooks.on_trial(state, trial, event)
        });
        self.carry_out(actions);
    }

    pub(super) fn carry_out(&mut self, actions: Actions) {
        for action in actions.0 {
            match action {
                Action::Decide(trial, verdict) => self.decide(trial, verdict),
                Action::Unpause(trial) => self.unpause(trial, false),
                Action::Save(trial) => self.save_at_next_report(trial),
                Action::Reassign(change) => self.reassign(change),
                Action::Warn(text) => self.warn_once(text, |_| text.into()),
                Action::Note(note) => {
                    let by = self.state.spec.scheduler.name.clone();
                    self.record(Record::SchedulerNote { by, note });
                }
            }
        }
    }

    pub(super) fn decide(&mut self, id: TrialId, verdict: Verdict) {
        let Some(trial) = self.state.get(id) else {
            return;
        };
        let standing = trial.verdict.as_deref();
        let stops = matches!(verdict, Verdict::Stop(_));
        match &trial.status {
            Status::Settling | Status::Ended(_) => {}
            Status::Running => {
                // A stop that the trial has yet to catch up with gives way to an immediate one.
                let holds = |(from, earlier): &(u64, Verdict)| {
                    strength(earlier) >= strength(&verdict) && (!stops || *from <= trial.position)
                };
                if !standing.is_some_and(holds) {
                    self.record(Record::Decided { trial: id, verdict });
                    self.recall(id, stops);
                }
            }
            Status::Paused(pause) if !stops && pause.until == Until::Released => {}
            Status::Pending | Status::Paused(_) => match verdict {
                Verdict::Stop(_) => {
                    self.unreserve(id);
                    self.record(Record::Decided { trial: id, verdict });
                    self.settle(id);
                }
                Verdict::Pause(pause) => {
                    let unchanged =
                        matches!(&trial.status, Status::Paused(it) if it.until == pause.until);
                    if !unchanged && !matches!(standing, Some((_, Verdict::Stop(_)))) {
                        self.unreserve(id);
                        self.pause(id, pause);
                    }
                }
            },
        }
    }

    /// Makes a running trial's next report wait. With `firmly`, it is killed if that takes long.
    pub(super) fn recall(&mut self, trial: TrialId, firmly: bool) {
        let Some(&worker) = self.workers.of_trial.get(&trial) else {
            return;
        };
        let deadline = self.now + self.grace();
        let hurried = self
            .closing
            .as_ref()
            .is_some_and(|closing| closing.is_interruption());
        let Some(job) = self.workers.job(worker).filter(|job| job.fate.is_none()) else {
            return;
        };
        if firmly && (hurried || !job.dismissed) {
            job.grace_until = Some(job.grace_until.map_or(deadline, |it| it.min(deadline)));
        }
        if !job.dismissed {
            let attempt = job.attempt;
            self.send(worker, ToWorker::Recall { attempt });
        }
    }

    pub(super) fn pause(&mut self, trial: TrialId, pause: Pause) {
        self.record(Record::TrialPaused { trial, pause });
        self.notify(trial, TrialEvent::Paused);
    }

    fn unpause(&mut self, id: TrialId, by_user: bool) {
        let Some(trial) = self.state.get(id) else {
            return;
        };
        let may_end = |pause: &Pause| by_user || pause.until != Until::Released;
        match (&trial.status, trial.verdict.as_deref()) {
            (Status::Paused(pause), _) if may_end(pause) => {
                self.record(Record::TrialQueued {
                    trial: id,
                    why: Requeue::Unpaused,
                });
            }
            // It may have been told already, so it pauses all the same, but only for its turn.
            (Status::Running | Status::Pending, Some((_, Verdict::Pause(pause))))
                if may_end(pause) && pause.until != Until::Turn =>
            {
                let verdict = Verdict::pause(Until::Turn, pause.reason.clone());
                self.record(Record::Decided { trial: id, verdict });
            }
            _ => {}
        }
    }

    fn save_at_next_report(&mut self, trial: TrialId) {
        let worker = self
            .workers
            .of_trial
            .get(&trial)
            .copied()
            .filter(|_| self.trains_a_class());
        if let Some(job) = worker.and_then(|worker| self.workers.job(worker)) {
            job.save_next = true;
            self.recall(trial, false);
        }
    }

    pub(super) fn reassign(&mut self, mut change: Reassigned) {
        let Some(trial) = self.state.get(change.trial).filter(|it| !it.is_ended()) else {
            return;
        };
        let (id, earlier) = (trial.id, trial.inheritance);
        if let Some(Err(problem)) = change.resources.as_ref().map(|it| it.validate()) {
            return self.fail(Problem::Refused(problem));
        }
        change
            .source
            .take_if(|source| self.state.checkpoint(*source).is_none());
        self.search.requests_differ |= change.resources.is_some();
        self.record(Record::Reassigned(Box::new(change)));
        if let Some(heir) = earlier {
            self.retain(heir.checkpoint.trial);
        }
        if let Some(&worker) = self.workers.of_trial.get(&id) {
            self.assign_if_prepared(worker);
        }
    }

    pub(super) fn on_request(&mut self, request: Request) -> Result<Option<TrialId>, String> {
        match request {
            Request::Interrupt { reason } => self.interrupt(reason, true),
            Request::AddTrial { .. } if self.closing.is_some() => {
                return Err("no trial can be added, since the experiment is ending".into());
            }
            Request::AddTrial { config } => return self.add_users_trial(&config).map(Some),
            Request::StopTrial { trial } => {
                self.require_trial(trial)?;
                let reason = Reason::new("stopped on request");
                self.decide(trial, Verdict::stop(EndCause::Requested, reason));
            }
            Request::PauseTrial { trial, hold } => {
                self.require_unended(trial, "paused")?;
                let until = if hold { Until::Released } else { Until::Turn };
                if hold || !matches!(self.state.trial(trial).status, Status::Paused(_)) {
                    self.sitting_out.insert(trial, 2);
                    self.decide(
                        trial,
                        Verdict::pause(until, Reason::new("paused on request")),
                    );
                }
            }
            Request::ResumeTrial { trial } => {
                self.require_unended(trial, "resumed")?;
                self.unpause(trial, true);
            }
        }
        Ok(None)
    }

    fn require_trial(&self, trial: TrialId) -> Result<(), String> {
        self.state
            .get(trial)
            .map(drop)
            .ok_or_else(|| format!("there is no trial {}", trial.0))
    }

    fn require_unended(&self, trial: TrialId, verb: &str) -> Result<(), String> {
        self.require_trial(trial)?;
        if self.state.trial(trial).is_ended() {
            return Err(format!(
                "trial {} has ended, so it cannot be {verb}",
                self.state.label(trial)
            ));
        }
        Ok(())
    }
}
