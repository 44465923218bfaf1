//! The public API: a thin, stable face over the engine, which is free to change behind it.

mod algorithm;
mod error;
mod results;
mod runner;
mod space;
mod trial;
mod tuner;

use std::path::{Component, Path};

pub use algorithm::Algorithm;
pub use error::{Error, ErrorKind};
pub use results::{Results, Status, TrialSummary};
pub use runner::Runner;
pub use space::Space;
pub use trial::{Trial, TrialError};
pub use tuner::Tuner;

/// Refuses an experiment's name that is not a directory inside its storage.
pub fn check_name(name: &str) -> Result<(), String> {
    let stays_inside = Path::new(name)
        .components()
        .all(|it| matches!(it, Component::Normal(_)));
    if stays_inside && !name.is_empty() && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot name an experiment; give a plain name, and its directory as the storage path"
    ))
}
