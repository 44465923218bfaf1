//! Requests to an object store as blocking calls that are retried through outages.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{Error, ObjectStore, ObjectStoreExt};
use tokio::runtime::{Builder, Runtime};

use super::aws_profile::ProfileCredentials;
use super::client;
use crate::error::{Result, StoreError};
use crate::location::Remote;
use crate::threads::{Stop, lock, no_thread};

/// How long a failing request is retried while a user waits for it.
const OPENING_PATIENCE: Duration = Duration::from_secs(8);
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);
/// It doubles with each time-out, so that a slow line still gets through.
const FIRST_TIME_OUT: Duration = Duration::from_secs(30);
/// A store that has answered nothing for this long is asked a trifle, which tells a slow transfer
/// from a store that hangs.
const PROBE_AFTER: Duration = Duration::from_secs(4);
/// With no answer to that either, it has been failing all this time.
const HANGS_AFTER: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const OUTAGE_WORTH_A_WARNING: Duration = Duration::from_secs(10);
const PARTS_IN_MEMORY: usize = 10;
/// Where clients turn last for credentials, on AWS, Google Cloud and Azure.
const METADATA_SERVICES: [&str; 3] = [
    "/latest/api/token",
    "/computeMetadata/",
    "/metadata/identity/",
];

pub(crate) trait Client: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Client for T {}

pub(crate) type Warn = Arc<dyn Fn(String) + Send + Sync>;

struct Policy {
    patience: Duration,
    /// Set for a running experiment, which also waits out refusals: its credentials may be renewed.
    warn: Option<Warn>,
    warned: bool,
    deadline: Option<Instant>,
}

pub(crate) struct Connection {
    client: Arc<dyn Client>,
    profile: Option<Arc<ProfileCredentials>>,
    /// Its own, so that hashing and encryption never delay the workers' sockets.
    runtime: Option<Runtime>,
    policy: Mutex<Policy>,
    /// How many tries have ended, well or badly, other than by a time-out.
    answers: AtomicU64,
    parts: (Sender<()>, Receiver<()>),
}

/// Leave to hold one part of a file in memory.
pub(super) struct PartPermit<'a>(&'a Receiver<()>);

impl Drop for PartPermit<'_> {
    fn drop(&mut self) {
        let _ = self.0.try_recv();
    }
}

impl Connection {
    pub fn open(remote: &Remote) -> Result<Self> {
        // It fails only if the program has chosen a provider already, and any will do.
        #[allow(deprecated, reason = "the other provider needs a large C library")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (client, profile) = client::build(remote)?;
        Ok(Self {
            client,
            profile,
            runtime: Some(runtime()?),
            policy: Mutex::new(Policy {
                patience: OPENING_PATIENCE,
                warn: None,
                warned: false,
                deadline: None,
            }),
            answers: AtomicU64::new(0),
            parts: crossbeam_channel::bounded(PARTS_IN_MEMORY),
        })
    }

    /// From now on, failures of any kind are retried for `patience`.
    pub fn persist(&self, patience: Duration, warn: Warn) {
        let mut policy = lock(&self.policy);
        policy.patience = patience;
        policy.warn = Some(warn);
    }

    /// From now on a failure is retried only briefly. Transfers that get on are left to finish.
    pub fn lose_patience(&self) {
        let mut policy = lock(&self.policy);
        policy.patience = policy.patience.min(LEAVING_PATIENCE);
    }

    /// Requests that are not through by then fail, those under way included.
    pub fn give_up_in(&self, time: Duration) {
        lock(&self.policy).deadline = Some(Instant::now() + time);
    }

    /// Puts off giving up, if that would be within `time`.
    pub fn allow(&self, time: Duration) {
        if let Some(deadline) = &mut lock(&self.policy).deadline {
            *deadline = (*deadline).max(Instant::now() + time);
        }
    }

