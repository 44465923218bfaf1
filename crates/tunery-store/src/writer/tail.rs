//! The end of the journal, which one writer owns: the file that it appends to on a disk, or the
//! next number in a bucket. Whoever creates the next segment takes it over.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::disk;
use crate::error::{Doing, Result, StoreError};
use crate::journal::cursor::read_header;
use crate::journal::segment::{self, Segment};
use crate::journal::{Header, Seal};
use crate::lease::in_use;
use crate::place::{Medium, Place};
use crate::threads::lock;

/// Shorter than a lease, so no new run can have moved the journal aside in this time.
const TRUSTED_FOR: Duration = Duration::from_secs(15);

pub(crate) struct Tail {
    place: Place,
    writer: String,
    end: End,
}

enum End {
    File {
        file: File,
        path: PathBuf,
        successor: PathBuf,
    },
    /// The last segment that this writer made, and when it was last seen to be there.
    Object(Mutex<(Seal, SystemTime)>),
}

impl Tail {
    /// Creates segment `number`, which fences off the writer before. `follows` then says where the
    /// journal ends: it is asked once nothing more can be made durable behind it.
    pub fn claim(
        place: &Place,
        writer: &str,
        number: u32,
        follows: impl FnOnce() -> Result<Option<Seal>>,
    ) -> Result<Self> {
        let header = || follows().map(|follows| Header::new(writer, follows));
        let end = match &place.medium {
            Medium::Disk(root) => {
                let path = root.join(segment::key(number));
                let mut file = match File::options().append(true).create_new(true).open(&path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                        return Err(in_use(place, None));
                    }
                    other => other.doing("create", &path)?,
                };
                let mut line = Vec::new();
                header()?.encode(&mut line);
                file.write_all(&line).doing("write", &path)?;
                let successor = root.join(segment::key(number + 1));
                End::File {
                    file,
                    path,
                    successor,
                }
            }
            Medium::Bucket(_) => {
                let seal = segment::create(place, number, &header()?, &[])?;
                let seal = seal.ok_or_else(|| in_use(place, None))?;
                End::Object(Mutex::new((seal, SystemTime::now())))
            }
        };
        Ok(Self {
            place: place.clone(),
            writer: writer.into(),
            end,
        })
    }

    /// Whether a write only goes as far as the operating system, until it is synced.
    pub fn is_file(&self) -> bool {
        matches!(self.end, End::File { .. })
    }

    pub fn write(&self, lines: &[u8]) -> Result {
        let last = match &self.end {
            _ if lines.is_empty() => return Ok(()),
            End::File { file, path, .. } => return (&*file).write_all(lines).doing("write", path),
            End::Object(last) => last,
        };
        let follows = self.confirm_last(&self.place, last)?;
        let (header, started) = (Header::new(&self.writer, Some(follows)), SystemTime::now());
        let seal = segment::create(&self.place, follows.segment + 1, &header, lines)?;
        *lock(last) = (seal.ok_or_else(|| self.lost())?, started);
        Ok(())
    }

    /// Makes all that was written durable, and sees that it still counts.
    pub fn sync(&self) -> Result {
        match &self.end {
            End::File { file, path, .. } => {
                file.sync_data().doing("write", path)?;
                self.check(&self.place)
            }
            End::Object(_) => Ok(()),
        }
    }

    /// Makes the new segment's name durable, with those of the directories above it.
    pub fn sync_name(&self) -> Result {
        let End::File { path, .. } = &self.end else {
            return Ok(());
        };
        let mut directories = path.ancestors().skip(1);
        directories.by_ref().take(3).try_for_each(disk::sync)?;
        // What holds the experiment need not be readable.
        directories.take(2).for_each(|it| drop(disk::sync(it)));
        Ok(())
    }

    /// Fails if there is a successor, or if the journal is no longer in its place.
    pub fn check(&self, place: &Place) -> Result {
        self.require(match &self.end {
            End::File {
                file,
                path,
                successor,
            } => is_in_place(file, path)? && !successor.try_exists().doing("read", successor)?,
            End::Object(last) => {
                let next = self.confirm_last(place, last)?.segment + 1;
                self.is_mine(place, next)? != Some(false)
            }
        })
    }

    fn confirm_last(&self, place: &Place, last: &Mutex<(Seal, SystemTime)>) -> Result<Seal> {
        let (seal, seen) = *lock(last);
        if !seen.elapsed().is_ok_and(|age| age < TRUSTED_FOR) {
            self.require(self.is_mine(place, seal.segment)? == Some(true))?;
            lock(last).1 = SystemTime::now();
        }
        Ok(seal)
    }

    fn is_mine(&self, place: &Place, number: u32) -> Result<Option<bool>> {
        let is_mine = |segment: Segment| match read_header(&segment) {
            Ok(Some((header, _))) => header.writer == self.writer,
            _ => false,
        };
        Ok(Segment::open(place, number)?.map(is_mine))
    }

    fn require(&self, owned: bool) -> Result {
        owned.then_some(()).ok_or_else(|| self.lost())
    }

    fn lost(&self) -> StoreError {
        StoreError::Superseded(self.place.location.to_string())
    }
}

fn is_in_place(file: &File, path: &Path) -> Result<bool> {
    // Opening the directory makes an NFS client drop what it remembers of the names in it.
    let _ = File::open(disk::parent(path));
    let own = file.metadata().doing("read", path)?;
    let named = fs::metadata(path).if_present("read", path)?;
    Ok(named.is_some_and(|named| (named.dev(), named.ino()) == (own.dev(), own.ino())))
}
