//! The order in which waiting trials get workers. It follows the records, so a resume keeps it.

use std::collections::BTreeMap;

use crate::ids::TrialId;
use crate::record::{Record, Requeue, Until, Verdict};

#[derive(Default)]
pub(super) struct Queue {
    /// Pending trials that no worker is reserved for.
    pub pending: Line,
    /// Trials that are paused until their turn.
    pub resting: Line,
}

impl Queue {
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::TrialAdded(added) => self.pending.push_back(added.trial),
            Record::TrialQueued { trial, why } => {
                self.remove(*trial);
                match why {
                    Requeue::Interrupted => self.pending.push_front(*trial),
                    _ => self.pending.push_back(*trial),
                }
            }
            Record::TrialPaused { trial, pause } => {
                self.remove(*trial);
                if pause.until == Until::Turn {
                    self.resting.push_back(*trial);
                }
            }
            Record::AttemptStarted(started) => self.remove(started.attempt.trial),
            Record::TrialEnded { trial, .. }
            | Record::Decided {
                trial,
                verdict: Verdict::Stop(_),
            } => self.remove(*trial),
            _ => {}
        }
    }

    pub fn remove(&mut self, trial: TrialId) {
        self.pending.remove(trial);
        self.resting.remove(trial);
    }
}

/// A queue that any trial can leave in logarithmic time.
#[derive(Default)]
pub(super) struct Line {
    order: BTreeMap<i64, TrialId>,
    places: BTreeMap<TrialId, i64>,
}

impl Line {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = TrialId> {
        self.order.values().copied()
    }

    pub fn contains(&self, trial: TrialId) -> bool {
        self.places.contains_key(&trial)
    }

    pub fn push_front(&mut self, trial: TrialId) {
        self.insert(self.order.keys().next().map_or(0, |first| first - 1), trial);
    }

    fn push_back(&mut self, trial: TrialId) {
        self.insert(
            self.order.keys().next_back().map_or(0, |last| last + 1),
            trial,
        );
    }

    fn insert(&mut self, place: i64, trial: TrialId) {
        self.remove(trial);
        self.order.insert(place, trial);
        self.places.insert(trial, place);
    }

    fn remove(&mut self, trial: TrialId) {
        if let Some(place) = self.places.remove(&trial) {
            self.order.remove(&place);
        }
    }
}
