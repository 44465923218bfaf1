//! Single files and whole directories of any store, for those who hold only a location.

use std::fs;
use std::path::Path;

use crate::bucket::{Bucket, Object};
use crate::checkpoint::manifest::{MANIFEST, Manifest};
use crate::checkpoint::remote::{self, FILES_AT_ONCE};
use crate::checkpoint::staging::copy_tree;
use crate::disk;
use crate::error::{Doing, Result, StoreError};
use crate::experiment::Experiment;
use crate::location::Location;
use crate::place::{Medium, Place, blob_key, confined};
use crate::threads::map_parallel;
use crate::writer::spool::{has_unsent_run, unsent_blob};

/// A blob that an experiment's driver stored, such as its table of Python objects.
pub fn read_blob(experiment: &Location, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
    let (place, key) = (Place::open(experiment)?, blob_key(name)?);
    match unsent_blob(&place, name)? {
        None => Ok(place.read(&key)?.map(Vec::from)),
        newer => Ok(newer),
    }
}

/// How many runs a resume on this machine would come after.
pub fn count_runs(experiment: &Location) -> Result<u32, StoreError> {
    let stored = Experiment::open(experiment)?;
    Ok(stored.state().runs + u32::from(has_unsent_run(stored.place()?)?))
}

fn directory_of(file: &Location) -> Result<Place> {
    let not_a_file = || StoreError::Invalid(format!("{file} is not the name of a file"));
    Place::open(&file.parent().ok_or_else(not_a_file)?)
}

/// A whole file; `None` if it is missing.
pub fn read_file(file: &Location) -> Result<Option<Vec<u8>>, StoreError> {
    Ok(directory_of(file)?.read(file.name())?.map(Vec::from))
}

/// Replaces a file at one stroke.
pub fn write_file(file: &Location, bytes: Vec<u8>) -> Result<(), StoreError> {
    directory_of(file)?.write_durably(file.name(), bytes)
}

/// Copies the files of a directory into `to`. A checkpoint from a bucket is verified on the way.
pub fn download(directory: &Location, to: &Path) -> Result<(), StoreError> {
    let missing = || Err(StoreError::NotFound(directory.to_string()));
    let bucket = match Place::open(directory)?.medium {
        Medium::Disk(from) if from.is_dir() => return copy_tree(&from, to),
        Medium::Disk(_) => return missing(),
        Medium::Bucket(bucket) => bucket,
    };
    let objects = bucket.list("")?;
    if objects.is_empty() {
        return missing();
    }
    fs::create_dir_all(to).doing("create", to)?;
    if !objects.iter().any(|object| object.key == MANIFEST) {
        return download_objects(&bucket, &objects, to);
    }
    remote::download(&bucket, &objects, to)
        .map(drop)
        .map_err(|error| naming(directory, error))
}

/// Checks every byte of a checkpoint on a disk, if it has a manifest.
pub fn verify_local(checkpoint: &Location) -> Result<(), StoreError> {
    let Some(directory) = checkpoint
        .as_local()
        .filter(|it| it.join(MANIFEST).exists())
    else {
        return Ok(());
    };
    let verified = Manifest::read(directory).and_then(|it| it.verify(directory));
    verified.map_err(|error| naming(checkpoint, error))
}

fn naming(checkpoint: &Location, error: StoreError) -> StoreError {
    match error {
        StoreError::DamagedCheckpoint(problem) => StoreError::DamagedCheckpoint(format!(
            "the checkpoint {checkpoint} is damaged: {problem}. If it was changed on purpose, \
             delete its {MANIFEST}"
        )),
        other => other,
    }
}

fn download_objects(bucket: &Bucket, objects: &[Object], to: &Path) -> Result {
    for object in objects {
        let path = to.join(confined(&object.key)?);
        fs::create_dir_all(disk::parent(&path)).doing("create", &path)?;
    }
    map_parallel(objects, FILES_AT_ONCE, |object| {
        let path = to.join(&object.key);
        // Some tools write an empty object for each directory.
        if object.bytes == 0 && path.is_dir() {
            return Ok(());
        }
        bucket.download(&object.key, object.bytes, &path)
    })
    .map(drop)
}
