//! Carries out the controller's orders about checkpoints, off its thread.
//!
//! Orders for one checkpoint take effect in turn, except that it can be fetched while it is being
//! committed. Orders for different ones do not wait for each other.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use tunery_core::controller::CheckpointAction::{self, Commit, Delete, Evict, Fetch};
use tunery_core::controller::{Damage, StoreEvent};
use tunery_core::ids::CheckpointId;

use super::appender::Journal;
use super::shared::Shared;
use crate::checkpoint::manifest::{MANIFEST, Manifest, damage};
use crate::checkpoint::{remote, sweep};
use crate::disk;
use crate::error::{Doing, Result, StoreError};
use crate::threads::{Background, Pool, Stop, lock, wait_until};

/// Checkpoints that come within this time of a commit share the next one.
const GROUP_TIME: Duration = Duration::from_millis(40);

#[derive(Clone)]
struct Order {
    number: u64,
    action: CheckpointAction,
    checkpoint: CheckpointId,
    /// Relative to the experiment's directory.
    path: String,
    cancel: Stop,
}

struct Desk {
    shared: Arc<Shared>,
    journal: Arc<Journal>,
    open: Mutex<HashMap<CheckpointId, Vec<Order>>>,
    finished: Condvar,
}

/// Dropping it cancels commits and fetches, and finishes deletes.
pub(crate) struct Checkpoints {
    desk: Arc<Desk>,
    orders: u64,
    to_sync: Sender<Order>,
    uploads: Pool,
    fetches: Pool,
    deletes: Pool,
    _syncer: Background,
}

impl Checkpoints {
    pub fn start(shared: Arc<Shared>, journal: Arc<Journal>) -> Result<Self> {
        let deletes_at_once = shared.place.bucket().map_or(2, |_| 16);
        let desk = Arc::new(Desk {
            shared,
            journal,
            open: Mutex::default(),
            finished: Condvar::new(),
        });
        let (to_sync, queue) = crossbeam_channel::unbounded();
        let own = desk.clone();
        Ok(Self {
            desk,
            orders: 0,
            to_sync,
            uploads: Pool::new("upload", 32),
            fetches: Pool::new("fetch", 16),
            deletes: Pool::new("delete", deletes_at_once),
            _syncer: Background::start("commit", move |stop| own.sync_in_groups(&queue, stop))?,
        })
    }

    pub fn order(&mut self, action: CheckpointAction, checkpoint: CheckpointId, path: String) {
        let on_disk = self.desk.shared.place.bucket().is_none();
        if action == Evict && on_disk {
            return;
        }
        self.orders += 1;
        let order = Order {
            number: self.orders,
            action,
            checkpoint,
            path,
            cancel: Stop::default(),
        };
        let mut open = lock(&self.desk.open);
        let orders = open.entry(checkpoint).or_default();
        if action == Delete {
            let commits = orders.iter().filter(|it| it.action == Commit);
            commits.for_each(|commit| commit.cancel.raise());
            // A sync cannot bring a file back, so only an upload is waited for.
            orders.retain(|it| !(it.action == Commit && on_disk));
        }
        orders.push(order.clone());
        drop(open);

        let pool = match action {
            Commit if on_disk => return drop(self.to_sync.send(order)),
            Commit => &mut self.uploads,
            Fetch => &mut self.fetches,
            Delete | Evict => &mut self.deletes,
        };
        let (desk, recorded) = (self.desk.clone(), self.desk.journal.appended());
        if let Err(error) = pool.run(move || desk.carry_out(&order, recorded)) {
            self.desk.shared.fail(&error);
        }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        let open = lock(&self.desk.open);
        let unwanted = |order: &&Order| matches!(order.action, Commit | Fetch);
        for order in open.values().flatten().filter(unwanted) {
            order.cancel.raise();
        }
    }
}

impl Desk {
    /// `recorded` is the number of transactions that came before the order.
    fn carry_out(&self, order: &Order, recorded: u64) {
        self.wait_for_turn(order);
        let outcome = match order.action {
            _ if order.cancel.is_raised() => Err(StoreError::Cancelled),
            Commit => self.upload(order, recorded),
            Fetch => self.fetch(order),
            Delete | Evict => self.delete(order),
        };
        self.answer(order, outcome);
    }

    fn wait_for_turn(&self, order: &Order) {
        let is_ahead = |other: &Order| {
            let pair = (other.action, order.action);
            other.number < order.number && pair != (Commit, Fetch)
        };
        let is_free = |open: &HashMap<_, Vec<Order>>| {
            let orders = open.get(&order.checkpoint);
            !orders.is_some_and(|orders| orders.iter().any(is_ahead))
        };
        let mut open = lock(&self.open);
        while !is_free(&open) {
            open = wait_until(&self.finished, open, Duration::from_secs(1), is_free);
        }
    }

