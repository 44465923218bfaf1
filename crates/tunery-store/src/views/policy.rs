//! PBT's policy files, written afresh from the journal as a run ends.

use std::collections::BTreeMap;

use tunery_core::ids::TrialId;
use tunery_core::scheduler::policy::{GLOBAL_FILE, Row, policy_file};
use tunery_core::state::{ExperimentState, Trial};

use super::{Board, json};
use crate::disk;
use crate::error::Result;
use crate::experiment::replay;
use crate::journal::segment::Segment;
use crate::threads::Stop;

pub(super) fn write(board: &Board, state: &ExperimentState) -> Result {
    if !state.trials.iter().any(has_exploited) {
        return Ok(());
    }
    let (place, directory) = (&board.shared.place, &board.shared.directory);
    board
        .journal
        .wait_for(board.journal.appended(), &Stop::default())?;
    let mut lines: Vec<Vec<u8>> = Vec::new();
    // For each line the one before it in its lineage, and for each trial its last line.
    let mut parents: Vec<Option<usize>> = Vec::new();
    let mut last: BTreeMap<TrialId, usize> = BTreeMap::new();
    let segments = Segment::open_from(place, 1)?;
    replay(&place.location, segments, None, &mut |state, _, record| {
        if let Some(row) = Row::of(state, record) {
            let mut line = Vec::new();
            json::value(&row.fields, None, &mut line);
            line.push(b'\n');
            parents.push(last.get(&row.donor).copied());
            last.insert(row.trial, lines.len());
            lines.push(line);
        }
    })?;
    for (trial, index) in last {
        let lineage = std::iter::successors(Some(index), |index| parents[*index]);
        let mut policy: Vec<&[u8]> = lineage.map(|index| lines[index].as_slice()).collect();
        policy.reverse();
        disk::replace(&directory.join(policy_file(state, trial)), &policy.concat())?;
    }
    if lines.is_empty() {
        return Ok(());
    }
    disk::replace(&directory.join(GLOBAL_FILE), &lines.concat())
}

fn has_exploited(trial: &Trial) -> bool {
    let mut sources = trial.attempts.iter().filter_map(|attempt| attempt.source);
    sources.any(|source| source.trial != trial.id)
}
