//! The one writer of an experiment. Its caller waits only to create, resume, begin and close.

pub(crate) mod appender;
mod cache;
mod checkpoints;
mod naming;
pub(crate) mod shared;
pub(crate) mod spool;
mod tail;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use tunery_core::controller::{CheckpointAction, StoreEvent};
use tunery_core::ids::CheckpointId;
use tunery_core::record::{Record, RunEndCause, Transaction};
use tunery_core::request::Request;
use tunery_core::spec::SyncSpec;
use tunery_core::state::ExperimentState;

use crate::bucket::Bucket;
use crate::error::{Result, StoreError};
use crate::experiment::{has_journal, replay};
use crate::journal::cursor::Advance;
use crate::journal::history::Histories;
use crate::journal::segment::{self, Segment};
use crate::lease::{Lease, in_use};
use crate::location::Location;
use crate::place::{BLOBS, JOURNAL, METADATA_DIRECTORY, Place, REQUESTS};
use crate::threads::{Background, Stop};
use crate::views::Views;
use crate::{disk, requests};
use appender::{Appender, Journal};
use checkpoints::Checkpoints;
use shared::Shared;
use tail::Tail;

/// How long the last uploads of an interrupted run may take: its driver was asked to leave.
const LEAVING_TIME: Duration = Duration::from_secs(4);
const LAST_RECORD_TIME: Duration = Duration::from_secs(2);
const SUCCESSOR_CHECK: Duration = Duration::from_secs(5);

/// Once dropped, the bucket is no longer waited for through an outage.
struct Leaving(Option<Bucket>);

impl Drop for Leaving {
    fn drop(&mut self) {
        if let Some(bucket) = &self.0 {
            bucket.connection.give_up_in(LEAVING_TIME);
        }
    }
}

pub struct WriterContext {
    pub sync: SyncSpec,
    /// Called from the store's threads. It must not block.
    pub events: Arc<dyn Fn(StoreEvent) + Send + Sync>,
}

/// Dropped without [`Store::close`], it still makes the journal durable and frees the experiment.
pub struct Store {
    // Fields are dropped in this order: each needs those after it.
    leaving: Leaving,
    poller: Background,
    checkpoints: Checkpoints,
    views: Views,
    appender: Appender,
    lease: Lease,
    requests: Receiver<Request>,
    shared: Arc<Shared>,
    is_new: bool,
}

impl Store {
    /// Starts a new experiment. A live one of that name is refused; anything else there is set
    /// aside, and a warning says where.
    pub fn create(location: &Location, context: WriterContext) -> Result<Self, StoreError> {
        let (place, writer) = (Place::open(location)?, disk::unique_token());
        let (lease, aside) = naming::take(&place, &writer)?;
        make_directories(&place)?;
        let tail = Tail::claim(&place, &writer, 1, || Ok(None))?;
        let store = Self::start(place, writer, lease, tail, None, context)?;
        if let Some(aside) = aside {
            let notice = format!("{location} was not empty, so what it held is now in {aside}");
            store.shared.warn(notice);
        }
        Ok(store)
    }

    /// Takes an experiment up again. `replay` sees each record after it is applied.
    pub fn resume(
        location: &Location,
        context: WriterContext,
        replay: &mut dyn FnMut(&ExperimentState, &Record),
    ) -> Result<(Self, ExperimentState), StoreError> {
        let (place, writer) = (Place::open(location)?, disk::unique_token());
        if segment::numbers(&place, 1)?.is_empty() {
            return Err(StoreError::NoExperiment(location.to_string()));
        }
        let lease = Lease::acquire(&place, &writer)?;
        let visit = &mut |state: &ExperimentState, _, record: &Record| replay(state, record);
        let segments = Segment::open_from(&place, 1)?;
        let (mut cursor, mut state) = self::replay(location, segments, None, visit)?;
        if spool::send(&place, &cursor)? {
            let segments = Segment::open_from(&place, cursor.first_needed())?;
            if cursor.advance(segments, &mut state, visit)? == Advance::Diverged {
                return Err(in_use(&place, None));
            }
        }
        make_directories(&place)?;
        let number = cursor.last_number + 1;
        let tail = Tail::claim(&place, &writer, number, || {
            if place.bucket().is_none() {
                // The writer before may still have been appending.
                let mut segments = Segment::open_from(&place, cursor.first_needed())?;
                segments.retain(|segment| segment.number < number);
                if cursor.advance(segments, &mut state, visit)? == Advance::Diverged {
                    return Err(in_use(&place, None));
                }
                sync_sealed(&place, cursor.first_needed())?;
            }
            Ok(cursor.end)
        })?;
        let earlier = Some((cursor.last_writers, cursor.histories));
        let store = Self::start(place, writer, lease, tail, earlier, context)?;
        if let Some(torn) = cursor.torn {
            store.shared.warn(torn);
        }
        Ok((store, state))
    }

