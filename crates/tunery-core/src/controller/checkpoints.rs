//! Checkpoints on their way to and from the store.
//!
//! A trial has one group of commits open at a time, so a checkpoint that is superseded while it
//! waits for the next group is never synced. A delete waits until its drop record is durable.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::workers::Phase;
use super::{CheckpointAction, Command, Controller, Damage, Problem, StoreEvent};
use crate::hooks::TrialEvent;
use crate::ids::{CheckpointId, Time, TrialId, WorkerId};
use crate::protocol::Staged;
use crate::record::Record;

#[derive(Default)]
pub(super) struct Transfers {
    /// Staged, and waiting for their trial's next group.
    pub waiting: BTreeSet<CheckpointId>,
    committing: BTreeSet<CheckpointId>,
    /// Each with the time when it was asked for.
    pub fetching: BTreeMap<CheckpointId, Time>,
    /// How many workers restore from each.
    readers: BTreeMap<CheckpointId, u32>,
    /// Those that have a local copy besides the one in a remote store.
    pub cached: BTreeSet<CheckpointId>,
    /// Each is deleted once so many transactions are durable.
    dropped: VecDeque<(u64, CheckpointId)>,
    /// Settling trials that retention has relieved of a commit that they waited for.
    pub relieved: BTreeSet<TrialId>,
    flush_asked_for: u64,
    pub store_is_broken: bool,
}

pub(super) fn of_trial(
    set: &BTreeSet<CheckpointId>,
    trial: TrialId,
) -> impl Iterator<Item = CheckpointId> {
    set.range(
        CheckpointId { trial, index: 0 }..=CheckpointId {
            trial,
            index: u32::MAX,
        },
    )
    .copied()
}

impl Transfers {
    pub fn has_uncommitted(&self, trial: TrialId) -> bool {
        of_trial(&self.waiting, trial)
            .chain(of_trial(&self.committing, trial))
            .next()
            .is_some()
    }

    pub fn is_in_use(&self, id: CheckpointId) -> bool {
        self.committing.contains(&id)
            || self.fetching.contains_key(&id)
            || self.readers.contains_key(&id)
    }

    pub fn is_busy(&self) -> bool {
        !(self.waiting.is_empty() && self.committing.is_empty() && self.fetching.is_empty())
    }
}

impl Controller {
    pub(super) fn on_store_event(&mut self, event: StoreEvent) {
        match event {
            StoreEvent::Durable { transactions } => {
                while let Some((_, id)) = self
                    .checkpoints
                    .dropped
                    .pop_front_if(|(it, _)| *it <= transactions)
                {
                    self.ask_store(CheckpointAction::Delete, id);
                }
            }
            StoreEvent::Committed {
                checkpoint,
                outcome,
            } => self.on_committed(checkpoint, outcome),
            StoreEvent::Fetched {
                checkpoint,
                outcome,
            } => self.on_fetched(checkpoint, outcome),
            StoreEvent::Deleted { checkpoint } => {
                self.record(Record::CheckpointDeleted { checkpoint })
            }
            StoreEvent::ViewsWritten { trials } => self.record(Record::ViewsWritten { trials }),
            StoreEvent::Broken { problem } => {
                self.checkpoints.store_is_broken = true;
                self.fail(Problem::Failed(problem));
            }
            StoreEvent::Warning(warning) => self.warn(warning),
        }
    }

    pub(super) fn ask_store(&mut self, action: CheckpointAction, checkpoint: CheckpointId) {
        self.command(Command::Checkpoint { action, checkpoint });
    }

    pub(super) fn stage(&mut self, trial: TrialId, Staged { index, bytes }: Staged) {
        let checkpoint = CheckpointId { trial, index };
        self.record(Record::CheckpointStaged { checkpoint, bytes });
        self.checkpoints.waiting.insert(checkpoint);
        self.warn_of_missing_score(checkpoint);
        self.notify(trial, TrialEvent::Saved(checkpoint));
        self.retain(trial);
        self.commit_next_group(trial);
    }

    pub(super) fn commit_next_group(&mut self, trial: TrialId) {
        if of_trial(&self.checkpoints.committing, trial)
            .next()
            .is_some()
        {
            return;
        }
        for checkpoint in of_trial(&self.checkpoints.waiting, trial).collect::<Vec<_>>() {
            self.checkpoints.waiting.remove(&checkpoint);
            self.checkpoints.committing.insert(checkpoint);
            self.ask_store(CheckpointAction::Commit, checkpoint);
        }
    }

