//! What every front asks of an experiment: which trials and checkpoints are best, which parameters
//! matter, and how long it has left. All rankings put NaN last, and ties go to the earlier trial.

mod forecast;
mod influence;
mod ranking;
mod summary;

pub use forecast::{expected_trials, time_left, time_spent};
pub use influence::{has_computed, importances, importances_of};
pub use ranking::{
    best_checkpoint, best_of, best_position, best_trial, kept_checkpoints, last_score,
    pareto_front, pareto_front_of, ranked,
};
pub use summary::{Scope, Summary, score};
