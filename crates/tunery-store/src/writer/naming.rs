//! Takes a name for a new experiment. Whatever had the name is set aside whole.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::bucket::{Bucket, REQUESTS_AT_ONCE};
use crate::disk::{self, TEMPORARY};
use crate::error::{Doing, Result, StoreError};
use crate::lease::{Lease, in_use};
use crate::location::Location;
use crate::place::{JOURNAL, LEASE, METADATA_DIRECTORY, Medium, Place};
use crate::threads::map_parallel;

/// Gives the lease on an empty place, and where what was there has gone.
pub(super) fn take(place: &Place, writer: &str) -> Result<(Lease, Option<Location>)> {
    let lease = acquire(place, writer)?;
    if is_empty(place)? {
        return Ok((lease, None));
    }
    let aside = free_name(place);
    match &place.medium {
        Medium::Bucket(bucket) => {
            let aside = aside?;
            let target = aside.bucket().unwrap_or(bucket);
            move_objects(bucket, target)?;
            Ok((lease, Some(aside.location)))
        }
        Medium::Disk(root) => {
            let moved = aside.and_then(|aside| move_directory(root, aside));
            drop(lease);
            let aside = moved.inspect_err(|_| remove_if_empty(root))?;
            let lease = acquire(place, writer)?;
            match is_empty(place)? {
                true => Ok((lease, Some(aside))),
                false => Err(in_use(place, None)),
            }
        }
    }
}

fn acquire(place: &Place, writer: &str) -> Result<Lease> {
    let Medium::Disk(root) = &place.medium else {
        return Lease::acquire(place, writer);
    };
    let attempt = || {
        fs::create_dir_all(root.join(METADATA_DIRECTORY)).doing("create", root)?;
        Lease::acquire(place, writer)
    };
    match attempt() {
        // A rival has just set the directory aside, which happens once for a name. If that was
        // after `mkdir` had found it, the error says that something else is in its place.
        Err(StoreError::Io { source, .. })
            if matches!(
                source.kind(),
                ErrorKind::NotFound | ErrorKind::AlreadyExists
            ) =>
        {
            attempt()
        }
        outcome => outcome,
    }
}

fn is_lease(key: &str) -> bool {
    key.starts_with(LEASE) || key.contains(TEMPORARY)
}

fn is_empty(place: &Place) -> Result<bool> {
    let is_lease = |name: &String| is_lease(&format!("{METADATA_DIRECTORY}/{name}"));
    Ok(place.names("")?.iter().all(|it| it == METADATA_DIRECTORY)
        && place.names(METADATA_DIRECTORY)?.iter().all(is_lease))
}

fn free_name(place: &Place) -> Result<Place> {
    let location = &place.location;
    let Some(parent) = location.parent() else {
        return Err(StoreError::Invalid(format!(
            "{location} is not empty and cannot be set aside; give the experiment a name inside it"
        )));
    };
    let time = chrono::Local::now().format("%Y-%m-%d_%H-%M-%S");
    let mut name = format!("{}.before-{time}", location.name());
    let stem = name.clone();
    for number in 2.. {
        let aside = place.at(parent.join(&name))?;
        let is_taken = aside.location.as_local().is_some_and(Path::exists);
        if !is_taken && aside.names("")?.is_empty() {
            return Ok(aside);
        }
        name = format!("{stem}-{number}");
    }
    Err(in_use(place, None))
}

fn move_directory(root: &Path, aside: Place) -> Result<Location> {
    let (real, working) = (root.canonicalize(), std::env::current_dir());
    if matches!((real, working), (Ok(real), Ok(working)) if working.starts_with(&real)) {
        return Err(StoreError::Invalid(format!(
            "{} is not empty, and cannot be set aside since this program runs inside it; choose \
             another name or storage path",
            root.display()
        )));
    }
    let target = aside.location.as_local().unwrap_or(root);
    fs::rename(root, target).doing("set aside", root)?;
    disk::remove(&target.join(LEASE))?;
    remove_if_empty(target);
    Ok(aside.location)
}

/// Leaves no trace in a directory that was no experiment.
fn remove_if_empty(root: &Path) {
    let _ = fs::remove_dir(root.join(METADATA_DIRECTORY));
}

/// Deletes nothing until all is copied, and then the journal first: a crash leaves one whole
/// experiment at least, and never half of one.
fn move_objects(from: &Bucket, to: &Bucket) -> Result {
    let mut objects = from.list("")?;
    objects.retain(|object| !is_lease(&object.key));
    let (journal, rest): (Vec<_>, Vec<_>) = objects
        .into_iter()
        .partition(|object| object.key.starts_with(JOURNAL));
    for objects in [&rest, &journal] {
        map_parallel(objects, REQUESTS_AT_ONCE, |object| {
            match from.copy(&object.key, object.bytes, to, &object.key) {
                // An empty object that stands for a directory is listed under a key it lacks.
                Err(_) if object.bytes == 0 && from.size(&object.key)?.is_none() => Ok(()),
                other => other,
            }
        })?;
    }
    let keys = journal.into_iter().chain(rest).map(|object| object.key);
    from.delete(&keys.collect::<Vec<_>>())
}
