//! The search spaces and searchers of the Tunery hyperparameter tuner, with no I/O and no threads.
//!
//! ```
//! use tunery_search::{Mode, Space, Study};
//!
//! let space = Space::map([("x", Space::uniform(-1.0, 1.0)?)]);
//! let mut study = Study::builder("gp", space).objective(Mode::Min).build()?;
//! let mut lowest = f64::INFINITY;
//! for _ in 0..20 {
//!     let (trial, config) = study.suggest()?.ok_or("the space is used up")?;
//!     let x = config.as_map().and_then(|it| it.get("x")?.as_f64()).ok_or("no x")?;
//!     let loss = (x - 0.3).powi(2);
//!     study.complete(trial, &[loss])?;
//!     lowest = lowest.min(loss);
//! }
//! assert!(lowest < 1e-4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The items on this page are the crate's whole API. What is hidden from it serves Tunery's other
//! crates, and changes without notice.

#[doc(hidden)]
pub mod gp;
#[doc(hidden)]
pub mod importance;
mod math;
#[doc(hidden)]
pub mod objective;
#[doc(hidden)]
pub mod options;
#[doc(hidden)]
pub mod pareto;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod searcher;
#[doc(hidden)]
pub mod space;
mod study;
#[doc(hidden)]
pub mod value;

#[doc(inline)]
pub use objective::Mode;
#[doc(hidden)]
pub use objective::Objective;
#[doc(inline)]
pub use searcher::{Outcome, SearchError, TrialId};
#[doc(hidden)]
pub use searcher::{Searcher, SearcherSpec, Suggestion};
#[doc(inline)]
pub use space::{Space, SpaceError};
pub use study::{Study, StudyBuilder};
#[doc(inline)]
pub use value::{Map, Value};
