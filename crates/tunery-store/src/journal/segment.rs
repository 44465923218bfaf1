//! The journal's numbered files, as they were when they were opened.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;

use super::line::{Header, Seal};
use crate::error::{Doing, Result, StoreError};
use crate::place::{JOURNAL, Medium, Place};
use crate::threads::map_parallel;

/// Smaller files are read whole, so that a journal of many segments holds few files open.
const SMALL_BYTES: u64 = 256 << 10;
/// A long run leaves thousands of small segments in a bucket.
const SEGMENTS_AT_ONCE: usize = 64;

pub(crate) fn file_name(number: u32) -> String {
    format!("{number:08}.jsonl")
}

pub(crate) fn key(number: u32) -> String {
    format!("{JOURNAL}/{}", file_name(number))
}

/// Writes a whole segment at once, as a bucket needs it. `None` if its number is taken.
pub(crate) fn create(
    place: &Place,
    number: u32,
    header: &Header,
    lines: &[u8],
) -> Result<Option<Seal>> {
    let mut content = Vec::with_capacity(lines.len() + 200);
    header.encode(&mut content);
    content.extend_from_slice(lines);
    let seal = Seal {
        segment: number,
        bytes: content.len() as u64,
    };
    Ok(place.create(&key(number), content)?.then_some(seal))
}

/// The numbers of an experiment's segments from `first` on, in order.
pub(crate) fn numbers(place: &Place, first: u32) -> Result<Vec<u32>> {
    let names = match place.bucket() {
        Some(bucket) if first > 1 => {
            let objects = bucket.list_after(JOURNAL, Some(&file_name(first - 1)))?;
            objects.into_iter().map(|object| object.key).collect()
        }
        _ => place.names(JOURNAL)?,
    };
    let number = |name: &String| {
        let number = name.strip_suffix(".jsonl")?.parse().ok()?;
        (number >= first && file_name(number) == *name).then_some(number)
    };
    Ok(names.iter().filter_map(number).collect())
}

enum Content {
    Memory(Bytes),
    /// It stays readable when the experiment is moved or deleted.
    File(File),
}

pub(crate) struct Segment {
    pub number: u32,
    /// For messages.
    pub name: String,
    pub bytes: u64,
    content: Content,
}

impl Segment {
    pub fn in_memory(number: u32, name: String, content: Bytes) -> Self {
        Self {
            number,
            name,
            bytes: content.len() as u64,
            content: Content::Memory(content),
        }
    }

    pub fn open(place: &Place, number: u32) -> Result<Option<Self>> {
        let name = place.location.join(&key(number)).to_string();
        let Medium::Disk(root) = &place.medium else {
            let content = place.read(&key(number))?;
            return Ok(content.map(|content| Self::in_memory(number, name, content)));
        };
        let path = root.join(key(number));
        let Some(file) = File::open(&path).if_present("read", &path)? else {
            return Ok(None);
        };
        let mut segment = Self {
            number,
            name,
            bytes: file.metadata().doing("read", &path)?.len(),
            content: Content::File(file),
        };
        if segment.bytes <= SMALL_BYTES {
            segment.content = Content::Memory(segment.read(0..segment.bytes)?);
        }
        Ok(Some(segment))
    }

    pub fn open_from(place: &Place, first: u32) -> Result<Vec<Self>> {
        let at_once = place.bucket().map_or(1, |_| SEGMENTS_AT_ONCE);
        let numbers = numbers(place, first)?;
        let opened = map_parallel(&numbers, at_once, |number| Self::open(place, *number))?;
        Ok(opened.into_iter().flatten().collect())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = range.start.min(self.bytes) as usize..range.end.min(self.bytes) as usize;
        match &self.content {
            Content::Memory(content) => Ok(content.slice(range)),
            Content::File(file) => {
                let mut part = vec![0; range.len()];
                file.read_exact_at(&mut part, range.start as u64)
                    .doing("read", Path::new(&self.name))?;
                Ok(part.into())
            }
        }
    }

    /// Whole lines from the start of `range`, about `size` bytes of them; or else all that is left.
    pub fn read_lines(&self, range: Range<u64>, mut size: u64) -> Result<Bytes> {
        loop {
            let end = range.end.min(range.start + size);
            let block = self.read(range.start..end)?;
            match memchr::memrchr(b'\n', &block) {
                _ if end == range.end => return Ok(block),
                Some(last) => return Ok(block.slice(..=last)),
                None => size *= 4,
            }
        }
    }

    pub fn damaged(&self, line: u64, problem: impl Into<String>) -> StoreError {
        StoreError::Damaged {
            file: self.name.clone(),
            line,
            problem: problem.into(),
        }
    }
}
