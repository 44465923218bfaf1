//! The file that says who runs an experiment. It turns a second driver away politely; what keeps
//! the journal whole is fencing. An unreadable lease counts as absent.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Result, StoreError};
use crate::place::{LEASE, Place};
use crate::threads::{Background, lock};

const TERM_S: f64 = 30.0;
const RENEWAL: Duration = Duration::from_secs(5);

/// This process's writers that have ended but could not remove their leases.
static ABANDONED: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub writer: String,
    host: String,
    boot_id: String,
    /// Process ids mean something only within one container.
    pid_namespace: String,
    pid: u32,
    /// Tells the process from a later one with the same id.
    start_time: Option<u64>,
    expires: f64,
}

fn now() -> f64 {
    chrono::Utc::now().timestamp_millis() as f64 / 1e3
}

/// Whether a process is a zombie, and when it started, where there is a `/proc`.
fn process_status(pid: u32) -> Option<(bool, u64)> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()? == "Z", fields.nth(18)?.parse().ok()?))
}

impl Holder {
    fn this_process(writer: &str) -> Self {
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        Self {
            writer: writer.into(),
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            boot_id: boot_id.unwrap_or_default().trim().into(),
            pid_namespace: namespace.to_string_lossy().into(),
            pid: std::process::id(),
            start_time: process_status(std::process::id()).map(|status| status.1),
            expires: now() + TERM_S,
        }
    }

    /// Whoever runs the experiment now.
    pub fn of(place: &Place) -> Result<Option<Self>> {
        Ok(place.read(LEASE)?.and_then(|bytes| Self::live(&bytes)))
    }

    fn live(bytes: &[u8]) -> Option<Self> {
        let holder: Self = serde_json::from_slice(bytes).ok()?;
        (holder.expires > now() && !holder.is_known_dead()).then_some(holder)
    }

    fn is_known_dead(&self) -> bool {
        if lock(&ABANDONED).contains(&self.writer) {
            return true;
        }
        let here = Self::this_process("");
        if here.host != self.host {
            return false;
        }
        if here.boot_id != self.boot_id {
            return true;
        }
        if here.pid_namespace != self.pid_namespace {
            return false;
        }
        if let Some((zombie, started)) = process_status(self.pid) {
            return zombie || Some(started) != self.start_time;
        }
        let pid = i32::try_from(self.pid).ok();
        pid.and_then(rustix::process::Pid::from_raw)
            .is_none_or(|pid| {
                rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
            })
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

pub(crate) fn in_use(place: &Place, holder: Option<Holder>) -> StoreError {
    let holder = match holder {
        Some(Holder { pid, host, .. }) => format!(
            "process {pid} on {host}; stop that run or choose another name. If its machine is \
             gone, the experiment is free within {TERM_S} s"
        ),
        None => "a driver that started just now; choose another name".into(),
    };
    let location = place.location.to_string();
    StoreError::InUse { location, holder }
}

/// Held, and renewed, until it is dropped.
pub(crate) struct Lease {
    place: Place,
    writer: String,
    renewal: Option<Background>,
}

impl Lease {
    pub fn acquire(place: &Place, writer: &str) -> Result<Self> {
        let mine = Holder::this_process(writer).encode();
        let acquired = match place.read(LEASE)? {
            None => place.create(LEASE, mine)?,
            Some(old) => match Holder::live(&old) {
                Some(holder) => return Err(in_use(place, Some(holder))),
                None => take_over(place, &old, mine)?,
            },
        };
        // A file can land in a directory that a rival has set aside since its path was looked up.
        let is_in_place = || Holder::of(place).map(|it| it.is_some_and(|it| it.writer == writer));
        if !acquired || (place.bucket().is_none() && !is_in_place()?) {
            return Err(in_use(place, Holder::of(place)?));
        }
        let mut lease = Self {
            place: place.clone(),
            writer: writer.into(),
            renewal: None,
        };
        let (place, writer) = (place.clone(), writer.to_owned());
        lease.renewal = Some(Background::start("lease", move |stop| {
            let place = place.until(stop);
            while !stop.wait(RENEWAL) {
                // A store that fails is the journal's to report.
                if Holder::of(&place).is_ok_and(|it| it.is_none_or(|it| it.writer == writer)) {
                    let _ = place.write(LEASE, Holder::this_process(&writer).encode());
                }
            }
        })?);
        Ok(lease)
    }
}

/// Replaces a dead lease. Those who try at once race for a file named after it.
fn take_over(place: &Place, old: &[u8], mine: Vec<u8>) -> Result<bool> {
    let claim = format!("{LEASE}.after-{:08x}", crc32c::crc32c(old));
    let rival = || place.read(&claim).map(|it| Holder::live(&it?));
    if !place.create(&claim, mine.clone())? && rival()?.is_some() {
        return Ok(false);
    }
    let unchanged = place.read(LEASE)?.is_some_and(|bytes| bytes == old);
    if unchanged {
        place.write(LEASE, mine)?;
    }
    place.delete(&claim).map(|()| unchanged)
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(bucket) = self.place.bucket() {
            // A lease that cannot be removed expires.
            bucket.connection.give_up_in(Duration::from_millis(1500));
        }
        self.renewal = None;
        let removed = Holder::of(&self.place).and_then(|holder| match holder {
            Some(holder) if holder.writer == self.writer => self.place.delete(LEASE),
            _ => Ok(()),
        });
        if removed.is_err() {
            lock(&ABANDONED).push(self.writer.clone());
        }
    }
}
