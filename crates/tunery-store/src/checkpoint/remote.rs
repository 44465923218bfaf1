//! A checkpoint in a bucket. Its manifest goes up last and is deleted first, so one that has a
//! manifest is whole.

use std::collections::HashMap;
use std::path::Path;

use super::manifest::{MANIFEST, METADATA, Manifest, damage};
use crate::bucket::{Bucket, Object};
use crate::disk;
use crate::error::Result;
use crate::threads::map_parallel;

pub(crate) const FILES_AT_ONCE: usize = 8;

pub(crate) fn upload(directory: &Path, to: &Bucket) -> Result {
    let manifest = match Manifest::read(directory) {
        // An earlier run uploaded it, and did not live to record that.
        Err(_) if !directory.exists() && to.size(MANIFEST)?.is_some() => return Ok(()),
        other => other?,
    };
    manifest.check_sizes(directory)?;
    map_parallel(&manifest.files, FILES_AT_ONCE, |file| {
        let path = directory.join(file.path.as_path());
        if file.is_metadata() && !path.exists() {
            return Ok(());
        }
        to.upload(&path, &file.path.key())
    })?;
    to.write(MANIFEST, manifest.encode().into())
}

/// Downloads and verifies the checkpoint that `objects` lists, into a directory that exists.
pub(crate) fn download(from: &Bucket, objects: &[Object], directory: &Path) -> Result<Manifest> {
    if objects.is_empty() {
        return Err(damage("it is missing from the store"));
    }
    let manifest = Manifest::decode(from.read(MANIFEST)?.as_deref())?;
    let sizes: HashMap<_, _> = objects.iter().map(|it| (&*it.key, it.bytes)).collect();
    for name in &manifest.directories {
        disk::ensure_directory(&directory.join(name.as_path()))?;
    }
    map_parallel(&manifest.files, FILES_AT_ONCE, |file| {
        if file.is_metadata() {
            return Ok(());
        }
        let (key, path) = (file.path.key(), directory.join(file.path.as_path()));
        file.check_size(sizes.get(&*key).copied())?;
        from.download(&key, file.bytes, &path)
    })?;
    if let Some(bytes) = sizes.get(METADATA) {
        from.download(METADATA, *bytes, &directory.join(METADATA))?;
    }
    manifest.verify(directory)?;
    manifest.restore_shape(directory)?;
    Ok(manifest)
}

pub(crate) fn delete(checkpoint: &Bucket) -> Result {
    let keys = checkpoint.list("")?.into_iter().map(|object| object.key);
    let (manifest, files): (Vec<_>, Vec<_>) = keys.partition(|key| key == MANIFEST);
    checkpoint.delete(&manifest)?;
    checkpoint.delete(&files)
}
