//! What a user can ask of a live experiment: from its own process, or by leaving a file.

use serde::{Deserialize, Serialize};
use tunery_search::Value;

use crate::ids::TrialId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Queues a trial. Parameters that the config leaves out are drawn from the space.
    AddTrial {
        config: Value,
    },
    StopTrial {
        trial: TrialId,
    },
    /// With `hold` it stays paused until `ResumeTrial`; without, until its turn comes again.
    PauseTrial {
        trial: TrialId,
        hold: bool,
    },
    ResumeTrial {
        trial: TrialId,
    },
    /// Ends the run so that it can be resumed.
    Interrupt {
        reason: String,
    },
}
