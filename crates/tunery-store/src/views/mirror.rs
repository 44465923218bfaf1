//! Copies trials' files from the cache to the bucket: views and logs, and artifacts if asked to.
//! Checkpoints go their own way. An ended trial's files then leave the cache.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use tunery_core::controller::StoreEvent;
use tunery_core::ids::TrialId;
use tunery_core::spec::SyncSpec;

use super::Board;
use super::safekeeping::{Notice, Notices};
use super::scribe::Ended;
use super::trial_files::VIEWS;
use crate::bucket::{Bucket, REQUESTS_AT_ONCE};
use crate::checkpoint::manifest::Name;
use crate::checkpoint::sweep;
use crate::disk;
use crate::error::{Doing, Result, StoreError};
use crate::threads::{Stop, lock, map_parallel};

const TICK: Duration = Duration::from_millis(200);
/// For an ended trial's last output to arrive, and for callbacks to read its files.
const LINGER: Duration = Duration::from_secs(30);
pub(super) const WRITTEN_BY_WORKERS: [&str; 2] = ["params.pkl", "error.pkl"];

/// The size and time of each file when it was uploaded.
type Uploaded = HashMap<PathBuf, (u64, Option<SystemTime>)>;

struct Mirrored {
    directory: String,
    logs: Vec<String>,
    recorded: Vec<u32>,
    /// The bucket has output of earlier runs that the cache lacks.
    logs_are_remote: bool,
    /// The same may hold for any artifact that this run has not uploaded yet.
    artifacts_are_remote: bool,
    uploaded: Mutex<Uploaded>,
    /// When it was last uploaded; `None` if it is due now.
    since: Option<Instant>,
    ended: Option<Ended>,
}

pub(super) struct Mirror<'a> {
    board: &'a Board,
    bucket: &'a Bucket,
    sync: SyncSpec,
    trials: HashMap<TrialId, Mirrored>,
}

impl<'a> Mirror<'a> {
    pub fn new(board: &'a Board, bucket: &'a Bucket, sync: SyncSpec) -> Self {
        Self {
            board,
            bucket,
            sync,
            trials: HashMap::new(),
        }
    }

    pub fn run(mut self, notices: &Notices, stop: &Stop) -> Result {
        loop {
            let last = stop.wait(TICK);
            for (trial, notice) in notices.try_iter() {
                self.take(trial, notice);
            }
            if self.board.shared.is_superseded() {
                return Ok(());
            }
            self.upload_due(last)?;
            if last {
                return self.upload_experiment_files();
            }
        }
    }

    fn take(&mut self, trial: TrialId, notice: Notice) {
        match (notice, self.trials.get_mut(&trial)) {
            (Notice::Opened { .. }, Some(known)) => known.ended = None,
            (
                Notice::Opened {
                    directory,
                    logs,
                    logs_are_remote,
                },
                None,
            ) => {
                let mut logs = logs.map_or(Vec::new(), |it| vec![it.stdout, it.stderr]);
                logs.retain(|name| crate::place::confined(name).is_ok());
                logs.dedup();
                let mirrored = Mirrored {
                    directory,
                    logs,
                    recorded: Vec::new(),
                    logs_are_remote,
                    artifacts_are_remote: logs_are_remote,
                    uploaded: Mutex::default(),
                    since: Some(Instant::now()),
                    ended: None,
                };
                self.trials.insert(trial, mirrored);
            }
            (Notice::Checkpointed(recorded), Some(known)) => {
                known.recorded = recorded;
                if self.sync.artifacts && self.sync.artifacts_on_checkpoint {
                    known.since = None;
                }
            }
            (Notice::Ended(ended), Some(known)) => {
                known.recorded.clone_from(&ended.recorded);
                (known.ended, known.since) = (Some(ended), None);
            }
            (_, None) => {}
        }
    }

    fn upload_due(&mut self, all: bool) -> Result {
        let is_due = |trial: &Mirrored| match (trial.since, &trial.ended) {
            (None, _) => true,
            (Some(since), Some(_)) => since.elapsed() >= LINGER,
            (Some(since), None) => since.elapsed().as_secs_f64() >= self.sync.period_s,
        };
        let due = self.trials.iter().filter(|it| all || is_due(it.1));
        let due: Vec<TrialId> = due.map(|it| *it.0).collect();
        if due.is_empty() {
            return Ok(());
        }
        self.board.journal.check()?;
        let outcomes = map_parallel(&due, REQUESTS_AT_ONCE, |trial| {
            match self.upload(&self.trials[trial]) {
                Err(error @ (StoreError::Io { .. } | StoreError::Invalid(_))) => Ok(Err(error)),
                other => other.map(Ok),
            }
        })?;
        let mut trials = Vec::new();
        for (trial, outcome) in due.into_iter().zip(outcomes) {
            let Some(mut known) = self.trials.remove(&trial) else {
                continue;
            };
            known.logs_are_remote = false;
            match (outcome, &known.ended, known.since.replace(Instant::now())) {
                (Err(error), Some(_), _) => {
                    self.board.give_up(trial, &error);
                    continue;
                }
                (Ok(()), Some(_), None) => trials.push(trial),
                (Ok(()), Some(ended), Some(_)) => {
                    let evict = || self.evict(&known);
                    // What cannot be removed now goes with the whole cache.
                    let _ = self.board.if_still_ended(trial, ended, evict);
                    continue;
                }
                // A running trial's file may change under an upload, which is then tried again.
                (_, None, _) => {}
            }
            self.trials.insert(trial, known);
        }
        if !trials.is_empty() && !all {
            self.board.shared.send(StoreEvent::ViewsWritten { trials });
        }
        Ok(())
    }

