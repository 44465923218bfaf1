//! Where new trials come from: the searcher, or a user.

use std::collections::BTreeSet;
use std::sync::Arc;

use tunery_search::random::stream;
use tunery_search::value::MAX_DEPTH;
use tunery_search::{SearchError, Suggestion, Value};

use super::{Command, Controller, Problem};
use crate::hooks::{NewTrial, TrialEvent};
use crate::ids::TrialId;
use crate::record::{Origin, Record, TrialAdded};
use crate::state::ExperimentState;

/// What file systems allow a name, less room for a suffix.
const LONGEST_DIRECTORY_NAME: usize = 240;

pub(super) struct Search {
    pub asked: bool,
    /// It said "not now", and no trial has ended since.
    pub blocked: bool,
    /// Whether a blocked searcher may be asked again.
    pub retry_due: bool,
    /// Whether trials have asked for different resources.
    pub requests_differ: bool,
    /// Lower-cased, since some file systems ignore case.
    custom_directories: BTreeSet<String>,
}

impl Search {
    pub fn new(state: &ExperimentState) -> Self {
        let custom = state
            .trials
            .iter()
            .filter(|it| it.directory != default_directory(it.id));
        Self {
            asked: false,
            blocked: false,
            retry_due: false,
            requests_differ: state
                .trials
                .windows(2)
                .any(|it| it[0].resources != it[1].resources),
            custom_directories: custom.map(|trial| trial.directory.to_lowercase()).collect(),
        }
    }
}

fn default_directory(trial: TrialId) -> String {
    format!("trial_{:05}", trial.0)
}

impl Controller {
    pub(super) fn search_is_over(&self) -> bool {
        let state = &self.state;
        state.search_ended.is_some() || state.planned_trials.is_some_and(|it| state.samples >= it)
    }

    pub(super) fn ask_searcher(&mut self) {
        let waits = self.search.asked || (self.search.blocked && !self.search.retry_due);
        if waits || self.search_is_over() || self.closing.is_some() {
            return;
        }
        self.search.asked = true;
        self.search.retry_due = false;
        self.command(Command::Suggest {
            trial: self.state.next_trial_id(),
            sample: self.state.samples,
        });
    }

    pub(super) fn on_suggestion(&mut self, answer: Result<Suggestion, SearchError>) {
        self.search.asked = false;
        if self.closing.is_some() {
            return;
        }
        let was_blocked = std::mem::take(&mut self.search.blocked);
        self.admission_due = true;
        match answer {
            Ok(Suggestion::Config { config, note }) => {
                if let Err(problem) = self.add_trial(config, Origin::Searcher, note) {
                    self.fail(Problem::Refused(problem));
                }
            }
            Ok(Suggestion::NotNow) => {
                self.search.blocked = true;
                self.review_due |= !was_blocked;
            }
            Ok(Suggestion::Finished { reason }) => self.record(Record::SearchEnded { reason }),
            Err(error) => self.fail(Problem::Hook(error.to_string())),
        }
    }

    pub(super) fn add_users_trial(&mut self, partial: &Value) -> Result<TrialId, String> {
        let number = self.state.next_trial_id().0.into();
        let mut random = stream(self.state.seed(), "added trial", number);
        let space = &self.state.spec.space;
        let config = space.complete_with_extras(partial, &mut random);
        self.add_trial(
            config.map_err(|error| error.to_string())?,
            Origin::User,
            None,
        )
    }

    pub(super) fn add_trial(
        &mut self,
        config: Value,
        origin: Origin,
        note: Option<Value>,
    ) -> Result<TrialId, String> {
        let trial = self.state.next_trial_id();
        let mut new = NewTrial {
            trial,
            config,
            resources: None,
            name: None,
            directory: None,
        };
        self.consult(|it, state| it.hooks.prepare_trial(state, &mut new))
            .ok_or("the trial could not be prepared")?;
        if new.config.depth() > MAX_DEPTH {
            return Err(format!(
                "a config is nested more than {MAX_DEPTH} levels deep; flatten it"
            ));
        }
        let resources = new
            .resources
            .filter(|it| it != self.state.default_resources());
        resources
            .as_deref()
            .map_or(Ok(()), |resources| resources.validate())?;
        let earlier = self.state.trials.last().map(|trial| &trial.resources);
        self.search.requests_differ |= earlier.is_some_and(|earlier| *earlier != resources);
        let resources = match earlier {
            Some(earlier) if *earlier == resources => earlier.clone(),
            _ => resources,
        };
        let directory = match new.directory {
            Some(name) => self.claim_directory(name, trial)?,
            None => default_directory(trial),
        };
        let (config, name) = (Arc::new(new.config), new.name);
        let added = TrialAdded {
            trial,
            config,
            directory,
            name,
            resources,
            origin,
            note,
        };
        self.record(Record::TrialAdded(Box::new(added)));
        self.notify(trial, TrialEvent::Added);
        Ok(trial)
    }

    /// Checks a name from `trial_dirname_creator`, and makes it unique.
    fn claim_directory(&mut self, mut name: String, trial: TrialId) -> Result<String, String> {
        let unfit = name.is_empty()
            || name.len() > LONGEST_DIRECTORY_NAME
            || name.starts_with('.')
            || name.contains(|it: char| matches!(it, '/' | '\\') || it.is_control());
        if unfit {
            return Err(format!(
                "trial_dirname_creator returned {name:?}; it must return one directory's name of \
                 1 to {LONGEST_DIRECTORY_NAME} bytes, without a slash or a leading dot"
            ));
        }
        let earlier_default = |name: &str| {
            let number = name.strip_prefix("trial_").and_then(|it| it.parse().ok());
            number
                .and_then(|it| self.state.get(TrialId(it)))
                .is_some_and(|it| it.directory == name)
        };
        while earlier_default(&name) || !self.search.custom_directories.insert(name.to_lowercase())
        {
            name = format!("{name}_{}", trial.0);
        }
        Ok(name)
    }
}
