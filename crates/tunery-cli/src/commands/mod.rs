//! One module for each command, or pair of commands.

pub mod best;
pub mod export;
pub mod list;
pub mod logs;
mod preview;
pub mod run;
pub mod steer;
mod trial;

use std::time::Duration;

use tunery_store::Experiment;

/// Waits before another look at a live experiment. A bucket charges for each look.
fn pause(experiment: &Experiment) {
    let milliseconds = if experiment.location().is_remote() {
        1000
    } else {
        50
    };
    std::thread::sleep(Duration::from_millis(milliseconds));
}
