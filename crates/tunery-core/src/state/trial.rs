//! One trial, as its records leave it.

use std::fmt;
use std::sync::Arc;

use tunery_search::Value;

use super::lapsed::{Lapsed, is_number};
use crate::ids::{AttemptId, CheckpointId, Time, TrialId, WorkerId};
use crate::record::{AttemptEnd, EndCause, Ending, Failure, Pause, Reason, Verdict, WorkerHost};
use crate::resources::Resources;
use crate::result::TrialResult;

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Pending,
    Running,
    /// Its attempt is over, and it ends once its checkpoints are committed.
    Settling,
    Paused(Pause),
    Ended(Ending),
}

impl Status {
    /// Ray Tune's name for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Running | Self::Settling => "RUNNING",
            Self::Paused(_) => "PAUSED",
            Self::Ended(Ending {
                cause: EndCause::Failed,
                ..
            }) => "ERROR",
            Self::Ended(_) => "TERMINATED",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub worker: WorkerId,
    pub host: Arc<WorkerHost>,
    pub config: Arc<Value>,
    pub resources: Arc<Resources>,
    pub source: Option<CheckpointId>,
    pub started: Time,
    pub ended: Option<(Time, AttemptEnd)>,
}

/// A checkpoint that is neither dropped nor damaged.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub id: CheckpointId,
    /// The number of the attempt that wrote it.
    pub attempt: u32,
    pub result: Arc<TrialResult>,
    /// Its trial's, as of that result.
    pub lapsed: Lapsed,
    /// The length of its trial's history, up to and including its result.
    pub position: u64,
    pub bytes: u64,
    pub committed: bool,
}

/// A checkpoint that a scheduler assigned to a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inheritance {
    pub checkpoint: CheckpointId,
    /// The number of the first attempt that starts from it.
    pub from_attempt: u32,
    /// The length of the trial's history when that attempt started.
    pub position: Option<u64>,
}

/// Where a trial stood before it started from a checkpoint that a scheduler assigned to it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OwnStanding {
    pub position: u64,
    pub config: Arc<Value>,
    pub last_result: Option<Arc<TrialResult>>,
    pub lapsed: Lapsed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub id: TrialId,
    pub directory: String,
    pub name: Option<String>,
    /// That of its next attempt; each attempt keeps its own.
    pub config: Arc<Value>,
    /// `None` for the experiment's.
    pub resources: Option<Arc<Resources>>,
    pub status: Status,
    pub added: Time,
    pub attempts: Vec<Attempt>,
    pub last_result: Option<Arc<TrialResult>>,
    pub lapsed: Lapsed,
    /// The length of its history.
    pub position: u64,
    /// The longest that its history has been: results up to here are repeats.
    pub furthest: u64,
    /// The position of the last result that had a checkpoint, or was to get one.
    pub saved_position: u64,
    /// A decision that is not carried out yet, and the position from which it holds: 0 for one
    /// that no result of its own brought about.
    pub verdict: Option<Box<(u64, Verdict)>>,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// Indices of checkpoints that failed verification.
    pub damaged: Vec<u32>,
    pub next_checkpoint: u32,
    /// Set until the trial commits a checkpoint that follows the inherited one.
    pub inheritance: Option<Inheritance>,
    pub(super) own_standing: Option<Box<OwnStanding>>,
    /// Failed attempts that count against `max_failures`.
    pub failures: u32,
    /// The trial that took its place in the results.
    pub replaced_by: Option<TrialId>,
    pub views_written: bool,
}

