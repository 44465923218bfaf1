//! The thread that makes written views durable, by syncs or uploads, and only then says so.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use tunery_core::controller::StoreEvent;
use tunery_core::ids::TrialId;
use tunery_core::spec::{OutputFiles, SyncSpec};

use super::Board;
use super::mirror::Mirror;
use super::scribe::Ended;
use super::trial_files::VIEWS;
use crate::disk;
use crate::error::Result;
use crate::threads::{Background, Stop};

const SYNC_PERIOD: Duration = Duration::from_secs(2);

pub(super) enum Notice {
    Opened {
        directory: String,
        logs: Option<OutputFiles>,
        logs_are_remote: bool,
    },
    /// With the indices of its checkpoints.
    Checkpointed(Vec<u32>),
    Ended(Ended),
}

pub(super) type Notices = Receiver<(TrialId, Notice)>;

/// Dropping it waits until all that it was told of is durable.
pub(super) struct Safekeeping {
    notices: Sender<(TrialId, Notice)>,
    _thread: Background,
}

impl Safekeeping {
    pub fn start(board: Arc<Board>, sync: SyncSpec) -> Result<Self> {
        let (notices, queue) = crossbeam_channel::unbounded();
        let thread = Background::start("safekeeping", move |stop| {
            let outcome = match board.shared.place.bucket() {
                Some(bucket) => Mirror::new(&board, bucket, sync).run(&queue, stop),
                None => sync_in_groups(&board, &queue, stop),
            };
            if let Err(error) = outcome {
                board.shared.fail_unless_leaving(&error);
            }
        })?;
        Ok(Self {
            notices,
            _thread: thread,
        })
    }

    pub fn tell(&self, trial: TrialId, notice: Notice) {
        let _ = self.notices.send((trial, notice));
    }
}

fn sync_in_groups(board: &Board, notices: &Notices, stop: &Stop) -> Result {
    let root = &board.shared.directory;
    let mut directories = HashMap::new();
    loop {
        let last = stop.wait(SYNC_PERIOD);
        let mut ended = Vec::new();
        for (trial, notice) in notices.try_iter() {
            match notice {
                Notice::Opened { directory, .. } => drop(directories.insert(trial, directory)),
                Notice::Ended(_) => ended.extend(directories.remove_entry(&trial)),
                Notice::Checkpointed(_) => {}
            }
        }
        if !ended.is_empty() {
            let paths = ended.iter().flat_map(|(_, directory)| {
                let directory = root.join(directory);
                let views = VIEWS.map(|name| directory.join(name));
                views.into_iter().chain([directory])
            });
            disk::sync_group(root, paths.chain([root.clone()]))?;
        }
        if last {
            return Ok(());
        }
        if !ended.is_empty() {
            let trials = ended.into_iter().map(|it| it.0).collect();
            board.shared.send(StoreEvent::ViewsWritten { trials });
        }
    }
}
