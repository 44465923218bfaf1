//! Turns records into what a searcher is told, live and on resume alike.

use std::collections::BTreeSet;
use std::sync::Arc;

use tunery_search::searcher::{Observation, Outcome};
use tunery_search::{Objective, Searcher, Value};

use crate::ids::TrialId;
use crate::record::{AttemptEnd, EndCause, Record, Verdict};
use crate::state::ExperimentState;

/// One call of a searcher's `on_` methods, as data that can go to its thread.
#[derive(Clone, Debug, PartialEq)]
pub enum Lesson {
    Added(TrialId, Arc<Value>, Option<Value>),
    Result(TrialId, Observation),
    Ended(TrialId, Outcome),
}

impl Lesson {
    pub fn teach(&self, searcher: &mut dyn Searcher) {
        match self {
            Self::Added(trial, config, note) => {
                searcher.on_trial_added(*trial, config, note.as_ref())
            }
            Self::Result(trial, observation) => searcher.on_result(*trial, observation),
            Self::Ended(trial, outcome) => searcher.on_trial_ended(*trial, *outcome),
        }
    }
}

pub(super) struct Tutor {
    objectives: Vec<Objective>,
    time_attr: String,
    /// Trials whose end was told while their checkpoints were still being committed, so that the
    /// next suggestion does not depend on the speed of the store.
    told_early: BTreeSet<TrialId>,
    pub lessons: Vec<Lesson>,
}

impl Tutor {
    pub fn new(objectives: Vec<Objective>, time_attr: String) -> Self {
        Self {
            objectives,
            time_attr,
            told_early: BTreeSet::new(),
            lessons: Vec::new(),
        }
    }

    pub fn observe(&mut self, state: &ExperimentState, record: &Record) {
        let lesson = self.lesson(state, record);
        self.lessons.extend(lesson);
    }

    fn lesson(&mut self, state: &ExperimentState, record: &Record) -> Option<Lesson> {
        match record {
            Record::TrialAdded(added) => Some(Lesson::Added(
                added.trial,
                added.config.clone(),
                added.note.clone(),
            )),
            Record::Result(reported) if !reported.repeated => {
                let result = &reported.result;
                let losses = result.losses(&self.objectives)?;
                let resource = result
                    .number(&self.time_attr)
                    .unwrap_or(result.iteration as f64);
                Some(Lesson::Result(
                    reported.attempt.trial,
                    Observation { resource, losses },
                ))
            }
            Record::AttemptEnded { attempt, end } => {
                let trial = state.trial(attempt.trial);
                let stopped = matches!(trial.verdict.as_deref(), Some((_, Verdict::Stop(_))));
                let over =
                    *end == AttemptEnd::Completed || (*end == AttemptEnd::Stopped && stopped);
                (over && self.told_early.insert(trial.id))
                    .then(|| Lesson::Ended(trial.id, outcome(trial.due_ending().cause)))
            }
            Record::TrialQueued { trial, .. } => {
                self.told_early.remove(trial);
                None
            }
            Record::TrialEnded { trial, ending } => (!self.told_early.remove(trial))
                .then(|| Lesson::Ended(*trial, outcome(ending.cause))),
            _ => None,
        }
    }
}

fn outcome(cause: EndCause) -> Outcome {
    match cause {
        EndCause::Completed | EndCause::Criterion | EndCause::FullyTrained => Outcome::Completed,
        EndCause::Pruned | EndCause::ExperimentEnded | EndCause::Requested => Outcome::Pruned,
        EndCause::Failed => Outcome::Failed,
    }
}
