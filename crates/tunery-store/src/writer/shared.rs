//! What all of a writer's threads have in common: where they write, and how they report.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tunery_core::controller::StoreEvent;

use crate::error::{Result, StoreError};
use crate::place::Place;

pub(crate) struct Shared {
    pub place: Place,
    /// The experiment's directory, or for a bucket its cache.
    pub directory: PathBuf,
    pub writer: String,
    events: Arc<dyn Fn(StoreEvent) + Send + Sync>,
    problem: OnceLock<String>,
    superseded: AtomicBool,
    left_undone: AtomicBool,
}

impl Shared {
    pub fn new(
        place: Place,
        directory: PathBuf,
        writer: String,
        events: Arc<dyn Fn(StoreEvent) + Send + Sync>,
    ) -> Self {
        Self {
            place,
            directory,
            writer,
            events,
            problem: OnceLock::new(),
            superseded: AtomicBool::new(false),
            left_undone: AtomicBool::new(false),
        }
    }

    pub fn send(&self, event: StoreEvent) {
        (self.events)(event);
    }

    pub fn warn(&self, warning: String) {
        self.send(StoreEvent::Warning(warning));
    }

    /// Ends the run. Only the first problem is reported, since the others follow from it.
    pub fn fail(&self, error: &StoreError) {
        match error {
            StoreError::Cancelled => return,
            StoreError::Superseded(_) => self.superseded.store(true, Ordering::Relaxed),
            _ => {}
        }
        let problem = error.to_string();
        if self.problem.set(problem.clone()).is_ok() {
            self.send(StoreEvent::Broken { problem });
        }
    }

    /// For work that a resume makes up: a driver that ran out of time to leave has not failed.
    pub fn fail_unless_leaving(&self, error: &StoreError) {
        let bucket = self.place.bucket();
        let is_late = bucket.is_some_and(|bucket| bucket.connection.is_overdue());
        if !(is_late && matches!(error, StoreError::Remote(_))) {
            self.fail(error);
        } else if !self.left_undone.swap(true, Ordering::Relaxed) {
            let location = &self.place.location;
            self.warn(format!(
                "some files in {location} are not up to date; a resume sees to them"
            ));
        }
    }

    /// Whether all that was asked for so far has been done, or still will be.
    pub fn is_complete(&self) -> bool {
        self.problem.get().is_none() && !self.left_undone.load(Ordering::Relaxed)
    }

    pub fn outcome(&self) -> Result {
        match self.problem.get() {
            Some(problem) => Err(StoreError::Broken(problem.clone())),
            None => Ok(()),
        }
    }

    /// Once it is, the files are another writer's, and this one leaves them alone.
    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    pub fn superseded(&self) -> StoreError {
        StoreError::Superseded(self.place.location.to_string())
    }
}
