//! An experiment for those who only read it, live or finished. It never unpickles, and it writes
//! nothing but requests.

use std::sync::{Arc, Mutex, OnceLock};

use tunery_core::ids::{AttemptId, Time, TrialId};
use tunery_core::record::Record;
use tunery_core::request::Request;
use tunery_core::result::TrialResult;
use tunery_core::state::ExperimentState;

use crate::bucket::REQUESTS_AT_ONCE;
use crate::error::{Result, StoreError};
use crate::journal::cursor::{Advance, Cursor, Visit};
use crate::journal::history::Histories;
use crate::journal::segment::{self, Segment};
use crate::lease::Holder;
use crate::location::Location;
use crate::place::{Place, confined};
use crate::requests;
use crate::threads::{lock, map_parallel};

pub struct Experiment {
    location: Location,
    place: OnceLock<Place>,
    state: ExperimentState,
    /// `None` if the state was handed over rather than read.
    cursor: Option<Cursor>,
    /// For such a state: its local segments until a history is asked for, and their index after.
    unread: Mutex<Vec<Segment>>,
    histories: OnceLock<Histories>,
}

/// Reads a whole journal, leaving runs after `last_run` out of the histories.
pub(crate) fn replay(
    location: &Location,
    segments: Vec<Segment>,
    last_run: Option<u32>,
    visit: &mut Visit,
) -> Result<(Cursor, ExperimentState)> {
    let (mut cursor, mut state) = (Cursor::default(), ExperimentState::default());
    cursor.histories.last_run = last_run;
    cursor.advance(segments, &mut state, visit)?;
    if state.runs > 0 {
        return Ok((cursor, state));
    }
    Err(StoreError::NoExperiment(match cursor.torn {
        Some(_) => format!("{location}: its journal is cut short before its first record"),
        None => location.to_string(),
    }))
}

/// Whether the journal has more than a header. Whether that is sound is for a reader to say.
pub(crate) fn has_journal(place: &Place) -> Result<bool> {
    let Some(&first) = segment::numbers(place, 1)?.first() else {
        return Ok(false);
    };
    let start = place.read_part(&segment::key(first), 0, 1024)?;
    let start = start.unwrap_or_default();
    let has_records = start.trim_ascii_end().contains(&b'\n') || start.len() == 1024;
    Ok(has_records || !segment::numbers(place, first + 1)?.is_empty())
}

fn confirm_same(location: &Location, stored: &ExperimentState, created: Time) -> Result<()> {
    if stored.created == created {
        return Ok(());
    }
    Err(StoreError::Invalid(format!(
        "a newer run has taken the name {location}; open the directory that this experiment was \
         moved to"
    )))
}

impl Experiment {
    pub fn exists(location: &Location) -> Result<bool, StoreError> {
        has_journal(&Place::open(location)?)
    }

