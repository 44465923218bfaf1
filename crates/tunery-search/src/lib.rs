//! Values, search spaces and searchers of the Tunery hyperparameter tuner. No I/O.

pub mod gp;
pub mod importance;
mod math;
pub mod objective;
pub mod options;
pub mod pareto;
pub mod random;
pub mod searcher;
pub mod space;
pub mod value;

pub use objective::{Mode, Objective};
pub use searcher::{SearchError, Searcher, SearcherSpec, Suggestion, TrialId};
pub use space::{Space, SpaceError};
pub use value::{Map, Value};
