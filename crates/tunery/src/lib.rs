//! Tunes the hyperparameters of a Rust closure, on threads.
//!
//! It is the engine of Tunery's Python package and of the `tunery` command, with the same searchers,
//! schedulers, checkpoints and journal. An experiment can be resumed after any crash, and
//! `tunery ls`, `tunery stop` and `tunery dashboard` work on it while it runs.
//!
//! ```
//! use tunery::{Algorithm, Space, Tuner};
//!
//! # let storage = tempfile::tempdir()?;
//! let space = Space::new().with("rate", Space::loguniform(1e-3, 1.0));
//! let results = Tuner::new(space)
//!     .storage_path(&storage)
//!     .minimize("loss")
//!     .num_samples(30)
//!     .seed(1)
//!     .scheduler(Algorithm::new("asha").option("max_t", 16))
//!     .fit(|trial| {
//!         let rate = trial.float("rate")?;
//!         let mut x: f64 = 1.0;
//!         for _ in 0..16 {
//!             x -= rate * 2.0 * x;
//!             // The `?` ends the trial if the scheduler stops it.
//!             trial.report([("loss", x * x)])?;
//!         }
//!         Ok(())
//!     })?;
//!
//! let best = results.best().expect("a trial has reported a loss");
//! assert!(best.metric("loss").unwrap() < 1e-3);
//! println!("{}", best.config());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The items on this page are the crate's whole API. Its hidden modules serve Tunery's other
//! crates, and change without notice.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod command;
#[doc(hidden)]
pub mod launcher;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod supervision;
#[doc(hidden)]
pub mod wire;
#[doc(hidden)]
pub mod worker;

#[doc(inline)]
pub use api::{
    Algorithm, Error, ErrorKind, Results, Runner, Space, Status, Trial, TrialError, TrialSummary,
    Tuner,
};
#[doc(inline)]
pub use tunery_search::{Map, Value};

/// Runs the manual's sample.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
