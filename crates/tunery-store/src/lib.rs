//! The journal, checkpoints and per-trial files of Tunery, on a disk or in an object store.
//!
//! [`Store`] is an experiment's one writer, and [`Experiment`] reads it. `docs/format.md` describes
//! what is stored.
//!
//! It serves Tunery's other crates, and changes without notice. Use the `tunery` crate instead.

mod bucket;
mod checkpoint;
mod disk;
mod error;
mod experiment;
mod files;
pub mod journal;
mod lease;
mod location;
mod place;
mod requests;
#[cfg(test)]
mod tests;
mod threads;
mod views;
mod writer;

pub use bucket::use_python;
pub use checkpoint::staging::{Staging, stage_checkpoint};
pub use error::StoreError;
pub use experiment::Experiment;
pub use files::{count_runs, download, read_blob, read_file, verify_local, write_file};
pub use location::{Location, expand_home};
pub use place::METADATA_DIRECTORY;
pub use views::is_trial_file;
pub use writer::{Store, WriterContext};