impl Trial {
    pub fn is_ended(&self) -> bool {
        matches!(self.status, Status::Ended(_))
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.status {
            Status::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// The lapsed numbers that its last result has none for.
    pub fn earlier_numbers(&self) -> impl Iterator<Item = (&str, &Value)> {
        let last = |path| self.last_result.as_ref()?.metrics.lookup(path);
        (self.lapsed.numbers().iter()).filter(move |(path, _)| !last(path).is_some_and(is_number))
    }

    /// Its last result's metrics and its earlier numbers, by their `/`-joined paths.
    pub fn latest_metrics(&self) -> Vec<(String, &Value)> {
        let last = self.last_result.iter();
        let mut metrics = Vec::from_iter(last.flat_map(|it| it.metrics.flatten()));
        for (path, number) in self.earlier_numbers() {
            metrics.retain(|(other, _)| other != path);
            metrics.push((path.to_owned(), number));
        }
        metrics
    }

    /// The id of its latest attempt.
    pub fn attempt(&self) -> Option<AttemptId> {
        let number = self.attempts.len().checked_sub(1)? as u32;
        Some(AttemptId {
            trial: self.id,
            number,
        })
    }

    /// What ended its latest attempt, if that failed.
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        match &self.attempts.last()?.ended {
            Some((_, AttemptEnd::Failed(failure))) => Some(failure),
            _ => None,
        }
    }

    pub fn checkpoint(&self, index: u32) -> Option<&Checkpoint> {
        let found = self
            .checkpoints
            .binary_search_by_key(&index, |it| it.id.index);
        found.ok().map(|position| &self.checkpoints[position])
    }

    /// Its newest checkpoint, which may still be on its way to the store.
    pub fn latest_checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoints.last()
    }

    pub fn latest_committed(&self) -> Option<&Checkpoint> {
        self.checkpoints.iter().rfind(|it| it.committed)
    }

    /// Whether it still has the last checkpoint that it wrote, or was told to write.
    pub fn holds_last_save(&self) -> bool {
        self.latest_checkpoint().map_or(0, |it| it.position) >= self.saved_position
    }

    /// How it ends, once it is `Settling`.
    pub fn due_ending(&self) -> Ending {
        match (self.verdict.as_deref(), self.failure()) {
            (Some((0, Verdict::Stop(ending))), _) | (Some((_, Verdict::Stop(ending))), None) => {
                ending.clone()
            }
            (_, Some(failure)) => Ending::new(EndCause::Failed, Reason::new(&failure.summary)),
            (_, None) => Ending::new(EndCause::Completed, Reason::default()),
        }
    }

    /// The attempt whose config goes with its last result: its latest, unless it has ended on an
    /// earlier one's.
    pub fn standing_attempt(&self) -> AttemptId {
        let is_own = |it: &Attempt| self.is_ended() && Arc::ptr_eq(&it.config, &self.config);
        let latest = self.attempts.len().saturating_sub(1);
        let number = self.attempts.iter().rposition(is_own).unwrap_or(latest) as u32;
        AttemptId {
            trial: self.id,
            number,
        }
    }

    /// Notes where it stands, as an attempt is about to start from its inheritance.
    pub(super) fn keep_own_standing(&mut self) {
        let is_kept = (self.own_standing.as_ref()).is_some_and(|it| it.position == self.position);
        if let Some(attempt) = self.attempts.last().filter(|_| !is_kept) {
            self.own_standing = Some(Box::new(OwnStanding {
                position: self.position,
                config: attempt.config.clone(),
                last_result: self.last_result.clone(),
                lapsed: self.lapsed.clone(),
            }));
        }
    }

    /// A trial that ends with no result since it inherited would pair its donor's score with a
    /// config that never gave any. So it goes back to its own; a failed one keeps its config.
    pub(super) fn end_on_own_standing(&mut self, has_failed: bool) {
        let Some(heir) = self.inheritance else {
            return self.own_standing = None;
        };
        if heir.position.is_none() {
            self.keep_own_standing();
        }
        let own = self.own_standing.take();
        if let Some(own) = own.filter(|it| it.position == self.position) {
            (self.last_result, self.lapsed) = (own.last_result.clone(), own.lapsed.clone());
            match has_failed {
                true => self.own_standing = Some(own),
                false => self.config = own.config,
            }
        }
    }

    /// Where its next attempt starts: the checkpoint, and how many results stay in its history.
    pub fn restore_point(&self) -> (Option<CheckpointId>, u64) {
        match (self.latest_checkpoint(), self.inheritance) {
            (own, Some(heir)) if own.is_none_or(|own| own.attempt < heir.from_attempt) => (
                Some(heir.checkpoint),
                heir.position.unwrap_or(self.position),
            ),
            (Some(own), _) => (Some(own.id), own.position),
            (None, _) => (None, 0),
        }
    }

    /// The path of one of its checkpoints, relative to the experiment's directory.
    pub fn checkpoint_path(&self, index: u32) -> String {
        format!("{}/{}", self.directory, CheckpointId::directory_name(index))
    }
}
