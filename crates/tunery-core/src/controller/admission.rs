//! Gives waiting trials to workers, as the scheduler, the resources and the concurrency cap allow.

use std::sync::Arc;

use super::ledger::{Grant, shortfall};
use super::workers::Phase;
use super::{Controller, Problem};
use crate::ids::{TrialId, WorkerId};
use crate::record::{Record, Requeue, Until};
use crate::resources::Resources;
use crate::scheduler::{Actions, Choice, View};
use crate::state::{ExperimentState, Status};

/// How many trials wait beyond the cluster's capacity under `queue_trials`: its autoscaler sees
/// that much demand at a time.
const QUEUED_DEMAND: usize = 16;

/// The part of a [`View`] that does not borrow the state.
#[derive(Clone, Copy)]
pub(super) struct Outlook {
    more_trials: bool,
    search_ended: bool,
    has_room: bool,
    has_queue: bool,
}

impl Outlook {
    pub fn view(self, state: &ExperimentState) -> View<'_> {
        let Self {
            more_trials,
            search_ended,
            has_room,
            has_queue,
        } = self;
        View {
            state,
            more_trials,
            search_ended,
            has_room,
            has_queue,
        }
    }
}

impl Controller {
    pub(super) fn outlook(&self) -> Outlook {
        Outlook {
            more_trials: !self.search_is_over() && !self.search.blocked,
            search_ended: self.search_is_over(),
            has_room: self.has_room(),
            has_queue: self.algorithms.queue.pending.iter().len() > 0,
        }
    }

    fn is_under_cap(&self) -> bool {
        // On a local disk settling takes a moment, and waiting for it keeps hooks in Ray's order.
        let settling = if self.remote { 0 } else { self.settling.len() };
        let cap = self.state.spec.max_concurrent_trials;
        cap.is_none_or(|cap| self.workers.of_trial.len() + settling < cap as usize)
    }

    /// Whether a trial like the next one could start now.
    fn has_room(&self) -> bool {
        let next = self.algorithms.queue.pending.iter().next();
        let like = next
            .map(|id| self.state.trial(id))
            .or(self.state.trials.last());
        let resources = like.map_or(self.state.default_resources(), |it| {
            self.state.resources_of(it)
        });
        self.is_under_cap()
            && (self.workers.all.is_empty()
                || !self.workers.idle.is_empty()
                || self.grant_for(resources).is_some())
    }

    fn grant_for(&self, resources: &Resources) -> Option<Grant> {
        self.workers.ledger.find(resources).or_else(|| {
            let shows_demand = self.state.spec.queue_trials && self.state.capacity.places_workers;
            (shows_demand && self.workers.unready.len() < QUEUED_DEMAND)
                .then(|| Grant::overdraft(resources))
        })
    }

    pub(super) fn admit(&mut self) {
        if !self.workers.capacity_known {
            return;
        }
        self.hand_over_reservations();
        // Where requests differ, only the next trial itself can tell whether it fits.
        let open = self.has_room() || (self.search.requests_differ && self.is_under_cap());
        if !open {
            return;
        }
        let (outlook, mut actions) = (self.outlook(), Actions::default());
        let choice =
            self.consult(|it, state| it.scheduler.choose(outlook.view(state), &mut actions));
        self.carry_out(actions);
        match choice {
            Some(Choice::Next) => self.admit_next(),
            Some(Choice::Run(trial)) => self.try_to_start(trial),
            Some(Choice::New) => self.ask_searcher(),
            Some(Choice::Wait) if self.state.live.is_empty() => self.ask_searcher(),
            Some(Choice::Wait) | None => {}
        }
    }

    fn admit_next(&mut self) {
        let queue = &self.algorithms.queue;
        let can_run = |trial: &TrialId| !self.waits_for_growth(*trial);
        let pending = queue.pending.iter().take(QUEUED_DEMAND).find(can_run);
        let resting = queue.resting.iter().take(QUEUED_DEMAND).find(can_run);
        let wants_new = !self.search_is_over() && queue.pending.iter().len() < QUEUED_DEMAND;
        if let Some(trial) = pending {
            return self.try_to_start(trial);
        }
        if wants_new {
            self.ask_searcher();
        }
        if let Some(trial) = resting.filter(|_| !wants_new || self.search.blocked) {
            self.try_to_start(trial);
        }
    }

