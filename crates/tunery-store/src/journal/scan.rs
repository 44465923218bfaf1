//! Decodes a stretch of a segment on several threads, and hands the lines over in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;

use bytes::Bytes;
use crossbeam_channel::{Sender, bounded, unbounded};
use tunery_core::record::Transaction;

use super::line::{self, Fault};
use super::segment::Segment;
use crate::error::Result;
use crate::threads::no_thread;

/// Small enough that what a block decodes to is still in the cache when it is applied.
const BLOCK_BYTES: u64 = 128 << 10;
const MOST_THREADS: usize = 6;

pub(super) struct Line {
    pub bytes: u64,
    pub content: Result<Transaction, Fault>,
}

fn decode(mut block: &[u8]) -> Vec<Line> {
    let mut lines = Vec::with_capacity(block.len() / 200);
    while !block.is_empty() {
        let length = memchr::memchr(b'\n', block).map_or(block.len(), |end| end + 1);
        lines.push(Line {
            bytes: length as u64,
            content: line::decode(&block[..length]),
        });
        block = &block[length..];
    }
    lines
}

pub(super) fn scan(
    segment: &Segment,
    mut range: Range<u64>,
    mut each: impl FnMut(Line) -> Result,
) -> Result {
    if range.end - range.start <= 2 * BLOCK_BYTES {
        return decode(&segment.read(range)?).into_iter().try_for_each(each);
    }
    let threads = thread::available_parallelism().map_or(1, |it| it.get().min(MOST_THREADS));
    thread::scope(|scope| {
        let (blocks, queue) = unbounded::<(Bytes, Sender<Vec<Line>>)>();
        for _ in 0..threads {
            let queue = queue.clone();
            let work = move || {
                for (block, answer) in queue {
                    let _ = answer.send(decode(&block));
                }
            };
            let started = thread::Builder::new().spawn_scoped(scope, work);
            started.map_err(no_thread)?;
        }
        let mut under_way = VecDeque::new();
        loop {
            while !range.is_empty() && under_way.len() < 3 * threads {
                let block = segment.read_lines(range.clone(), BLOCK_BYTES)?;
                range.start += block.len() as u64;
                let (answer, lines) = bounded(1);
                let _ = blocks.send((block, answer));
                under_way.push_back(lines);
            }
            // A decoder that panicked takes the whole scope with it.
            match under_way.pop_front().and_then(|lines| lines.recv().ok()) {
                Some(lines) => lines.into_iter().try_for_each(&mut each)?,
                None => return Ok(()),
            }
        }
    })
}