    fn start(
        place: Place,
        writer: String,
        lease: Lease,
        tail: Tail,
        earlier: Option<(Vec<String>, Histories)>,
        context: WriterContext,
    ) -> Result<Self> {
        let (last_writers, histories) = earlier.unzip();
        let directory = match place.location.as_local() {
            Some(directory) => directory.to_owned(),
            None => cache::prepare(
                &place.location,
                last_writers.as_deref().unwrap_or_default(),
                &writer,
            )?,
        };
        if let Some(bucket) = place.bucket() {
            let events = context.events.clone();
            let warn = Arc::new(move |warning| events(StoreEvent::Warning(warning)));
            let patience = Duration::try_from_secs_f64(context.sync.timeout_s.max(0.0));
            let connection = &bucket.connection;
            connection.persist(patience.unwrap_or(Duration::MAX), warn);
        }
        let shared = Arc::new(Shared::new(place, directory, writer, context.events));
        let appender = Appender::start(shared.clone(), tail)?;
        let journal = &appender.journal;
        let (found, requests) = crossbeam_channel::unbounded();
        let polled = (shared.clone(), journal.clone());
        Ok(Self {
            leaving: Leaving(shared.place.bucket().cloned()),
            poller: Background::start("requests", move |stop| {
                poll(&polled.0, &polled.1, &found, stop);
            })?,
            checkpoints: Checkpoints::start(shared.clone(), journal.clone())?,
            views: Views::start(shared.clone(), journal.clone(), context.sync, histories)?,
            appender,
            lease,
            requests,
            shared,
            is_new: last_writers.is_none(),
        })
    }

    /// Before the first append: sweeps leftovers, and has incomplete views written again.
    pub fn begin(&mut self, state: &ExperimentState) {
        self.views.begin(state);
    }

    /// The local directory that workers write into; for a bucket, its cache.
    pub fn directory(&self) -> &Path {
        &self.shared.directory
    }

    /// `state` shows this transaction, and perhaps later ones.
    pub fn append(&mut self, transaction: Arc<Transaction>, state: &ExperimentState) {
        self.appender.append(&transaction);
        self.views.follow(&transaction, state);
    }

    /// Asks for `Durable` soon, rather than with the next group.
    pub fn flush(&mut self) {
        self.appender.journal.flush();
    }

    /// Whether so much is unwritten that the caller should take in no more for now.
    pub fn is_congested(&self) -> bool {
        self.appender.is_congested() || self.views.is_congested()
    }

    /// `path` is relative to the experiment's directory. A `Delete` cancels an open `Commit`, which
    /// then has no answer.
    pub fn checkpoint(&mut self, action: CheckpointAction, checkpoint: CheckpointId, path: String) {
        self.checkpoints.order(action, checkpoint, path);
    }

    /// Replaces a blob at one stroke, after the transactions appended so far are durable and before
    /// any later one is. One that is itself replaced while it waits is never written.
    pub fn put_blob(&mut self, name: &str, bytes: Vec<u8>) {
        self.appender.put_blob(name, bytes);
    }

    /// The run is being interrupted, so an outage ends it with `Broken` rather than being sat out.
    pub fn lose_patience(&mut self) {
        if let Some(bucket) = self.shared.place.bucket() {
            bucket.connection.lose_patience();
        }
    }

