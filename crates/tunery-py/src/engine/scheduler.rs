//! A user's scheduler: the hooks that it overrides, over the built-in scheduler that it extends.
//!
//! Built-in schedulers change only by observing records, so one can be asked what it would do
//! before Python is. That answer is what `super()` returns, and its actions count only if
//! `super()` was called.

use pyo3::intern;
use pyo3::prelude::*;
use tunery_core::credit::Credit;
use tunery_core::hooks::{HookResult, TrialEvent};
use tunery_core::ids::TrialId;
use tunery_core::record::{Record, Requeue, Until, Verdict};
use tunery_core::result::TrialResult;
use tunery_core::scheduler::{Actions, Choice, Decision, Fidelity, Scheduler, View};
use tunery_core::spec::ExperimentSpec;
use tunery_core::state::{ExperimentState, Status, Trial};

use super::Bridge;
use super::steering::{pause_by, stop_by};

/// How many pending trials `choose_trial_to_run` has to choose from under random search. Other
/// searchers supply one at a time, since each suggestion is better for being made late.
const PENDING_IF_BOUNDED: u64 = 200;
const PENDING_IF_UNBOUNDED: u64 = 16;

pub(super) struct UsersScheduler {
    bridge: Bridge,
    driver: Py<PyAny>,
    built_in: Box<dyn Scheduler>,
    name: String,
    decides: bool,
    chooses: bool,
    follows_trials: bool,
    pending_wanted: u64,
    /// Ended trials that this run takes up again, and that Python has yet to hear of.
    reopened: Vec<TrialId>,
}

impl UsersScheduler {
    pub fn new(
        bridge: Bridge,
        driver: &Bound<'_, PyAny>,
        built_in: Box<dyn Scheduler>,
        experiment: &ExperimentSpec,
    ) -> PyResult<Self> {
        Ok(Self {
            bridge,
            built_in,
            name: driver.getattr("name")?.extract()?,
            decides: driver.getattr("decides")?.extract()?,
            chooses: driver.getattr("chooses")?.extract()?,
            follows_trials: driver.getattr("follows_trials")?.extract()?,
            driver: driver.clone().unbind(),
            reopened: Vec::new(),
            pending_wanted: match (experiment.searcher.name.as_str(), experiment.num_samples) {
                ("random", Some(_)) => PENDING_IF_BOUNDED,
                ("random", None) => PENDING_IF_UNBOUNDED,
                _ => 1,
            },
        })
    }

    fn tell(&self, trial: TrialId, event: TrialEvent) -> HookResult {
        if !self.follows_trials {
            return Ok(());
        }
        let arguments = (trial.0, self.bridge.event_name(trial, event));
        self.bridge.enter(|py| {
            self.driver
                .bind(py)
                .call_method1(intern!(py, "on_trial"), arguments)
                .map(drop)
        })
    }
}

pub(super) fn decision_name(decision: &Decision) -> &'static str {
    match decision {
        None => "CONTINUE",
        Some(Verdict::Pause(_)) => "PAUSE",
        Some(Verdict::Stop(_)) => "STOP",
    }
}

fn next_in_line(state: &ExperimentState) -> Option<TrialId> {
    let pending = state.live_trials().find(|it| it.status == Status::Pending);
    let rests = |it: &&Trial| matches!(&it.status, Status::Paused(it) if it.until == Until::Turn);
    pending
        .or_else(|| state.live_trials().find(rests))
        .map(|trial| trial.id)
}

impl Scheduler for UsersScheduler {
    fn observe(&mut self, state: &ExperimentState, record: &Record) {
        self.built_in.observe(state, record);
        match record {
            Record::RunStarted(_) => self.reopened.clear(),
            Record::TrialQueued {
                trial,
                why: Requeue::Reopened,
            } => self.reopened.push(*trial),
            _ => {}
        }
    }

    fn on_result(
        &mut self,
        view: View,
        trial: &Trial,
        result: &TrialResult,
        actions: &mut Actions,
    ) -> HookResult<Decision> {
        let mut proposed_actions = Actions::default();
        let is_new = trial.position >= trial.furthest || self.built_in.hears_repeats();
        let mut decision = match is_new {
            true => self
                .built_in
                .on_result(view, trial, result, &mut proposed_actions)?,
            false => None,
        };
        if self.decides {
            let proposed = decision_name(&decision);
            let answer: String = self.bridge.enter(|py| {
                let result = self.bridge.result(py, view.state, trial, result)?;
                let arguments = (trial.id.0, result, proposed);
                let driver = self.driver.bind(py);
                let answer = driver.call_method1(intern!(py, "decide"), arguments)?;
                let (answer, asked_built_in): (String, bool) = answer.extract()?;
                if !asked_built_in {
                    proposed_actions.0.clear();
                    decision = None;
                }
                Ok(answer)
            })?;
            decision = match answer.as_str() {
                same if same == decision_name(&decision) => decision,
                "PAUSE" => Some(pause_by(&self.name)),
                "STOP" => Some(stop_by(&self.name)),
                _ => None,
            };
        }
        actions.0.extend(proposed_actions.0);
        self.bridge.steer(actions);
        Ok(decision)
    }

    fn hears_repeats(&self) -> bool {
        self.decides || self.built_in.hears_repeats()
    }

    fn on_trial(
        &mut self,
        view: View,
        trial: &Trial,
        event: TrialEvent,
        actions: &mut Actions,
    ) -> HookResult {
        self.built_in.on_trial(view, trial, event, actions)?;
        self.tell(trial.id, event)?;
        self.bridge.steer(actions);
        Ok(())
    }

    fn review(&mut self, view: View, actions: &mut Actions) -> HookResult {
        for trial in std::mem::take(&mut self.reopened) {
            self.tell(trial, TrialEvent::Added)?;
        }
        self.bridge.steer(actions);
        self.built_in.review(view, actions)
    }

    fn choose(&mut self, view: View, actions: &mut Actions) -> HookResult<Choice> {
        let proposal = self.built_in.choose(view, actions)?;
        if !self.chooses {
            return Ok(proposal);
        }
        let counts = view.state.counts;
        if view.more_trials && (proposal == Choice::New || counts.pending < self.pending_wanted) {
            return Ok(Choice::New);
        }
        let proposed = match proposal {
            Choice::Run(trial) => Some(trial),
            Choice::Next => next_in_line(view.state),
            Choice::New | Choice::Wait => None,
        };
        let chosen: Option<u32> = self.bridge.enter(|py| {
            let proposed = (proposed.map(|trial| trial.0),);
            self.driver
                .bind(py)
                .call_method1(intern!(py, "choose"), proposed)?
                .extract()
        })?;
        self.bridge.steer(actions);
        // It may be waiting for a whole population, or for a searcher that said "not now".
        let may_want_more =
            counts.pending == 0 || (counts.running == 0 && counts.pending < PENDING_IF_BOUNDED);
        Ok(match chosen {
            Some(trial) => Choice::Run(TrialId(trial)),
            None if may_want_more && !view.search_ended => Choice::New,
            None => Choice::Wait,
        })
    }

    fn credit(&self, state: &ExperimentState, trial: &Trial) -> Credit {
        match self.decides {
            true => Credit::LockStep,
            false => self.built_in.credit(state, trial),
        }
    }

    fn fidelity(&self) -> Fidelity {
        let built_in = self.built_in.fidelity();
        Fidelity {
            prunes: built_in.prunes || self.decides,
            ..built_in
        }
    }
}
