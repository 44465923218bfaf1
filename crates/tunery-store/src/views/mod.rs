//! Each trial's `params.json`, `result.json`, `progress.csv`, `error.txt` and TensorBoard events.
//!
//! They follow the journal on threads of their own, and can always be made again from it. A trial's
//! views are reported as written only once they are durable.

mod csv;
mod json;
mod mirror;
mod policy;
mod safekeeping;
mod scribe;
mod tensorboard;
mod trial_files;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tunery_core::ids::{AttemptId, TrialId};
use tunery_core::record::{AttemptEnd, EndCause, Record, Requeue, Transaction};
use tunery_core::spec::SyncSpec;
use tunery_core::state::{ExperimentState, Trial};
use tunery_search::Value;

use crate::checkpoint::sweep;
use crate::error::Result;
use crate::journal::history::Histories;
use crate::threads::{Background, lock};
use crate::writer::appender::Journal;
use crate::writer::shared::Shared;

/// Whether Tunery keeps a file of that name in each trial's directory.
pub fn is_trial_file(name: &str) -> bool {
    let name = name.trim_start_matches("./");
    trial_files::VIEWS.contains(&name) || mirror::WRITTEN_BY_WORKERS.contains(&name)
}
use scribe::{Ended, Job, Past, Scribe, Start};

const MOST_WAITING_JOBS: usize = 60_000;

/// Shows `each` the leaves of nested mappings, with their `/`-joined keys.
fn leaves<'a>(value: &'a Value, key: &mut String, each: &mut impl FnMut(&str, &'a Value)) {
    let mut enter = |name: &str, inner: &'a Value| {
        let length = key.len();
        key.push_str(name);
        if matches!(inner, Value::Map(_) | Value::Dict(_)) {
            key.push('/');
            leaves(inner, key, each);
        } else {
            each(key, inner);
        }
        key.truncate(length);
    };
    match value {
        Value::Map(map) => map.iter().for_each(|(name, inner)| enter(name, inner)),
        Value::Dict(pairs) => pairs.iter().for_each(|it| enter(&it.0.to_string(), &it.1)),
        _ => {}
    }
}

/// What the caller's thread and the views' threads share.
struct Board {
    shared: Arc<Shared>,
    journal: Arc<Journal>,
    jobs: Mutex<Vec<(TrialId, Job)>>,
    /// Jobs that are queued or in hand.
    waiting: AtomicUsize,
    /// How often each ended trial was taken up again in this run. Whoever deletes from an ended
    /// trial's directory holds this lock, and first sees that the count has not moved.
    reopened: Mutex<HashMap<TrialId, u32>>,
    /// Trials whose views could not be written.
    failed: Mutex<HashSet<TrialId>>,
}

impl Board {
    fn reopenings(&self, trial: TrialId) -> u32 {
        lock(&self.reopened).get(&trial).copied().unwrap_or(0)
    }

    /// Runs `delete`, unless the trial has been taken up again since it ended.
    fn if_still_ended(
        &self,
        trial: TrialId,
        ended: &Ended,
        delete: impl FnOnce() -> Result,
    ) -> Result {
        let reopened = lock(&self.reopened);
        if reopened.get(&trial).copied().unwrap_or(0) == ended.reopenings {
            delete()?;
        }
        Ok(())
    }

    /// Views are not worth an experiment, unless what failed will fail the journal too.
    fn give_up(&self, trial: TrialId, error: &crate::StoreError) {
        use crate::StoreError::{Invalid, Io};
        let mut failed = lock(&self.failed);
        failed.insert(trial);
        if error.is_disk_full() || !matches!(error, Io { .. } | Invalid(_)) {
            self.shared.fail_unless_leaving(error);
        } else if failed.len() == 1 {
            self.shared.warn(format!(
                "{error}. The journal has all results, and a resume writes the trial's files again"
            ));
        }
    }
}

pub(crate) struct Views {
    board: Arc<Board>,
    begun: bool,
    thread: Background,
}

impl Views {
    pub fn start(
        shared: Arc<Shared>,
        journal: Arc<Journal>,
        sync: SyncSpec,
        histories: Option<Histories>,
    ) -> Result<Self> {
        let board = Arc::new(Board {
            shared,
            journal,
            jobs: Mutex::default(),
            waiting: AtomicUsize::new(0),
            reopened: Mutex::default(),
            failed: Mutex::default(),
        });
        let scribe = Scribe::new(board.clone(), sync, histories)?;
        Ok(Self {
            board,
            begun: false,
            thread: Background::start("views", move |stop| scribe.run(stop))?,
        })
    }