    fn upload(&self, trial: &Mirrored) -> Result {
        let directory = self.board.shared.directory.join(&trial.directory);
        let bucket = self.bucket.inside(&trial.directory);
        if trial.logs_are_remote {
            let mut logs = trial.logs.iter();
            logs.try_for_each(|log| keep_earlier(&bucket, log))?;
        }
        let mut files = Vec::new();
        if self.sync.artifacts {
            for name in disk::names(&directory)? {
                let path = directory.join(&name);
                if !sweep::is_recorded(&path, &trial.recorded) && !sweep::is_own(&path) {
                    collect(&directory, name.into(), &mut files)?;
                }
            }
            if trial.artifacts_are_remote {
                keep_earlier_artifacts(&bucket, &files, &trial.uploaded)?;
            }
        } else {
            files.extend(VIEWS.iter().chain(&WRITTEN_BY_WORKERS).map(PathBuf::from));
            files.extend(trial.logs.iter().map(PathBuf::from));
        }
        upload_changed(&directory, &files, &bucket, &trial.uploaded)
    }

    /// Leaves its checkpoints, which the controller has evicted once no trial needs them.
    fn evict(&self, trial: &Mirrored) -> Result {
        let directory = self.board.shared.directory.join(&trial.directory);
        for name in disk::names(&directory)? {
            let path = directory.join(name);
            if !sweep::is_own(&path) {
                disk::remove(&path)?;
            }
        }
        Ok(())
    }

    /// What schedulers and callbacks wrote beside the trials, such as PBT's policies.
    fn upload_experiment_files(&self) -> Result {
        let root = &self.board.shared.directory;
        let names = disk::names(root)?.into_iter();
        let visible = names.filter(|name| !name.as_encoded_bytes().starts_with(b"."));
        let files: Vec<_> = visible.map(PathBuf::from).collect();
        upload_changed(root, &files, self.bucket, &Mutex::default())
    }
}

/// Adds the files at or under `relative`. Links to directories are not followed.
fn collect(root: &Path, relative: PathBuf, files: &mut Vec<PathBuf>) -> Result {
    let path = root.join(&relative);
    if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        files.push(relative);
        return Ok(());
    }
    let mut names = disk::names(&path)?.into_iter();
    names.try_for_each(|name| collect(root, relative.join(name), files))
}

fn upload_changed(root: &Path, files: &[PathBuf], to: &Bucket, known: &Mutex<Uploaded>) -> Result {
    let mut changed = Vec::new();
    for relative in files {
        let path = root.join(relative);
        if let Some(found) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) {
            let stamp = (found.len(), found.modified().ok());
            if lock(known).get(relative) != Some(&stamp) {
                changed.push((relative, stamp));
            }
        }
    }
    map_parallel(&changed, 4, |(relative, stamp)| {
        let path = root.join(relative);
        match to.upload(&path, &Name::new(relative).key()) {
            Err(StoreError::Io { .. }) if !path.try_exists().doing("read", &path)? => {}
            other => other?,
        }
        lock(known).insert(relative.into(), *stamp);
        Ok(())
    })
    .map(drop)
}

/// A trial that appends to a file of its own starts it afresh without its earlier cache.
fn keep_earlier_artifacts(
    bucket: &Bucket,
    files: &[PathBuf],
    uploaded: &Mutex<Uploaded>,
) -> Result {
    let is_view = |file: &Path| {
        VIEWS
            .iter()
            .chain(&WRITTEN_BY_WORKERS)
            .any(|it| file == Path::new(it))
    };
    let mut new = Vec::from_iter(files);
    new.retain(|file| !is_view(file) && !lock(uploaded).contains_key(*file));
    map_parallel(&new, 4, |file| keep_earlier(bucket, &Name::new(file).key())).map(drop)
}

/// Copies a file that is about to be replaced to the first free `NAME.1`, `NAME.2` and so on.
fn keep_earlier(bucket: &Bucket, log: &str) -> Result {
    let Some(bytes) = bucket.size(log)?.filter(|bytes| *bytes > 0) else {
        return Ok(());
    };
    let mut number = 1;
    while bucket.size(&format!("{log}.{number}"))?.is_some() {
        number += 1;
    }
    bucket.copy(log, bytes, bucket, &format!("{log}.{number}"))?;
    bucket.delete(&[log.into()])
}
