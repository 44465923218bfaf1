//! This run's workers, and what each is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ledger::{Grant, Ledger, shortfall};
use super::timeouts::Wait;
use super::{Command, Controller, Launch, LauncherEvent, Problem};
use crate::ids::{AttemptId, CheckpointId, Time, TrialId, WorkerId};
use crate::protocol::{ToWorker, WorkerExit};
use crate::record::{AttemptEnd, Failure, Record, WorkerHost};
use crate::resources::{Capacity, Resources};

pub(super) struct Worker {
    pub resources: Arc<Resources>,
    grant: Grant,
    /// `None` until it is ready.
    pub host: Option<Arc<WorkerHost>>,
    pub phase: Phase,
    /// Whether it has run an attempt.
    pub used: bool,
    /// What it has to do in time, and since when.
    pub wait: Option<(Wait, Time)>,
    /// The checkpoint that it restores from, which is pinned meanwhile.
    pub reading: Option<CheckpointId>,
}

pub(super) enum Phase {
    /// It gets the trial once it is ready and the trial's checkpoint is verified.
    Reserved {
        trial: TrialId,
        verified: bool,
    },
    Busy(Job),
    Idle,
    /// It holds its resources until it has exited.
    Leaving,
}

/// An attempt, as its worker carries it out.
pub(super) struct Job {
    pub attempt: AttemptId,
    pub started: Time,
    /// Whether hooks have heard of it. A reused class may yet refuse it.
    pub announced: bool,
    /// It was told to pause or stop, so whatever else it reports is discarded.
    pub dismissed: bool,
    pub save_next: bool,
    /// When it is killed, unless it obeys a stop from outside first.
    pub grace_until: Option<Time>,
    /// How the attempt ends, now that its worker is being killed.
    pub fate: Option<AttemptEnd>,
}

#[derive(Default)]
pub(super) struct Workers {
    pub all: BTreeMap<WorkerId, Worker>,
    /// The worker that is reserved for, or busy with, each trial.
    pub of_trial: BTreeMap<TrialId, WorkerId>,
    pub idle: BTreeSet<WorkerId>,
    pub unready: BTreeSet<WorkerId>,
    /// Trials that a reused worker would not take.
    pub need_fresh: BTreeSet<TrialId>,
    pub ledger: Ledger,
    pub capacity_known: bool,
    launched: u64,
}

impl Workers {
    pub fn job(&mut self, worker: WorkerId) -> Option<&mut Job> {
        match &mut self.all.get_mut(&worker)?.phase {
            Phase::Busy(job) => Some(job),
            _ => None,
        }
    }

    /// Keeps the indexes in step.
    pub fn set_phase(&mut self, id: WorkerId, phase: Phase) {
        let Some(worker) = self.all.get_mut(&id) else {
            return;
        };
        if let Some(trial) = worker.phase.trial() {
            self.of_trial.remove(&trial);
        }
        self.of_trial.extend(phase.trial().map(|trial| (trial, id)));
        match phase {
            Phase::Idle => self.idle.insert(id),
            _ => self.idle.remove(&id),
        };
        worker.phase = phase;
    }
}

impl Phase {
    pub fn trial(&self) -> Option<TrialId> {
        match self {
            Self::Reserved { trial, .. } => Some(*trial),
            Self::Busy(job) => Some(job.attempt.trial),
            Self::Idle | Self::Leaving => None,
        }
    }
}

impl Controller {
    pub(super) fn on_launcher_event(&mut self, event: LauncherEvent) {
        match event {
            LauncherEvent::Capacity(capacity) => self.on_capacity(capacity),
            LauncherEvent::Placed { worker } => self.on_placed(worker),
            LauncherEvent::Ready { worker, host } => self.on_ready(worker, host),
            LauncherEvent::Message { worker, message } => self.on_message(worker, message),
            LauncherEvent::Exited { worker, exit } => self.on_exit(worker, exit),
            LauncherEvent::Broken { problem } => {
                self.fail(Problem::Failed(problem.clone()));
                // No exit will be reported any more.
                for worker in self.worker_ids() {
                    self.remove_worker(
                        worker,
                        AttemptEnd::Interrupted {
                            reason: problem.clone(),
                        },
                    );
                }
            }
            LauncherEvent::Warning(warning) => self.warn(warning),
        }
    }

    pub(super) fn worker_ids(&self) -> Vec<WorkerId> {
        self.workers.all.keys().copied().collect()
    }

    fn on_capacity(&mut self, capacity: Capacity) {
        self.workers.ledger.set_capacity(&capacity);
        self.workers.capacity_known = true;
        self.admission_due = true;
        if capacity != self.state.capacity {
            self.record(Record::CapacityChanged(capacity));
            self.call_off_hopeless_launches();
        }
    }

    /// A back end that places workers would wait for ever for a node that is gone. Back in the
    /// queue, their trials are refused like any that does not fit.
    fn call_off_hopeless_launches(&mut self) {
        if !self.state.capacity.places_workers || self.state.spec.queue_trials {
            return;
        }
        let kind = self.state.spec.trainable.kind;
        for id in self.workers.unready.clone() {
            let worker = &self.workers.all[&id];
            if shortfall(&self.state.capacity, &worker.resources, kind).is_none() {
                continue;
            }
            if let Some(trial) = worker.phase.trial() {
                self.unreserve(trial);
            }
            if self.workers.idle.contains(&id) {
                self.retire(id);
            }
        }
    }

