//! An experiment as the plain data that the JSON API and reports are made of.
//!
//! Each record is read once. What the experiment's state does not keep, such as curves, is noted
//! as records go by, and so is when each trial last changed, which makes updates cheap.

mod curves;
mod json;
mod space;
mod summary;
mod trials;

use std::collections::HashMap;

use tunery_core::ids::TrialId;
use tunery_core::record::{AttemptStarted, Origin, Record};
use tunery_core::state::{ExperimentState, Trial};
use tunery_store::{Experiment, Location, StoreError};

pub(super) use curves::{Curve, CurveList};
use curves::{History, Mark, Metrics};
pub(super) use space::{describe_space, read_config};
pub(super) use summary::{Importances, Pareto, Summary};
use trials::Source;
pub(super) use trials::{Details, Output, Stream, TrialList};

/// An experiment that is being followed.
pub(super) struct Watched {
    pub experiment: Experiment,
    /// Whether a driver was there to take requests, at the last look.
    pub live: bool,
    notes: Notes,
}

#[derive(Default)]
struct Notes {
    /// How many records there were.
    records: u64,
    metrics: Metrics,
    /// Indexed by id.
    trials: Vec<TrialNotes>,
}

#[derive(Default)]
struct TrialNotes {
    /// The number of the last record that changed it.
    changed: u64,
    added_by_hand: bool,
    /// By the attempt's number.
    sources: HashMap<u32, Source>,
    history: History,
}

impl Watched {
    pub fn open(location: &Location) -> Result<Self, StoreError> {
        let mut notes = Notes::default();
        let experiment =
            Experiment::open_with(location, &mut |state, _, record| notes.take(state, record))?;
        let mut watched = Self {
            experiment,
            live: false,
            notes,
        };
        watched.look_for_driver()?;
        Ok(watched)
    }

    pub fn refresh(&mut self) -> Result<(), StoreError> {
        self.read_on()?;
        self.look_for_driver()
    }

    fn read_on(&mut self) -> Result<(), StoreError> {
        let take = &mut |state: &_, _, record: &_| self.notes.take(state, record);
        self.experiment.refresh(take).map(drop)
    }

    fn look_for_driver(&mut self) -> Result<(), StoreError> {
        let unfinished = self.state().run_end.is_none();
        self.live = unfinished && self.experiment.is_live();
        // A driver that has ended since the journal was read must not pass for one that crashed.
        if unfinished && !self.live {
            self.read_on()?;
        }
        Ok(())
    }

    pub fn state(&self) -> &ExperimentState {
        self.experiment.state()
    }

    /// The names of the numeric metrics, in the order that they first appeared.
    pub fn metrics(&self) -> &[String] {
        self.notes.metrics.names()
    }

    pub fn was_added_by_hand(&self, trial: &Trial) -> bool {
        self.notes_on(trial).added_by_hand
    }

    fn notes_on(&self, trial: &Trial) -> &TrialNotes {
        &self.notes.trials[trial.id.0 as usize]
    }

    /// Names this run of this experiment. An experiment's directory may come to hold another, and
    /// a resume may disown the last records of the run before.
    fn run_name(&self) -> String {
        let state = self.state();
        format!("{}-{}-", state.experiment_id, state.run_started.to_bits())
    }

    /// The place in the journal that has been read up to.
    fn cursor(&self) -> String {
        format!("{}{}", self.run_name(), self.notes.records)
    }

    /// The trials that changed after a cursor, or else all listed ones; and whether it is all.
    fn changed_since(&self, cursor: Option<&str>) -> (Vec<&Trial>, bool) {
        let seen = cursor
            .and_then(|it| it.strip_prefix(&self.run_name())?.parse::<u64>().ok())
            .filter(|seen| *seen <= self.notes.records);
        let Some(seen) = seen else {
            return (self.state().listed_trials().collect(), true);
        };
        let trials = self.state().trials.iter();
        let changed = trials.filter(|trial| self.notes_on(trial).changed > seen);
        (changed.collect(), false)
    }
}

impl Notes {
    /// `state` shows the record already.
    fn take(&mut self, state: &ExperimentState, record: &Record) {
        if matches!(record, Record::RunStarted(_)) && state.runs == 1 {
            // The journal is being read from its start, perhaps not for the first time.
            *self = Self::default();
        }
        self.records += 1;
        self.trials
            .resize_with(state.trials.len(), TrialNotes::default);
        match record {
            Record::TrialAdded(added) => {
                self.touch(added.trial).added_by_hand = added.origin == Origin::User;
                if let Origin::Replaces(replaced) = added.origin {
                    self.touch(replaced);
                }
            }
            Record::AttemptStarted(started) => self.start_attempt(state, started),
            Record::Result(record) => {
                let trial = record.attempt.trial;
                self.touch(trial);
                let history = &mut self.trials[trial.0 as usize].history;
                history.push(&record.result, &state.spec.objectives, &mut self.metrics);
            }
            Record::TrialPaused { trial, .. } => self.touch(*trial).history.mark(Mark::Paused),
            Record::Reassigned(change) => _ = self.touch(change.trial),
            Record::AttemptEnded { attempt, .. } => _ = self.touch(attempt.trial),
            Record::Decided { trial, .. }
            | Record::TrialQueued { trial, .. }
            | Record::TrialEnded { trial, .. } => _ = self.touch(*trial),
            _ => {}
        }
    }

    fn touch(&mut self, trial: TrialId) -> &mut TrialNotes {
        let notes = &mut self.trials[trial.0 as usize];
        notes.changed = self.records;
        notes
    }

    fn start_attempt(&mut self, state: &ExperimentState, started: &AttemptStarted) {
        let notes = self.touch(started.attempt.trial);
        notes.history.cut(started.kept_results as usize);
        // The checkpoint may be long gone by the time that somebody looks.
        if let Some(checkpoint) = started.source.and_then(|it| state.checkpoint(it)) {
            notes
                .sources
                .insert(started.attempt.number, Source::of(checkpoint));
            if checkpoint.id.trial != started.attempt.trial {
                notes.history.mark(Mark::Cloned);
            }
        }
    }
}