    fn on_committed(&mut self, checkpoint: CheckpointId, outcome: Result<(), Damage>) {
        let trial = checkpoint.trial;
        if !self.checkpoints.committing.remove(&checkpoint) {
            return;
        }
        match (outcome, self.state.checkpoint(checkpoint)) {
            (_, None) => {}
            (Err(damage), _) => self.on_damage(checkpoint, damage),
            (Ok(()), Some(committed)) => {
                let (attempt, heir) = (committed.attempt, self.state.trial(trial).inheritance);
                self.record(Record::CheckpointCommitted { checkpoint });
                self.note_local_copy(checkpoint);
                self.rank(checkpoint);
                let worker = self.workers.of_trial.get(&trial).copied();
                if let Some(worker) = worker
                    && self
                        .workers
                        .job(worker)
                        .is_some_and(|job| job.attempt.number == attempt)
                {
                    self.set_reading(worker, None);
                }
                if let Some(heir) = heir {
                    self.retain(heir.checkpoint.trial);
                }
            }
        }
        self.retain(trial);
        self.commit_next_group(trial);
        if self.settling.contains(&trial) {
            self.settle(trial);
        }
    }

    fn note_local_copy(&mut self, id: CheckpointId) {
        if self.remote && self.state.checkpoint(id).is_some_and(|it| it.committed) {
            self.checkpoints.cached.insert(id);
        }
    }

    pub(super) fn fetch(&mut self, checkpoint: CheckpointId) {
        if let Entry::Vacant(entry) = self.checkpoints.fetching.entry(checkpoint) {
            entry.insert(self.now);
            self.ask_store(CheckpointAction::Fetch, checkpoint);
        }
    }

    fn on_fetched(&mut self, checkpoint: CheckpointId, outcome: Result<(), Damage>) {
        if self.checkpoints.fetching.remove(&checkpoint).is_none() {
            return;
        }
        if self.recovery.is_some() {
            return self.on_recovered_checkpoint(checkpoint, outcome);
        }
        let is_sound = outcome.is_ok();
        match outcome {
            Ok(()) => self.note_local_copy(checkpoint),
            Err(damage) => self.on_damage(checkpoint, damage),
        }
        let readers = self
            .workers
            .all
            .iter()
            .filter(|(_, it)| it.reading == Some(checkpoint));
        for id in readers.map(|(id, _)| *id).collect::<Vec<_>>() {
            if let Some(worker) = self.workers.all.get_mut(&id)
                && let Phase::Reserved { verified, .. } = &mut worker.phase
            {
                *verified = is_sound;
                self.assign_if_prepared(id);
            }
        }
        self.retain(checkpoint.trial);
        if self.settling.contains(&checkpoint.trial) {
            self.settle(checkpoint.trial);
        }
    }

    fn on_damage(&mut self, checkpoint: CheckpointId, Damage(problem): Damage) {
        let Some(committed) = self.state.checkpoint(checkpoint).map(|it| it.committed) else {
            return;
        };
        self.warn(format!(
            "the checkpoint {} is damaged ({problem}); trials go on from the newest sound one \
             before it, or from the start if there is none",
            self.state.checkpoint_path(checkpoint)
        ));
        // What was once committed may hold a user's edits, or be worth salvaging.
        if !committed && !self.checkpoints.committing.contains(&checkpoint) {
            return self.drop_checkpoint(checkpoint);
        }
        self.forget_checkpoint(checkpoint);
        self.record(Record::CheckpointDamaged {
            checkpoint,
            problem,
        });
    }

    fn forget_checkpoint(&mut self, checkpoint: CheckpointId) {
        self.unrank(checkpoint);
        let was_waiting = self.checkpoints.waiting.remove(&checkpoint);
        if was_waiting && self.settling.contains(&checkpoint.trial) {
            self.checkpoints.relieved.insert(checkpoint.trial);
        }
        self.checkpoints.cached.remove(&checkpoint);
    }

    pub(super) fn drop_checkpoint(&mut self, checkpoint: CheckpointId) {
        self.forget_checkpoint(checkpoint);
        self.record(Record::CheckpointDropped { checkpoint });
        self.delete_when_durable(checkpoint);
    }

    /// Deletes it once the open transaction is durable.
    pub(super) fn delete_when_durable(&mut self, checkpoint: CheckpointId) {
        self.checkpoints
            .dropped
            .push_back((self.transactions + 1, checkpoint));
    }

    /// At the end of a run, deletes do not wait for the journal's next group.
    pub(super) fn hurry_deletes(&mut self) {
        if let Some(&(last, _)) = self.checkpoints.dropped.back()
            && std::mem::replace(&mut self.checkpoints.flush_asked_for, last) < last
        {
            self.command(Command::Flush);
        }
    }

    /// Moves the pin that a worker holds on the checkpoint that it restores from.
    pub(super) fn set_reading(&mut self, id: WorkerId, checkpoint: Option<CheckpointId>) {
        let Some(worker) = self.workers.all.get_mut(&id) else {
            return;
        };
        let readers = &mut self.checkpoints.readers;
        if let Some(checkpoint) = checkpoint {
            *readers.entry(checkpoint).or_default() += 1;
        }
        let Some(earlier) = std::mem::replace(&mut worker.reading, checkpoint) else {
            return;
        };
        if let Some(count) = readers.remove(&earlier).filter(|count| *count > 1) {
            readers.insert(earlier, count - 1);
        } else {
            self.retain(earlier.trial);
        }
    }
}
