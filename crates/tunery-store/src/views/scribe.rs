//! The thread that turns records into trials' files, a batch at a time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tunery_core::ids::{Time, TrialId};
use tunery_core::record::Failure;
use tunery_core::result::{ResultContext, TrialResult};
use tunery_core::spec::{OutputFiles, SyncSpec};

use super::Board;
use super::safekeeping::{Notice, Safekeeping};
use super::trial_files::TrialFiles;
use crate::checkpoint::sweep;
use crate::error::Result;
use crate::experiment::replay;
use crate::journal::history::{Histories, History};
use crate::journal::segment::Segment;
use crate::threads::{Stop, lock};

const BATCH_TIME: Duration = Duration::from_millis(150);
/// A batch opens every running trial's files, so with many of them batches come more rarely.
const BATCH_TIME_PER_TRIAL: Duration = Duration::from_micros(800);
const LONGEST_BATCH_TIME: Duration = Duration::from_secs(1);
/// Such a batch rests after every few trials, or replies to workers would queue behind it.
const MANY_TRIALS: usize = 100;
const TRIALS_BETWEEN_RESTS: usize = 8;
const REST: Duration = Duration::from_millis(1);
/// Trials are reopened as a run starts, so the index of earlier results is soon dead weight.
const INDEX_KEPT_FOR: Duration = Duration::from_secs(20);

pub(super) enum Job {
    Start(Box<Start>),
    Result(Arc<TrialResult>),
    Failure(Time, Arc<Failure>),
    /// With the indices of its checkpoints.
    Checkpointed(Vec<u32>),
    End(Ended),
    /// Writes the files afresh from the journal.
    Rebuild(Box<Past>),
}

pub(super) struct Start {
    pub directory: String,
    /// When the trial first started.
    pub at: Time,
    pub context: ResultContext,
    /// How many of its results stay.
    pub kept: u64,
    /// What is uploaded with the views, if the store is a bucket.
    pub logs: Option<OutputFiles>,
}

pub(super) struct Past {
    pub start: Start,
    /// One for each attempt.
    pub contexts: Vec<ResultContext>,
    pub failures: Vec<(Time, Arc<Failure>)>,
    /// Its output so far is only in the bucket.
    pub logs_are_remote: bool,
}

pub(super) struct Ended {
    pub at: Time,
    pub failed: bool,
    /// The indices of the checkpoints that are not leftovers.
    pub recorded: Vec<u32>,
    pub reopenings: u32,
}

pub(super) struct Scribe {
    board: Arc<Board>,
    trials: HashMap<TrialId, TrialFiles>,
    changed: BTreeSet<TrialId>,
    histories: Option<(Histories, Instant)>,
    safekeeping: Safekeeping,
}

impl Scribe {
    pub fn new(board: Arc<Board>, sync: SyncSpec, histories: Option<Histories>) -> Result<Self> {
        Ok(Self {
            safekeeping: Safekeeping::start(board.clone(), sync)?,
            board,
            trials: HashMap::new(),
            changed: BTreeSet::new(),
            histories: histories.map(|it| (it, Instant::now())),
        })
    }

    pub fn run(mut self, stop: &Stop) {
        loop {
            let busy = self.board.waiting.load(Ordering::Relaxed) > super::MOST_WAITING_JOBS / 4;
            let running = self.trials.len();
            let period = BATCH_TIME_PER_TRIAL * running as u32;
            let period = period.clamp(BATCH_TIME, LONGEST_BATCH_TIME);
            let last = stop.wait(if busy { Duration::ZERO } else { period });
            self.write_batch(running > MANY_TRIALS && !busy && !last);
            self.histories.take_if(|it| it.1.elapsed() > INDEX_KEPT_FOR);
            if last {
                return;
            }
        }
    }