    /// The experiments directly inside a directory, by name.
    pub fn list(location: &Location) -> Result<Vec<Location>, StoreError> {
        let place = Place::open(location)?;
        let at_once = place.bucket().map_or(1, |_| REQUESTS_AT_ONCE);
        let found = map_parallel(&place.names("")?, at_once, |name| {
            let inner = place.at(location.join(name))?;
            match has_journal(&inner) {
                // Such as `lost+found`, or somebody else's.
                Err(StoreError::Io { .. }) => Ok(None),
                other => Ok(other?.then_some(inner.location)),
            }
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn open(location: &Location) -> Result<Self, StoreError> {
        Self::open_with(location, &mut |_, _, _| {})
    }

    /// Shows `visit` each record, with the state that it has just led to.
    pub fn open_with(
        location: &Location,
        visit: &mut dyn FnMut(&ExperimentState, Time, &Record),
    ) -> Result<Self, StoreError> {
        let mut experiment = Self::unread(location, ExperimentState::default(), Vec::new());
        experiment.refresh(visit)?;
        Ok(experiment)
    }

    /// Takes the state that a writer ended with. The journal is read when a history is first asked
    /// for.
    pub fn from_state(location: &Location, state: ExperimentState) -> Self {
        // Opened now, a local journal outlives the temporary directory that it may be in.
        let open = || Segment::open_from(&Place::open(location).ok()?, 1).ok();
        let segments = location.as_local().and_then(|_| open());
        Self::unread(location, state, segments.unwrap_or_default())
    }

    fn unread(location: &Location, state: ExperimentState, segments: Vec<Segment>) -> Self {
        Self {
            location: location.clone(),
            place: OnceLock::new(),
            state,
            cursor: None,
            unread: Mutex::new(segments),
            histories: OnceLock::new(),
        }
    }

    pub(crate) fn place(&self) -> Result<&Place> {
        if let Some(place) = self.place.get() {
            return Ok(place);
        }
        let place = Place::open(&self.location)?;
        Ok(self.place.get_or_init(|| place))
    }

    /// Reads what is new, and says whether there was any.
    ///
    /// If what was read before no longer holds (a new run took the name, say), `visit` sees the
    /// journal from its first record again: a `RunStarted` with `state.runs == 1`.
    pub fn refresh(
        &mut self,
        visit: &mut dyn FnMut(&ExperimentState, Time, &Record),
    ) -> Result<bool, StoreError> {
        let place = self.place()?.clone();
        if let Some(cursor) = &self.cursor {
            let segments = Segment::open_from(&place, cursor.first_needed())?;
            // After an error the state is part way through a segment, so the cursor is void.
            if let Some(mut cursor) = self.cursor.take() {
                let advance = cursor.advance(segments, &mut self.state, visit)?;
                self.cursor = Some(cursor);
                if advance != Advance::Diverged {
                    return Ok(advance == Advance::More);
                }
            }
        }
        let segments = Segment::open_from(&place, 1)?;
        let (cursor, state) = replay(&self.location, segments, None, visit)?;
        (self.cursor, self.state) = (Some(cursor), state);
        (self.unread, self.histories) = Default::default();
        Ok(true)
    }

    /// Fails unless what was read is the experiment that began at `created`.
    pub fn confirm_same(&self, created: Time) -> Result<(), StoreError> {
        confirm_same(&self.location, &self.state, created)
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn state(&self) -> &ExperimentState {
        &self.state
    }

    /// Whether a driver is running it now.
    pub fn is_live(&self) -> bool {
        matches!(self.place().and_then(Holder::of), Ok(Some(_)))
    }

    /// What was lost at the journal's end, if a crash cut it short.
    pub fn torn_tail(&self) -> Option<String> {
        let torn = self.cursor.as_ref()?.torn.clone();
        torn.filter(|_| !self.is_live())
    }

    /// A trial's results, each iteration once: a retry's replace those after its checkpoint.
    pub fn history(
        &self,
        trial: TrialId,
    ) -> Result<Vec<(AttemptId, Arc<TrialResult>)>, StoreError> {
        match &self.cursor {
            Some(cursor) => cursor.histories.load(trial),
            None => self.index()?.load(trial),
        }
    }

    fn index(&self) -> Result<&Histories> {
        let mut unread = lock(&self.unread);
        if let Some(histories) = self.histories.get() {
            return Ok(histories);
        }
        let mut segments = std::mem::take(&mut *unread);
        if segments.is_empty() {
            segments = Segment::open_from(self.place()?, 1)?;
        }
        let last_run = Some(self.state.runs);
        let (cursor, stored) = replay(&self.location, segments, last_run, &mut |_, _, _| {})?;
        confirm_same(&self.location, &stored, self.state.created)?;
        Ok(self.histories.get_or_init(|| cursor.histories))
    }

    /// Up to `limit` bytes of a file in the experiment's directory; `None` if there is no such file.
    pub fn read_file(
        &self,
        relative: &str,
        offset: u64,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        self.place()?.read_part(confined(relative)?, offset, limit)
    }

    /// The length of a file in the experiment's directory; `None` if there is no such file.
    pub fn file_size(&self, relative: &str) -> Result<Option<u64>, StoreError> {
        self.place()?.size(confined(relative)?)
    }

    /// Leaves a request for the driver that runs the experiment now. No later one acts on it.
    pub fn leave_request(&self, request: &Request) -> Result<(), StoreError> {
        requests::leave(self.place()?, request)
    }
}

impl std::fmt::Debug for Experiment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Experiment({})", self.location)
    }
}