    fn answer(&self, order: &Order, outcome: Result) {
        let checkpoint = order.checkpoint;
        let mut open = lock(&self.open);
        let orders = open.entry(checkpoint).or_default();
        orders.retain(|other| other.number != order.number);
        if orders.is_empty() {
            open.remove(&checkpoint);
        } else {
            self.finished.notify_all();
        }
        drop(open);
        let outcome = match outcome {
            _ if order.cancel.is_raised() => return,
            Ok(()) => Ok(()),
            Err(StoreError::DamagedCheckpoint(problem)) => Err(Damage(problem)),
            Err(error) => return self.shared.fail_unless_leaving(&error),
        };
        self.shared.send(match order.action {
            Commit => StoreEvent::Committed {
                checkpoint,
                outcome,
            },
            Fetch => StoreEvent::Fetched {
                checkpoint,
                outcome,
            },
            Delete => StoreEvent::Deleted { checkpoint },
            Evict => return,
        });
    }

    fn sync_in_groups(&self, queue: &Receiver<Order>, stop: &Stop) {
        while let Ok(first) = queue.recv() {
            let mut paths = BTreeSet::new();
            let mut group = Vec::new();
            for order in [first]
                .into_iter()
                .chain(queue.try_iter().take(queue.len()))
            {
                match self.list_files(&order, &mut paths) {
                    Ok(()) => group.push(order),
                    failure => self.answer(&order, failure),
                }
            }
            // In reverse order, a directory comes after what is in it.
            match disk::sync_group(&self.shared.directory, paths.into_iter().rev()) {
                Ok(()) => group.iter().for_each(|order| self.answer(order, Ok(()))),
                Err(error) => {
                    self.shared.fail(&error);
                    let cancelled = || Err(StoreError::Cancelled);
                    group.iter().for_each(|it| self.answer(it, cancelled()));
                }
            }
            stop.wait(GROUP_TIME);
        }
    }

    fn list_files(&self, order: &Order, paths: &mut BTreeSet<std::path::PathBuf>) -> Result {
        if order.cancel.is_raised() {
            return Err(StoreError::Cancelled);
        }
        let directory = self.shared.directory.join(&order.path);
        let manifest = Manifest::read(&directory)?;
        manifest.check_sizes(&directory)?;
        let files = manifest.files.iter().map(|file| &file.path);
        let inner = files.chain(&manifest.directories);
        paths.extend(inner.map(|name| directory.join(name.as_path())));
        paths.insert(directory.join(MANIFEST));
        paths.extend(directory.ancestors().take(3).map(Into::into));
        Ok(())
    }

    fn upload(&self, order: &Order, recorded: u64) -> Result {
        let Some(bucket) = self.shared.place.bucket() else {
            return Ok(());
        };
        // So the bucket holds no checkpoint, whole or not, that a resume would not know of.
        self.journal.wait_for(recorded, &order.cancel)?;
        let target = bucket.inside(&order.path).until(&order.cancel);
        remote::upload(&self.shared.directory.join(&order.path), &target)
    }

    fn fetch(&self, order: &Order) -> Result {
        let directory = self.shared.directory.join(&order.path);
        let local = match directory.exists() {
            true => Manifest::read(&directory).and_then(|manifest| {
                manifest.verify(&directory)?;
                // It may have been copied here from a bucket.
                manifest.restore_shape(&directory)
            }),
            false => Err(damage("its directory is missing")),
        };
        let (Err(problem), Some(bucket)) = (&local, self.shared.place.bucket()) else {
            return local.map_err(unreadable_as_damage);
        };
        let source = bucket.inside(&order.path).until(&order.cancel);
        let objects = source.list("")?;
        if objects.is_empty() && directory.exists() {
            return Err(damage(problem.to_string()));
        }
        let staging = disk::temporary_in(disk::parent(&directory));
        fs::create_dir_all(&staging).doing("create", &staging)?;
        let outcome = remote::download(&source, &objects, &staging).and_then(|manifest| {
            let listing = staging.join(MANIFEST);
            fs::write(&listing, manifest.encode()).doing("write", &listing)?;
            sweep::discard(&directory)?;
            fs::rename(&staging, &directory).doing("create", &directory)
        });
        disk::remove(&staging).and(outcome)
    }

    fn delete(&self, order: &Order) -> Result {
        let directory = self.shared.directory.join(&order.path);
        if order.action == Evict {
            return match self.shared.is_superseded() {
                true => Ok(()),
                false => sweep::discard(&directory),
            };
        }
        self.journal.check()?;
        disk::remove(&directory)?;
        match self.shared.place.bucket() {
            Some(bucket) => remote::delete(&bucket.inside(&order.path)),
            None => Ok(()),
        }
    }
}

/// A bad sector spoils one checkpoint, not the run.
fn unreadable_as_damage(error: StoreError) -> StoreError {
    let bad_sector = Some(rustix::io::Errno::IO.raw_os_error());
    match &error {
        StoreError::Io { source, .. } if source.raw_os_error() == bad_sector => {
            damage(error.to_string())
        }
        _ => error,
    }
}