    pub(super) fn launch(&mut self, resources: Arc<Resources>, grant: Grant) -> WorkerId {
        let id = WorkerId(self.workers.launched);
        self.workers.launched += 1;
        self.workers.ledger.take(&grant);
        let placement = grant.placement();
        let wait = (!self.state.capacity.places_workers).then_some((Wait::Launch, self.now));
        self.command(Command::Launch(Launch {
            worker: id,
            resources: resources.clone(),
            placement,
        }));
        let phase = Phase::Idle;
        let worker = Worker {
            resources,
            grant,
            host: None,
            phase,
            used: false,
            wait,
            reading: None,
        };
        self.workers.all.insert(id, worker);
        self.workers.unready.insert(id);
        id
    }

    fn on_placed(&mut self, id: WorkerId) {
        let is_starting = |it: &Worker| {
            it.host.is_none() && it.wait.is_none() && !matches!(it.phase, Phase::Leaving)
        };
        if self.workers.all.get(&id).is_some_and(is_starting) {
            self.set_wait(id, Some(Wait::Launch));
        }
    }

    fn on_ready(&mut self, id: WorkerId, host: WorkerHost) {
        let Some(worker) = self.workers.all.get_mut(&id) else {
            return;
        };
        worker.host = Some(Arc::new(host));
        worker.wait.take_if(|(wait, _)| *wait == Wait::Launch);
        self.workers.unready.remove(&id);
        self.admission_due = true;
        self.assign_if_prepared(id);
    }

    pub(super) fn send(&mut self, worker: WorkerId, message: ToWorker) {
        self.command(Command::Send { worker, message });
    }

    pub(super) fn set_wait(&mut self, id: WorkerId, wait: Option<Wait>) {
        if let Some(worker) = self.workers.all.get_mut(&id) {
            worker.wait = wait.map(|wait| (wait, self.now));
        }
    }

    /// Lets a worker that runs no attempt go.
    pub(super) fn retire(&mut self, id: WorkerId) {
        self.workers.set_phase(id, Phase::Leaving);
        self.set_reading(id, None);
        if self.workers.all.get(&id).is_some_and(|worker| worker.used) {
            self.send(id, ToWorker::Retire);
            self.set_wait(id, Some(Wait::Retirement));
        } else {
            self.kill(id);
        }
    }

    pub(super) fn retire_idle_workers(&mut self) {
        while let Some(&worker) = self.workers.idle.first() {
            self.retire(worker);
        }
    }

    pub(super) fn kill(&mut self, worker: WorkerId) {
        // One that died of a signal will not exit again; its wait is what removes it.
        let wait = self
            .workers
            .all
            .get(&worker)
            .and_then(|it| it.wait.as_ref());
        if let Some((Wait::DriversSignal(_), _)) = wait {
            return;
        }
        self.set_wait(worker, None);
        self.command(Command::Kill { worker });
    }

    /// Kills a busy worker. The attempt ends as `fate`, after the messages that are on their way.
    pub(super) fn kill_job(&mut self, worker: WorkerId, fate: AttemptEnd) {
        if let Some(job) = self.workers.job(worker).filter(|job| job.fate.is_none()) {
            job.fate = Some(fate);
            job.grace_until = None;
            self.kill(worker);
        }
    }

    fn on_exit(&mut self, id: WorkerId, exit: WorkerExit) {
        let fate = self.workers.job(id).and_then(|job| job.fate.clone());
        let has_trial = self
            .workers
            .all
            .get(&id)
            .is_some_and(|it| it.phase.trial().is_some());
        match (fate, exit) {
            (Some(fate), _) => self.remove_worker(id, fate),
            (None, WorkerExit::Signalled(failure)) if has_trial && self.closing.is_none() => {
                self.set_wait(id, Some(Wait::DriversSignal(Arc::new(failure))));
            }
            (None, WorkerExit::Ended(failure) | WorkerExit::Signalled(failure)) => {
                self.remove_worker(id, self.failed_end(failure));
            }
            (None, WorkerExit::Lost { reason }) => {
                if let Some(trial) = self.workers.all.get(&id).and_then(|it| it.phase.trial()) {
                    let trial = self.state.label(trial);
                    self.warn(format!("{reason}; trial {trial} goes back into the queue"));
                }
                self.remove_worker(id, AttemptEnd::Interrupted { reason });
            }
        }
    }

    /// A signal to the driver usually reaches its workers too, and that is not their fault.
    pub(super) fn failed_end(&self, failure: impl Into<Arc<Failure>>) -> AttemptEnd {
        match &self.closing {
            Some(closing) if closing.excuses_failures => closing.interruption(),
            _ => AttemptEnd::Failed(failure.into()),
        }
    }

    /// Forgets a worker that is gone, and ends what it was doing as `end`.
    pub(super) fn remove_worker(&mut self, id: WorkerId, end: AttemptEnd) {
        self.vacate(id, end, Phase::Leaving);
        self.workers.unready.remove(&id);
        if let Some(worker) = self.workers.all.remove(&id) {
            self.workers.ledger.release(&worker.grant);
        }
        self.admission_due = true;
    }
}
