//! A prefix in an object store, behind blocking calls. Keys are relative to the prefix.

mod aws_profile;
mod client;
mod connection;
mod transfer;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{Error, ObjectMeta, ObjectStoreExt, PutMode};

pub use aws_profile::use_python;
use connection::{Client, Connection, is_missing_bucket};

use crate::error::{Result, StoreError};
use crate::location::{Address, Location, Remote};
use crate::threads::Stop;

/// How many small requests one job makes at once.
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Bucket {
    pub connection: Arc<Connection>,
    remote: Remote,
    stop: Stop,
}

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub key: String,
    pub bytes: u64,
}

fn if_present<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error @ Error::NotFound { .. }) if !is_missing_bucket(&error) => Ok(None),
        other => other.map(Some),
    }
}

impl Bucket {
    pub fn open(remote: &Remote) -> Result<Self> {
        Ok(Self {
            connection: Arc::new(Connection::open(remote)?),
            remote: remote.clone(),
            stop: Stop::default(),
        })
    }

    /// Another prefix of the same bucket.
    pub fn at(&self, remote: &Remote) -> Self {
        Self {
            remote: remote.clone(),
            ..self.clone()
        }
    }

    pub fn inside(&self, relative: &str) -> Self {
        let mut inner = self.clone();
        inner.remote.prefix = self.remote.key(relative);
        inner
    }

    /// The same, but its calls fail with `Cancelled` once `stop` is raised.
    pub fn until(&self, stop: &Stop) -> Self {
        Self {
            stop: stop.clone(),
            ..self.clone()
        }
    }

    fn full_key(&self, key: &str) -> Result<Key> {
        Key::parse(self.remote.key(key)).map_err(|_| {
            StoreError::Invalid(format!(
                "{key:?} cannot be the name of an object in a bucket"
            ))
        })
    }

    fn call<T, F>(
        &self,
        action: &str,
        key: &str,
        request: impl Fn(Arc<dyn Client>, Key) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let full = self.full_key(key)?;
        let location = || Location(Address::Remote(self.remote.clone())).join(key);
        let describe = || format!("{action} {}", location());
        let request = |client| request(client, full.clone());
        self.connection.call(&describe, &full, &self.stop, request)
    }

    pub fn read(&self, key: &str) -> Result<Option<Bytes>> {
        self.call("read", key, |client, key| async move {
            match if_present(client.get(&key).await)? {
                Some(found) => found.bytes().await.map(Some),
                None => Ok(None),
            }
        })
    }

    /// `range` must start inside the object.
    pub fn read_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.call("read", key, |client, key| {
            let range = range.clone();
            async move { if_present(client.get_range(&key, range).await) }
        })
    }

    pub fn size(&self, key: &str) -> Result<Option<u64>> {
        self.call("read", key, |client, key| async move {
            Ok(if_present(client.head(&key).await)?.map(|found| found.size))
        })
    }

    pub fn write(&self, key: &str, bytes: Bytes) -> Result {
        self.call("write", key, |client, key| {
            let bytes = bytes.clone();
            async move { client.put(&key, bytes.into()).await.map(drop) }
        })
    }

    /// Writes unless there is such an object. `bytes` must be unique to the caller: that is how a
    /// retry knows its own earlier try, whose answer was lost.
    pub fn create(&self, key: &str, bytes: Bytes) -> Result<bool> {
        self.call("write", key, |client, key| {
            let bytes = bytes.clone();
            async move {
                let put = client.put_opts(&key, bytes.clone().into(), PutMode::Create.into());
                match put.await {
                    Err(conflict @ (Error::AlreadyExists { .. } | Error::Precondition { .. })) => {
                        match if_present(client.get(&key).await)? {
                            Some(found) => Ok(found.bytes().await? == bytes),
                            None => Err(Error::Generic {
                                store: "object store",
                                source: conflict.into(),
                            }),
                        }
                    }
                    other => other.map(|_| true),
                }
            }
        })
    }

    pub fn delete(&self, keys: &[String]) -> Result {
        for batch in keys.chunks(1000) {
            let full = batch.iter().map(|key| self.full_key(key));
            let full = full.collect::<Result<Vec<_>>>()?;
            self.call("delete", &batch[0], |client, _| {
                let keys = futures::stream::iter(full.clone()).map(Ok).boxed();
                let answers = client.delete_stream(keys).map(if_present);
                answers.try_for_each(|_| async { Ok(()) })
            })?;
        }
        Ok(())
    }

    /// Every object under `directory`, with keys relative to that, in order.
    pub fn list(&self, directory: &str) -> Result<Vec<Object>> {
        self.list_after(directory, None)
    }

    pub fn list_after(&self, directory: &str, after: Option<&str>) -> Result<Vec<Object>> {
        let inner = self.inside(directory);
        let after = after.map(|key| inner.full_key(key)).transpose()?;
        let found: Vec<ObjectMeta> = inner.call("list", "", |client, prefix| {
            match &after {
                Some(after) => client.list_with_offset(Some(&prefix), after),
                None => client.list(Some(&prefix)),
            }
            .try_collect()
        })?;
        let object = |found: &ObjectMeta| {
            Some(Object {
                key: inner.relative(&found.location)?,
                bytes: found.size,
            })
        };
        let mut objects: Vec<_> = found.iter().filter_map(object).collect();
        objects.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(objects)
    }

    /// The names of the objects and prefixes directly under `directory`.
    pub fn names(&self, directory: &str) -> Result<Vec<String>> {
        let inner = self.inside(directory);
        let found = inner.call("list", "", |client, prefix| async move {
            client.list_with_delimiter(Some(&prefix)).await
        })?;
        let objects = found.objects.iter().map(|it| &it.location);
        let keys = objects.chain(&found.common_prefixes);
        Ok(keys.filter_map(|key| inner.relative(key)).collect())
    }

    /// `None` for the empty object that some tools write to stand for the directory itself.
    fn relative(&self, key: &Key) -> Option<String> {
        let rest = key.as_ref().strip_prefix(&self.remote.prefix)?;
        let rest = rest.trim_start_matches('/');
        (!rest.is_empty()).then(|| rest.into())
    }
}
