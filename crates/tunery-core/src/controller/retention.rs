//! Which checkpoints stay: the best of each trial and of the experiment, and all that are pinned.
//!
//! A committed checkpoint is ranked against committed ones only, so that it never goes in favour
//! of one that a crash could still take away.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use tunery_search::Objective;
use tunery_search::objective::rank_losses;

use super::checkpoints::of_trial;
use super::{CheckpointAction, Controller};
use crate::ids::{CheckpointId, TrialId};
use crate::record::EndCause;
use crate::spec::ExperimentSpec;
use crate::state::{Checkpoint, ExperimentState, Trial};

/// Orders checkpoints best first, and the newer of equals first.
#[derive(Clone, Copy)]
struct Rank {
    loss: f64,
    id: CheckpointId,
}

impl Rank {
    fn of(checkpoint: &Checkpoint, score: Option<&Objective>) -> Self {
        let loss = score.map_or(0.0, |it| it.mode.loss(checkpoint.result.number(&it.metric)));
        Self {
            loss,
            id: checkpoint.id,
        }
    }
}

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        rank_losses(self.loss, other.loss).then(other.id.cmp(&self.id))
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rank {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Rank {}

/// The committed checkpoints that compete for `experiment_num_to_keep`.
#[derive(Default)]
pub(super) struct Ranking(BTreeSet<Rank>);

impl ExperimentSpec {
    /// What "best" means across trials.
    pub(crate) fn experiment_score(&self) -> Option<&Objective> {
        self.checkpoints.score.as_ref().or(self.objectives.first())
    }
}

/// Refuses new limits that would delete stored checkpoints by a score that none of them has.
pub(super) fn require_known_score(
    stored: &ExperimentState,
    spec: &ExperimentSpec,
) -> Result<(), String> {
    let (old, new) = (&stored.spec, &spec.checkpoints);
    if old.checkpoints == *new && old.experiment_score() == spec.experiment_score() {
        return Ok(());
    }
    let counts = || stored.trials.iter().map(|it| it.checkpoints.len());
    let limits = [
        (new.num_to_keep, counts().max(), new.score.as_ref()),
        (
            new.experiment_num_to_keep,
            Some(counts().sum()),
            spec.experiment_score(),
        ),
    ];
    for limit in limits {
        let (Some(kept), Some(count), Some(Objective { metric, .. })) = limit else {
            continue;
        };
        let mut checkpoints = stored.trials.iter().flat_map(|it| &it.checkpoints);
        if count > kept as usize && checkpoints.all(|it| it.result.number(metric).is_none()) {
            return Err(format!(
                "no stored checkpoint came with {metric:?}, so keeping the best {kept} by it would \
                 delete the others blindly; give a score attribute that the trials reported"
            ));
        }
    }
    Ok(())
}

impl Controller {
    fn experiment_rank(&self, id: CheckpointId) -> Option<Rank> {
        self.state.spec.checkpoints.experiment_num_to_keep?;
        Some(Rank::of(
            self.state.checkpoint(id)?,
            self.state.spec.experiment_score(),
        ))
    }

    /// Enters committed checkpoints into the experiment's ranking, without dropping any yet.
    pub(super) fn rank_all(&mut self) {
        let all = self
            .state
            .trials
            .iter()
            .flat_map(|trial| &trial.checkpoints);
        let ranks = all
            .filter(|it| it.committed)
            .filter_map(|it| self.experiment_rank(it.id));
        self.ranking.0 = ranks.collect();
    }

    /// Enters a checkpoint that was just committed, and lets go of the one that it displaces.
    pub(super) fn rank(&mut self, id: CheckpointId) {
        let Some(rank) = self.experiment_rank(id) else {
            return;
        };
        self.ranking.0.insert(rank);
        self.retain(id.trial);
        let kept = self
            .state
            .spec
            .checkpoints
            .experiment_num_to_keep
            .unwrap_or(u32::MAX);
        if let Some(displaced) = self.ranking.0.iter().nth(kept as usize) {
            self.retain(displaced.id.trial);
        }
    }

    pub(super) fn unrank(&mut self, id: CheckpointId) {
        if let Some(rank) = self.experiment_rank(id) {
            self.ranking.0.remove(&rank);
        }
    }

    /// Drops those of a trial's checkpoints that nothing keeps, and frees their local copies.
    pub(super) fn retain(&mut self, id: TrialId) {
        if self.recovery.is_some() {
            return;
        }
        let mut surplus = self.beyond_trials_best(self.state.trial(id));
        surplus
            .iter()
            .for_each(|checkpoint| self.unrank(*checkpoint));
        surplus.extend(self.beyond_experiments_best(self.state.trial(id)));
        for checkpoint in surplus {
            if !self.is_pinned(checkpoint) {
                self.drop_checkpoint(checkpoint);
            }
        }
        for checkpoint in of_trial(&self.checkpoints.cached, id).collect::<Vec<_>>() {
            let trial = self.state.trial(id);
            let is_next = !trial.is_ended() && trial.restore_point().0 == Some(checkpoint);
            if !is_next && !self.is_needed(checkpoint) {
                self.checkpoints.cached.remove(&checkpoint);
                self.ask_store(CheckpointAction::Evict, checkpoint);
            }
        }
    }

    fn beyond_trials_best(&self, trial: &Trial) -> BTreeSet<CheckpointId> {
        let options = &self.state.spec.checkpoints;
        let kept = options.num_to_keep.map_or(usize::MAX, |kept| kept as usize);
        let mut surplus = BTreeSet::new();
        if trial.checkpoints.len() <= kept {
            return surplus;
        }
        let mut ranked: Vec<_> = trial.checkpoints.iter().collect();
        ranked.sort_by_cached_key(|it| Rank::of(it, options.score.as_ref()));
        let mut better_committed = 0;
        for (better, checkpoint) in ranked.into_iter().enumerate() {
            if (if checkpoint.committed {
                better_committed
            } else {
                better
            }) >= kept
            {
                surplus.insert(checkpoint.id);
            }
            better_committed += usize::from(checkpoint.committed);
        }
        surplus
    }

    fn beyond_experiments_best(&self, trial: &Trial) -> Vec<CheckpointId> {
        let Some(kept) = self.state.spec.checkpoints.experiment_num_to_keep else {
            return Vec::new();
        };
        let last = self.ranking.0.iter().nth(kept as usize - 1);
        let worse = trial.checkpoints.iter().filter(|checkpoint| {
            let rank = Rank::of(checkpoint, self.state.spec.experiment_score());
            // One that fell out of its trial's best, and that only a pin kept, competes no more.
            let is_out = checkpoint.committed && !self.ranking.0.contains(&rank);
            is_out || last.is_some_and(|last| rank > *last)
        });
        worse.map(|checkpoint| checkpoint.id).collect()
    }

    fn is_needed(&self, id: CheckpointId) -> bool {
        self.state.is_inherited(id) || self.checkpoints.is_in_use(id)
    }

    fn is_pinned(&self, id: CheckpointId) -> bool {
        let trial = self.state.trial(id.trial);
        let can_resume = trial
            .ending()
            .is_none_or(|ending| ending.cause == EndCause::Failed && trial.replaced_by.is_none());
        let keeps_latest = can_resume
            || self.reopening.extended.contains(&trial.id)
            || self.state.spec.checkpoints.experiment_num_to_keep.is_none();
        let latest = [trial.latest_checkpoint(), trial.latest_committed()];
        self.is_needed(id) || (keeps_latest && latest.into_iter().flatten().any(|it| it.id == id))
    }

    pub(super) fn warn_of_missing_score(&mut self, id: CheckpointId) {
        let spec = &self.state.spec;
        let across_trials = spec
            .checkpoints
            .experiment_num_to_keep
            .and(spec.experiment_score());
        let (Some(score), Some(checkpoint)) = (
            spec.checkpoints.score.as_ref().or(across_trials),
            self.state.checkpoint(id),
        ) else {
            return;
        };
        if checkpoint.result.number(&score.metric).is_none() {
            let metric = score.metric.clone();
            self.warn_once("score", |this| {
                format!(
                    "the checkpoint {} came with a result that lacks the score attribute \
                     {metric:?}; such checkpoints rank last",
                    this.state.checkpoint_path(id)
                )
            });
        }
    }
}
