//! The state machine that runs an experiment.

mod io;

pub use io::{CheckpointAction, Command, Damage, Event, Launch, LauncherEvent, StoreEvent};
