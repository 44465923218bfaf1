//! A location that is open for use: small files, read and written alike on a disk and in a bucket.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use crate::bucket::Bucket;
use crate::disk;
use crate::error::{Doing, Result, StoreError};
use crate::location::{Address, Location};
use crate::threads::Stop;

/// Holds all of an experiment that is not a trial's. No trial's directory may have this name.
pub const METADATA_DIRECTORY: &str = ".tunery";
pub(crate) const JOURNAL: &str = ".tunery/journal";
pub(crate) const BLOBS: &str = ".tunery/blobs";
pub(crate) const REQUESTS: &str = ".tunery/requests";
pub(crate) const LEASE: &str = ".tunery/lease.json";

#[derive(Clone)]
pub(crate) struct Place {
    pub location: Location,
    pub medium: Medium,
}

#[derive(Clone)]
pub(crate) enum Medium {
    Disk(PathBuf),
    Bucket(Bucket),
}

/// Refuses a path that could lead out of the directory that it is joined to.
pub(crate) fn confined(relative: &str) -> Result<&str> {
    let mut parts = Path::new(relative).components();
    if !relative.is_empty() && parts.all(|part| matches!(part, Component::Normal(_))) {
        return Ok(relative);
    }
    let problem = format!("{relative:?} is not a path inside the experiment's directory");
    Err(StoreError::Invalid(problem))
}

pub(crate) fn blob_key(name: &str) -> Result<String> {
    Ok(format!("{BLOBS}/{}", confined(name)?))
}

impl Place {
    pub fn open(location: &Location) -> Result<Self> {
        let medium = match &location.0 {
            Address::Local(path) => Medium::Disk(path.clone()),
            Address::Remote(remote) => Medium::Bucket(Bucket::open(remote)?),
        };
        let location = location.clone();
        Ok(Self { location, medium })
    }

    /// Another location of the same store.
    pub fn at(&self, location: Location) -> Result<Self> {
        let (Some(bucket), Address::Remote(remote)) = (self.bucket(), &location.0) else {
            return Self::open(&location);
        };
        let medium = Medium::Bucket(bucket.at(remote));
        Ok(Self { location, medium })
    }

    pub fn until(&self, stop: &Stop) -> Self {
        let mut place = self.clone();
        if let Medium::Bucket(bucket) = &mut place.medium {
            *bucket = bucket.until(stop);
        }
        place
    }

    pub fn bucket(&self) -> Option<&Bucket> {
        match &self.medium {
            Medium::Disk(_) => None,
            Medium::Bucket(bucket) => Some(bucket),
        }
    }

    pub fn read(&self, key: &str) -> Result<Option<Bytes>> {
        match &self.medium {
            Medium::Disk(root) => {
                let path = root.join(key);
                Ok(fs::read(&path).if_present("read", &path)?.map(Bytes::from))
            }
            Medium::Bucket(bucket) => bucket.read(key),
        }
    }

    pub fn size(&self, key: &str) -> Result<Option<u64>> {
        match &self.medium {
            Medium::Disk(root) => {
                let path = root.join(key);
                let found = fs::metadata(&path).if_present("read", &path)?;
                Ok(found.filter(fs::Metadata::is_file).map(|it| it.len()))
            }
            Medium::Bucket(bucket) => bucket.size(key),
        }
    }

    /// Up to `limit` bytes from `offset` on.
    pub fn read_part(&self, key: &str, offset: u64, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some(size) = self.size(key)? else {
            return Ok(None);
        };
        let range = offset..size.min(offset.saturating_add(limit as u64));
        match &self.medium {
            _ if range.is_empty() => Ok(Some(Vec::new())),
            Medium::Disk(root) => {
                let (path, mut part) = (root.join(key), Vec::new());
                let read = File::open(&path).and_then(|mut file| {
                    file.seek(SeekFrom::Start(offset))?;
                    file.take(range.end - offset).read_to_end(&mut part)
                });
                Ok(read.if_present("read", &path)?.map(|_| part))
            }
            Medium::Bucket(bucket) => Ok(bucket.read_range(key, range)?.map(Vec::from)),
        }
    }

    /// Replaces a file at one stroke. On a disk, its directory must exist.
    pub fn write(&self, key: &str, bytes: Vec<u8>) -> Result {
        match &self.medium {
            Medium::Disk(root) => disk::replace(&root.join(key), &bytes),
            Medium::Bucket(bucket) => bucket.write(key, bytes.into()),
        }
    }

    pub fn write_durably(&self, key: &str, bytes: Vec<u8>) -> Result {
        match &self.medium {
            Medium::Disk(root) => disk::replace_durably(&root.join(key), &bytes),
            Medium::Bucket(bucket) => bucket.write(key, bytes.into()),
        }
    }

    /// Of all who try, one gets `true`.
    pub fn create(&self, key: &str, bytes: Vec<u8>) -> Result<bool> {
        match &self.medium {
            Medium::Disk(root) => disk::create_whole(&root.join(key), &bytes),
            Medium::Bucket(bucket) => bucket.create(key, bytes.into()),
        }
    }

    pub fn delete(&self, key: &str) -> Result {
        match &self.medium {
            Medium::Disk(root) => disk::remove(&root.join(key)),
            Medium::Bucket(bucket) => bucket.delete(&[key.into()]),
        }
    }

    /// What is directly in a directory, in order.
    pub fn names(&self, directory: &str) -> Result<Vec<String>> {
        let mut names = match &self.medium {
            Medium::Disk(root) => {
                let names = disk::names(&root.join(directory))?.into_iter();
                names.map(|it| it.to_string_lossy().into_owned()).collect()
            }
            Medium::Bucket(bucket) => bucket.names(directory)?,
        };
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}