    /// Whether the trial needs a node that the cluster does not have, and the user chose to wait.
    pub(super) fn waits_for_growth(&self, trial: TrialId) -> bool {
        let (state, capacity) = (&self.state, &self.state.capacity);
        state.spec.queue_trials
            && !capacity.places_workers
            && shortfall(
                capacity,
                state.resources_of(state.trial(trial)),
                state.spec.trainable.kind,
            )
            .is_some()
    }

    fn try_to_start(&mut self, id: TrialId) {
        let Some(trial) = self.state.get(id).filter(|_| self.closing.is_none()) else {
            return;
        };
        let paused = match &trial.status {
            Status::Paused(_) if self.sitting_out.contains_key(&id) => return,
            Status::Paused(pause) if pause.until != Until::Released => true,
            Status::Pending if self.algorithms.queue.pending.contains(id) => false,
            _ => return,
        };
        let resources = self.state.resources_of(trial).clone();
        let Some(worker) = self
            .idle_worker(id, &resources)
            .or_else(|| self.new_worker(id, resources))
        else {
            return;
        };
        if paused {
            self.record(Record::TrialQueued {
                trial: id,
                why: Requeue::Unpaused,
            });
        }
        self.algorithms.queue.remove(id);
        self.reserve(worker, id);
        self.admission_due = true;
    }

    /// An idle worker that can take the trial, a ready one first.
    fn idle_worker(&self, trial: TrialId, resources: &Resources) -> Option<WorkerId> {
        let workers = &self.workers;
        let fresh_only = workers.need_fresh.contains(&trial);
        let suits = |id: &WorkerId| {
            let worker = &workers.all[id];
            *worker.resources == *resources && !(fresh_only && worker.used)
        };
        let mut suitable = workers.idle.iter().copied().filter(suits);
        suitable
            .clone()
            .find(|id| !workers.unready.contains(id))
            .or_else(|| suitable.next())
    }

    fn new_worker(&mut self, trial: TrialId, resources: Arc<Resources>) -> Option<WorkerId> {
        let kind = self.state.spec.trainable.kind;
        if let Some(problem) = shortfall(&self.state.capacity, &resources, kind) {
            if !self.state.spec.queue_trials {
                let config = &self.state.trial(trial).config;
                let problem = self.algorithms.hooks.with_resource_help(problem, config);
                self.fail(Problem::Refused(problem));
                return None;
            }
            self.announce_wait_for_growth(&resources);
            if !self.state.capacity.places_workers {
                return None;
            }
        }
        let Some(grant) = self.grant_for(&resources) else {
            self.retire_idle_workers();
            return None;
        };
        Some(self.launch(resources, grant))
    }

    pub(super) fn announce_wait_for_growth(&mut self, resources: &Resources) {
        self.warn_once("queue_trials", |this| {
            let (wanted, there) = (resources.total(), this.state.capacity.total());
            format!("a trial needs {wanted} and waits for the cluster to grow from {there}")
        });
    }

    /// A back end may never place a worker while idle ones hold the cluster, so they take over
    /// its trial or make way.
    fn hand_over_reservations(&mut self) {
        if !self.state.capacity.places_workers || self.workers.idle.is_empty() {
            return;
        }
        let mut some_still_wait = false;
        for waiting in self.workers.unready.clone() {
            let worker = &self.workers.all[&waiting];
            let Some(trial) = worker.phase.trial() else {
                continue;
            };
            let idle = self.idle_worker(trial, &worker.resources);
            match idle.filter(|idle| !self.workers.unready.contains(idle)) {
                Some(idle) => {
                    self.workers.set_phase(waiting, Phase::Idle);
                    self.set_reading(waiting, None);
                    self.reserve(idle, trial);
                }
                None => some_still_wait = true,
            }
        }
        if some_still_wait {
            let ready: Vec<_> = self
                .workers
                .idle
                .difference(&self.workers.unready)
                .copied()
                .collect();
            ready.into_iter().for_each(|worker| self.retire(worker));
        }
    }
}