    pub fn begin(&mut self, state: &ExperimentState) {
        self.begun = true;
        for trial in state.trials.iter().filter(|trial| !trial.views_written) {
            // At once, since a worker may soon write into the directory.
            let directory = self.board.shared.directory.join(&trial.directory);
            let found = sweep::leftovers(&directory, &sweep::recorded(state, trial));
            if let Err(error) = found.and_then(|it| it.iter().try_for_each(|it| sweep::discard(it)))
            {
                self.board.shared.warn(error.to_string());
            }
            if !trial.attempts.is_empty() {
                self.rebuild(state, trial);
            }
            if trial.is_ended() {
                self.end(state, trial);
            }
        }
    }

    pub fn follow(&mut self, transaction: &Transaction, state: &ExperimentState) {
        let at = transaction.at;
        for record in &transaction.records {
            match record {
                Record::Result(it) => self.push(it.attempt.trial, Job::Result(it.result.clone())),
                Record::AttemptStarted(started) => {
                    self.start_attempt(state, started.attempt, started.kept_results);
                }
                Record::AttemptEnded {
                    attempt,
                    end: AttemptEnd::Failed(failure),
                } => self.push(attempt.trial, Job::Failure(at, failure.clone())),
                Record::CheckpointStaged { checkpoint, .. }
                    if self.board.shared.place.bucket().is_some() =>
                {
                    let recorded = sweep::recorded(state, state.trial(checkpoint.trial));
                    self.push(checkpoint.trial, Job::Checkpointed(recorded));
                }
                Record::TrialEnded { trial, .. } => self.end(state, state.trial(*trial)),
                Record::TrialQueued {
                    trial,
                    why: Requeue::Reopened,
                } => {
                    *lock(&self.board.reopened).entry(*trial).or_default() += 1;
                    self.rebuild(state, state.trial(*trial));
                }
                _ => {}
            }
        }
    }

    fn push(&self, trial: TrialId, job: Job) {
        self.board.waiting.fetch_add(1, Ordering::Relaxed);
        lock(&self.board.jobs).push((trial, job));
    }

    fn describe(&self, state: &ExperimentState, attempt: AttemptId, kept: u64) -> Start {
        let trial = state.trial(attempt.trial);
        let output = &state.spec.trainable.output;
        Start {
            directory: trial.directory.clone(),
            at: trial.attempts.first().map_or(trial.added, |it| it.started),
            context: state.result_context(attempt),
            kept,
            logs: self.board.shared.place.bucket().map(|_| output.clone()),
        }
    }

    fn start_attempt(&self, state: &ExperimentState, attempt: AttemptId, kept: u64) {
        let start = self.describe(state, attempt, kept);
        self.push(attempt.trial, Job::Start(Box::new(start)));
    }

    fn rebuild(&self, state: &ExperimentState, trial: &Trial) {
        let attempt = |number| AttemptId {
            trial: trial.id,
            number,
        };
        let attempts = 0..trial.attempts.len() as u32;
        let failures = trial.attempts.iter().filter_map(|it| match &it.ended {
            Some((at, AttemptEnd::Failed(failure))) => Some((*at, failure.clone())),
            _ => None,
        });
        let shared = &self.board.shared;
        let is_cached = || shared.directory.join(&trial.directory).exists();
        let past = Past {
            start: self.describe(state, attempt(0), trial.position),
            contexts: attempts
                .map(|it| state.result_context(attempt(it)))
                .collect(),
            failures: failures.collect(),
            logs_are_remote: shared.place.bucket().is_some() && !is_cached(),
        };
        self.push(trial.id, Job::Rebuild(Box::new(past)));
    }

    fn end(&self, state: &ExperimentState, trial: &Trial) {
        if trial.attempts.is_empty() {
            let first = AttemptId {
                trial: trial.id,
                number: 0,
            };
            self.start_attempt(state, first, 0);
        }
        let last_end = trial.attempts.last().and_then(|it| it.ended.as_ref());
        let ended = Ended {
            at: last_end.map_or(trial.added, |end| end.0),
            failed: trial
                .ending()
                .is_some_and(|it| it.cause == EndCause::Failed),
            recorded: sweep::recorded(state, trial),
            reopenings: self.board.reopenings(trial.id),
        };
        self.push(trial.id, Job::End(ended));
    }

    pub fn is_congested(&self) -> bool {
        self.board.waiting.load(Ordering::Relaxed) > MOST_WAITING_JOBS
    }

    /// Writes all that is left, and names the trials whose views are complete but not recorded so.
    pub fn finish(self, state: &ExperimentState) -> Vec<TrialId> {
        // First, since the views' thread uploads the experiment's own files as it ends.
        if self.begun
            && self.board.shared.outcome().is_ok()
            && let Err(error) = policy::write(&self.board, state)
        {
            self.board.shared.warn(error.to_string());
        }
        drop(self.thread);
        if !self.begun || !self.board.shared.is_complete() {
            return Vec::new();
        }
        let failed = lock(&self.board.failed);
        let is_due = |it: &&Trial| it.is_ended() && !it.views_written && !failed.contains(&it.id);
        state.trials.iter().filter(is_due).map(|it| it.id).collect()
    }
}
