//! Identifiers, and time as the controller is told it.

use std::fmt;

use serde::{Deserialize, Serialize};
pub use tunery_search::TrialId;

/// One run of a trial on one worker. A retry, a resume and a return from a pause each start one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(TrialId, u32)", into = "(TrialId, u32)")]
pub struct AttemptId {
    pub trial: TrialId,
    /// From 0.
    pub number: u32,
}

/// A checkpoint, by the trial that wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(TrialId, u32)", into = "(TrialId, u32)")]
pub struct CheckpointId {
    pub trial: TrialId,
    /// Rises within the trial, perhaps with gaps.
    pub index: u32,
}

impl CheckpointId {
    /// The name of its directory inside its trial's.
    pub fn directory_name(index: u32) -> String {
        format!("checkpoint_{index:06}")
    }
}

macro_rules! stored_as_pair {
    ($id:ident, $second:ident) => {
        impl From<(TrialId, u32)> for $id {
            fn from((trial, $second): (TrialId, u32)) -> Self {
                Self { trial, $second }
            }
        }

        impl From<$id> for (TrialId, u32) {
            fn from(id: $id) -> Self {
                (id.trial, id.$second)
            }
        }
    };
}

stored_as_pair!(AttemptId, number);
stored_as_pair!(CheckpointId, index);

/// A worker, within one run of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(pub u64);

/// A machine, as its launcher numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Seconds since the Unix epoch.
pub type Time = f64;
