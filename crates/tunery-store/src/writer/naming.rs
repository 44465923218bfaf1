//! Takes a name for a new experiment. Whatever had the name is set aside whole.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::bucket::{Bucket, REQUESTS_AT_ONCE};
use crate::disk::{self, TEMPORARY};
use crate::error::{Doing, Result, StoreError};
use crate::lease::{Holder, Lease, in_use};
use crate::location::Location;
use crate::place::{JOURNAL, LEASE, METADATA_DIRECTORY, Medium, Place};
use crate::threads::map_parallel;

/// How many levels down a disk is searched for live experiments.
const DEEPEST_EXPERIMENT: usize = 4;

/// Gives the lease on an empty place, and where what was there has gone.
pub(super) fn take(place: &Place, writer: &str) -> Result<(Lease, Option<Location>)> {
    let lease = acquire(place, writer)?;
    if is_empty(place)? {
        return Ok((lease, None));
    }
    let aside = refuse_live_inside(place).and_then(|()| free_name(place));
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

/// One run's name may be another's storage path.
fn refuse_live_inside(place: &Place) -> Result {
    let mut inner = Vec::new();
    match &place.medium {
        Medium::Disk(root) => find_leases(root, "", DEEPEST_EXPERIMENT, &mut inner),
        Medium::Bucket(bucket) => {
            let (objects, lease) = (bucket.list("")?, format!("/{LEASE}"));
            let directories = objects.iter().filter_map(|it| it.key.strip_suffix(&lease));
            inner.extend(directories.map(str::to_owned));
        }
    }
    for relative in inner {
        let inner = place.at(place.location.join(&relative))?;
        if let Some(holder) = Holder::of(&inner)? {
            return Err(in_use(&inner, Some(holder)));
        }
    }
    Ok(())
}

/// Adds the directories under `root` that hold a lease. Trials' directories are not entered.
fn find_leases(root: &Path, prefix: &str, levels: usize, found: &mut Vec<String>) {
    let directory = root.join(prefix);
    let goes_on = levels > 1 && !directory.join(JOURNAL).exists();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let relative = format!("{prefix}{}/", entry.file_name().to_string_lossy());
            if goes_on {
                find_leases(root, &relative, levels - 1, found);
            }
            found.extend(entry.path().join(LEASE).exists().then_some(relative));
        }
    }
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