    pub(super) fn part_permit(&self) -> PartPermit<'_> {
        let _ = self.parts.0.send(());
        PartPermit(&self.parts.1)
    }

    pub fn is_overdue(&self) -> bool {
        let deadline = lock(&self.policy).deadline;
        deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// `stop` takes effect between tries, so that no write can land after this returns.
    pub(super) fn call<T, F>(
        &self,
        describe: &dyn Fn() -> String,
        key: &Key,
        stop: &Stop,
        request: impl Fn(Arc<dyn Client>) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let (mut pause, mut time_out) = (Duration::from_millis(50), FIRST_TIME_OUT);
        let mut failing_since = None;
        while !stop.is_raised() {
            let started = Instant::now();
            let answer = self.try_once(request(self.client.clone()), key, time_out);
            let (problem, kind) = match answer {
                Ok(Ok(answer)) => {
                    lock(&self.policy).warned &= failing_since.is_none();
                    return Ok(answer);
                }
                Ok(Err(error)) => (explain(&error), Trouble::of(&error)),
                Err(silence) => {
                    time_out *= 2;
                    if silence >= HANGS_AFTER {
                        failing_since.get_or_insert(started);
                    }
                    ("the store did not answer in time".into(), Trouble::Passing)
                }
            };
            let problem = format!("cannot {}: {problem}{}", describe(), kind.remedy());
            let failing = failing_since.get_or_insert_with(Instant::now).elapsed();
            if self.is_overdue() || !self.bears(kind, failing, &problem) {
                return Err(StoreError::Remote(problem));
            }
            stop.wait(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(StoreError::Cancelled)
    }

    fn bears(&self, kind: Trouble, failing: Duration, problem: &str) -> bool {
        let mut policy = lock(&self.policy);
        let bearable = match kind {
            Trouble::Passing | Trouble::NoCredentials => true,
            Trouble::Refused => policy.warn.is_some(),
            Trouble::NoBucket | Trouble::Lasting => false,
        };
        if let (Trouble::Refused, Some(profile)) = (kind, &self.profile) {
            profile.forget();
        }
        if bearable && failing >= OUTAGE_WORTH_A_WARNING && !policy.warned {
            policy.warned = true;
            let seconds = policy.patience.as_secs();
            if let Some(warn) = &policy.warn {
                warn(format!(
                    "{problem}. Trials go on, and the store is retried for up to {seconds} s"
                ));
            }
        }
        bearable && failing < policy.patience
    }

    /// If it takes too long, gives for how long the store has answered nothing at all.
    fn try_once<T: Send + 'static>(
        &self,
        request: impl Future<Output = T> + Send + 'static,
        key: &Key,
        time_out: Duration,
    ) -> Result<T, Duration> {
        let (sender, answer) = crossbeam_channel::bounded(1);
        let runtime = self.runtime.as_ref().ok_or(Duration::ZERO)?;
        let task = runtime.spawn(async move { drop(sender.send(request.await)) });
        let (mut waited, mut probe) = (Duration::ZERO, None);
        let (mut silence, mut answers) = (Duration::ZERO, self.answers.load(Relaxed));
        let outcome = loop {
            let is_hopeless = silence >= HANGS_AFTER && silence >= lock(&self.policy).patience;
            if is_hopeless || waited >= time_out || self.is_overdue() {
                break Err(silence);
            }
            if silence >= PROBE_AFTER && probe.is_none() {
                let (client, key) = (self.client.clone(), key.clone());
                probe = Some(runtime.spawn(async move { drop(client.head(&key).await) }));
            }
            match answer.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                other => break other.inspect(|_| self.note_answer()).map_err(|_| silence),
            }
            if probe.take_if(|probe| probe.is_finished()).is_some() {
                self.note_answer();
            }
            // Counted in ticks, so that time for which this process was suspended is not.
            (waited, silence) = (waited + TICK, silence + TICK);
            if std::mem::replace(&mut answers, self.answers.load(Relaxed)) != answers {
                silence = Duration::ZERO;
            }
        };
        probe.iter().chain([&task]).for_each(|it| it.abort());
        outcome
    }

    fn note_answer(&self) {
        self.answers.fetch_add(1, Relaxed);
    }
}

pub(super) fn runtime() -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("tunery-bucket");
    builder.enable_all().build().map_err(no_thread)
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A plain drop would panic inside a caller's own runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[derive(Clone, Copy)]
enum Trouble {
    Passing,
    Refused,
    NoBucket,
    NoCredentials,
    Lasting,
}

impl Trouble {
    fn of(error: &Error) -> Self {
        // A failed listing is always `Generic`, so its status shows only in its text.
        let text = error.to_string();
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        match error {
            _ if is_missing_bucket(error) => Self::NoBucket,
            _ if says(&METADATA_SERVICES) => Self::NoCredentials,
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => Self::Refused,
            _ if says(&["401 Unauthorized", "403 Forbidden", "ExpiredToken"]) => Self::Refused,
            Error::Generic { .. } | Error::JoinError { .. } => Self::Passing,
            _ => Self::Lasting,
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Refused => "; check the credentials and what they permit",
            Self::NoBucket => "; the bucket does not exist, so create it or mend its name",
            Self::NoCredentials => {
                "; no credentials are set and this machine has no role, so give keys in the \
                 environment or in a profile"
            }
            Self::Passing | Self::Lasting => "",
        }
    }
}

pub(super) fn is_missing_bucket(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("NoSuchBucket") || text.contains("ContainerNotFound")
}

/// One line with the error's causes, less any query string, where a signature may be.
fn explain(error: &Error) -> String {
    let mut text = error.to_string();
    let mut cause = std::error::Error::source(error);
    while let Some(error) = cause {
        let more = error.to_string();
        if !text.contains(&more) {
            text = format!("{text}: {more}");
        }
        cause = error.source();
    }
    let words = text
        .split_whitespace()
        .map(|word| match word.split_once('?') {
            Some((address, _)) if address.contains("://") => address,
            _ => word,
        });
    let line = words.collect::<Vec<_>>().join(" ");
    // A server's XML answer can echo the request's key and token after its code and message.
    match line.split_once("</Message>") {
        Some((start, _)) => format!("{start}</Message>"),
        None => line,
    }
}