    pub fn take_requests(&mut self) -> Vec<Request> {
        self.requests.try_iter().collect()
    }

    /// Returns once all is durable and uploaded, and the experiment is free.
    pub fn close(self, state: &ExperimentState) -> Result<(), StoreError> {
        let Self {
            mut leaving,
            poller,
            checkpoints,
            views,
            mut appender,
            lease,
            shared,
            is_new,
            ..
        } = self;
        let cause = state.run_end.as_ref().map(|end| end.cause);
        let ran_its_course = matches!(cause, Some(RunEndCause::Finished | RunEndCause::Stopped));
        if ran_its_course && shared.outcome().is_ok() {
            leaving.0 = None;
        }
        drop(leaving);
        appender.journal.flush();
        drop((poller, checkpoints));
        let trials = views.finish(state);
        if !trials.is_empty() {
            if let Some(bucket) = shared.place.bucket() {
                bucket.connection.allow(LAST_RECORD_TIME);
            }
            appender.append(&Transaction {
                at: state.updated,
                records: vec![Record::ViewsWritten { trials }],
            });
        }
        let never_ran = is_new && appender.journal.appended() == 0;
        drop(appender);
        if shared.place.bucket().is_some() && shared.is_complete() && !has_staged(state) {
            cache::remove(&shared.directory, &shared.writer);
        }
        if never_ran && !shared.is_superseded() {
            withdraw(&shared.place, lease);
        }
        shared.outcome()
    }
}

/// Whether a checkpoint may exist in the cache alone.
fn has_staged(state: &ExperimentState) -> bool {
    let mut checkpoints = state.live_trials().flat_map(|trial| &trial.checkpoints);
    checkpoints.any(|checkpoint| !checkpoint.committed)
}

fn make_directories(place: &Place) -> Result {
    let Some(root) = place.location.as_local() else {
        return Ok(());
    };
    [JOURNAL, BLOBS, REQUESTS]
        .iter()
        .try_for_each(|name| disk::ensure_directory(&root.join(name)))
}

/// A killed writer's last lines may not be on the disk yet, and a seal must not outlive them.
fn sync_sealed(place: &Place, number: u32) -> Result {
    let root = place.location.as_local();
    root.map_or(Ok(()), |root| disk::sync(&root.join(segment::key(number))))
}

/// Removes an experiment that was refused before its first record, so that its name stays free.
fn withdraw(place: &Place, lease: Lease) {
    if !matches!(has_journal(place), Ok(false)) {
        return;
    }
    let _ = place.delete(&segment::key(1));
    for name in place.names(BLOBS).unwrap_or_default() {
        let _ = place.delete(&format!("{BLOBS}/{name}"));
    }
    drop(lease);
    if let Some(root) = place.location.as_local() {
        for name in [JOURNAL, BLOBS, REQUESTS, METADATA_DIRECTORY, ""] {
            let _ = std::fs::remove_dir(root.join(name));
        }
    }
}

/// Takes requests, and looks for a successor even while nothing is appended.
fn poll(shared: &Shared, journal: &Journal, found: &Sender<Request>, stop: &Stop) {
    let place = shared.place.until(stop);
    let period = Duration::from_millis(place.bucket().map_or(200, |_| 2000));
    let (mut checked, mut warned) = (Instant::now(), false);
    while !stop.wait(period) {
        let has_requests = place.names(REQUESTS).is_ok_and(|it| !it.is_empty());
        if has_requests || checked.elapsed() >= SUCCESSOR_CHECK {
            checked = Instant::now();
            if let Err(error) = journal.tail.check(&place) {
                return shared.fail_unless_leaving(&error);
            }
        }
        let deliver = |request| match request {
            Ok(request) => drop(found.send(request)),
            Err(problem) => shared.warn(problem),
        };
        if has_requests
            && let Err(error) = requests::take(&place, &shared.writer, deliver)
            && !stop.is_raised()
            && !std::mem::replace(&mut warned, true)
        {
            shared.warn(format!("a request could not be taken: {error}"));
        }
    }
}