    fn write_batch(&mut self, rests: bool) {
        let jobs = std::mem::take(&mut *lock(&self.board.jobs));
        let count = jobs.len();
        let shared = self.board.shared.clone();
        if count > 0
            && shared.place.bucket().is_none()
            && let Err(error) = self.board.journal.check()
        {
            shared.fail(&error);
        }
        for (trial, job) in jobs.into_iter().take_while(|_| !shared.is_superseded()) {
            let outcome = self.take(trial, job);
            self.settle(trial, outcome);
        }
        for (place, trial) in std::mem::take(&mut self.changed).into_iter().enumerate() {
            if rests && place.is_multiple_of(TRIALS_BETWEEN_RESTS) {
                std::thread::sleep(REST);
            }
            let outcome = self.trials.get_mut(&trial).map(TrialFiles::write);
            self.settle(trial, outcome.unwrap_or(Ok(())));
        }
        self.board.waiting.fetch_sub(count, Ordering::Relaxed);
    }

    fn settle(&mut self, trial: TrialId, outcome: Result) {
        if let Err(error) = outcome {
            self.trials.remove(&trial);
            self.board.give_up(trial, &error);
        }
    }

    fn take(&mut self, trial: TrialId, job: Job) -> Result {
        self.changed.insert(trial);
        match (job, self.trials.get_mut(&trial)) {
            (Job::Result(result), Some(files)) => files.add_result(result),
            (Job::Failure(at, failure), Some(files)) => files.add_failure(at, &failure),
            (Job::Start(start), Some(files)) => files.restart(start.context, start.kept)?,
            (Job::Start(start), None) if !lock(&self.board.failed).contains(&trial) => {
                let files = self.open(trial, *start, false);
                self.trials.insert(trial, files);
            }
            (Job::Rebuild(past), _) => self.rebuild(trial, *past)?,
            (Job::Checkpointed(recorded), _) => {
                self.safekeeping.tell(trial, Notice::Checkpointed(recorded));
            }
            (Job::End(ended), _) => self.end(trial, ended)?,
            _ => {}
        }
        Ok(())
    }

    fn open(&self, trial: TrialId, start: Start, logs_are_remote: bool) -> TrialFiles {
        let directory = self.board.shared.directory.join(&start.directory);
        let notice = Notice::Opened {
            directory: start.directory,
            logs: start.logs,
            logs_are_remote,
        };
        self.safekeeping.tell(trial, notice);
        TrialFiles::new(directory, start.at, start.context)
    }

    fn rebuild(&mut self, trial: TrialId, past: Past) -> Result {
        let mut history = self.history(trial)?;
        history.truncate(past.start.kept as usize);
        let mut files = self.open(trial, past.start, past.logs_are_remote);
        for results in history.chunk_by(|a, b| a.0 == b.0) {
            if let Some(context) = past.contexts.get(results[0].0.number as usize) {
                files.restart(context.clone(), u64::MAX)?;
            }
            results.iter().for_each(|it| files.add_result(it.1.clone()));
        }
        if let Some(context) = past.contexts.last() {
            files.restart(context.clone(), u64::MAX)?;
        }
        for (at, failure) in &past.failures {
            files.add_failure(*at, failure);
        }
        self.trials.insert(trial, files);
        Ok(())
    }

    fn history(&mut self, trial: TrialId) -> Result<History> {
        let histories = match self.histories.take() {
            Some((histories, _)) => histories,
            None => {
                let (place, journal) = (&self.board.shared.place, &self.board.journal);
                journal.wait_for(journal.appended(), &Stop::default())?;
                let segments = Segment::open_from(place, 1)?;
                let (cursor, _) = replay(&place.location, segments, None, &mut |_, _, _| {})?;
                cursor.histories
            }
        };
        let (histories, _) = self.histories.insert((histories, Instant::now()));
        histories.load(trial)
    }

    fn end(&mut self, trial: TrialId, ended: Ended) -> Result {
        self.changed.remove(&trial);
        let Some(mut files) = self.trials.remove(&trial) else {
            return Ok(());
        };
        files.ending = Some((ended.at, ended.failed));
        files.write()?;
        let leftovers = sweep::leftovers(&files.directory, &ended.recorded)?;
        if !leftovers.is_empty() {
            self.board.journal.check()?;
            let discard = || leftovers.iter().try_for_each(|it| sweep::discard(it));
            self.board.if_still_ended(trial, &ended, discard)?;
        }
        self.safekeeping.tell(trial, Notice::Ended(ended));
        Ok(())
    }
}
