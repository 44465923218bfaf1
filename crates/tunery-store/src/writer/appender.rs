//! Appends to the journal at once, and makes it durable in groups on a thread of its own.
//!
//! On a disk a line goes straight to the operating system, unless a blob is ahead of it. In a
//! bucket, lines wait for the next batch, and meanwhile have a copy in the spool.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tunery_core::controller::StoreEvent;
use tunery_core::record::Transaction;

use super::shared::Shared;
use super::spool::Spool;
use super::tail::Tail;
use crate::error::{Result, StoreError};
use crate::journal::encode;
use crate::place::blob_key;
use crate::threads::{Background, Stop, lock, wait_until};

/// The longest and the shortest time between two flushes.
const ON_DISK: (Duration, Duration) = (Duration::from_millis(250), Duration::from_millis(20));
const IN_BUCKET: (Duration, Duration) = (Duration::from_secs(3), Duration::from_millis(100));
const MOST_BYTES_AT_RISK: usize = 32 << 20;

struct Blob {
    /// How many of the held bytes come before it.
    after: usize,
    name: String,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Queue {
    held: Vec<u8>,
    blobs: Vec<Blob>,
    spool: Option<Spool>,
    /// A blob is not durable yet, so lines are held.
    holding: bool,
    appended: u64,
    durable: u64,
    bytes_at_risk: usize,
    urgent: bool,
    closing: bool,
    /// Nothing may follow a line that was written in part.
    failed: bool,
}

pub(crate) struct Journal {
    shared: Arc<Shared>,
    pub tail: Tail,
    queue: Mutex<Queue>,
    wanted: Condvar,
    flushed: Condvar,
}

/// Dropping it makes all that was appended durable.
pub(crate) struct Appender {
    pub journal: Arc<Journal>,
    line: Vec<u8>,
    _thread: Background,
}

impl Appender {
    pub fn start(shared: Arc<Shared>, tail: Tail) -> Result<Self> {
        let spool = (!tail.is_file()).then(|| Spool::create(&shared.directory, &shared.writer));
        let queue = Queue {
            spool: spool.transpose()?,
            ..Queue::default()
        };
        let journal = Arc::new(Journal {
            shared,
            tail,
            queue: Mutex::new(queue),
            wanted: Condvar::new(),
            flushed: Condvar::new(),
        });
        let own = journal.clone();
        let thread = Background::start("journal", move |stop| {
            if let Err(error) = own.flush_in_groups(stop) {
                own.fail(&error);
            }
        })?;
        Ok(Self {
            journal,
            line: Vec::new(),
            _thread: thread,
        })
    }

    pub fn append(&mut self, transaction: &Transaction) {
        self.line.clear();
        encode(transaction, &mut self.line);
        let mut queue = lock(&self.journal.queue);
        if let Some(spool) = &mut queue.spool {
            spool.append(&self.line);
        }
        if queue.failed {
            return;
        }
        if queue.holding || !self.journal.tail.is_file() {
            queue.held.extend_from_slice(&self.line);
        } else if let Err(error) = self.journal.tail.write(&self.line) {
            queue.failed = true;
            drop(queue);
            return self.journal.fail(&error);
        }
        queue.appended += 1;
        queue.bytes_at_risk += self.line.len();
        // A new experiment can be resumed only once the bucket has a record of it.
        if queue.appended == 1 && queue.spool.is_some() {
            drop(queue);
            self.journal.flush();
        }
    }

    pub fn put_blob(&mut self, name: &str, bytes: Vec<u8>) {
        let mut queue = lock(&self.journal.queue);
        if let Some(spool) = &mut queue.spool {
            spool.put_blob(name, &bytes);
        }
        queue.blobs.retain(|waiting| waiting.name != name);
        let (after, name) = (queue.held.len(), name.into());
        queue.blobs.push(Blob { after, name, bytes });
        queue.holding = true;
        drop(queue);
        if self.journal.tail.is_file() {
            self.journal.flush();
        }
    }

    pub fn is_congested(&self) -> bool {
        let queue = lock(&self.journal.queue);
        queue.bytes_at_risk > MOST_BYTES_AT_RISK && !queue.failed
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        lock(&self.journal.queue).closing = true;
        self.journal.wanted.notify_one();
    }
}

impl Journal {
    pub fn appended(&self) -> u64 {
        lock(&self.queue).appended
    }

    pub fn flush(&self) {
        if !std::mem::replace(&mut lock(&self.queue).urgent, true) {
            self.wanted.notify_one();
        }
    }

    /// Waits until the first so many transactions are durable.
    pub fn wait_for(&self, transactions: u64, stop: &Stop) -> Result {
        let settled = |queue: &Queue| queue.durable >= transactions || queue.failed;
        if !settled(&lock(&self.queue)) {
            self.flush();
        }
        while !stop.is_raised() {
            let limit = Duration::from_millis(100);
            let queue = wait_until(&self.flushed, lock(&self.queue), limit, settled);
            if queue.durable >= transactions {
                return Ok(());
            } else if queue.failed {
                break;
            }
        }
        Err(StoreError::Cancelled)
    }

    /// Looks for a successor, as must be done before anything is deleted.
    pub fn check(&self) -> Result {
        if self.shared.is_superseded() {
            return Err(self.shared.superseded());
        }
        self.tail.check(&self.shared.place)
    }

    fn fail(&self, error: &StoreError) {
        let mut queue = lock(&self.queue);
        queue.failed = true;
        queue.held = Vec::new();
        drop(queue);
        self.flushed.notify_all();
        self.shared.fail(error);
    }

    fn flush_in_groups(&self, stop: &Stop) -> Result {
        let (longest, shortest) = if self.tail.is_file() {
            ON_DISK
        } else {
            IN_BUCKET
        };
        self.tail.sync_name()?;
        loop {
            let wanted = |queue: &Queue| queue.urgent || queue.closing;
            let closing = wait_until(&self.wanted, lock(&self.queue), longest, wanted).closing;
            self.flush_once()?;
            if closing {
                return Ok(());
            }
            stop.wait(shortest);
        }
    }

    fn flush_once(&self) -> Result {
        let mut queue = lock(&self.queue);
        queue.urgent = false;
        if queue.failed || (queue.appended == queue.durable && queue.blobs.is_empty()) {
            return Ok(());
        }
        let (transactions, bytes) = (queue.appended, queue.bytes_at_risk);
        let lines = std::mem::take(&mut queue.held);
        let blobs = std::mem::take(&mut queue.blobs);
        let spooled = queue.spool.as_mut().map(Spool::take_batch);
        drop(queue);

        let mut written = 0;
        for blob in blobs {
            self.tail.write(&lines[written..blob.after])?;
            written = blob.after;
            self.tail.sync()?;
            self.check()?;
            let key = blob_key(&blob.name)?;
            self.shared.place.write_durably(&key, blob.bytes)?;
        }
        self.tail.write(&lines[written..])?;
        if self.tail.is_file() {
            self.release_held()?;
        }
        self.tail.sync()?;
        if let Some(files) = spooled {
            Spool::remove(&files);
        }

        let mut queue = lock(&self.queue);
        queue.durable = transactions;
        queue.bytes_at_risk -= bytes;
        drop(queue);
        self.flushed.notify_all();
        self.shared.send(StoreEvent::Durable { transactions });
        Ok(())
    }

    /// Lets lines go straight to the file again, unless another blob has come meanwhile.
    fn release_held(&self) -> Result {
        let mut queue = lock(&self.queue);
        if queue.blobs.is_empty() {
            self.tail.write(&std::mem::take(&mut queue.held))?;
            queue.holding = false;
        }
        Ok(())
    }
}
