//! The state machine that runs an experiment. It does no I/O and reads no clock.
//!
//! All that one call records is one transaction, and the commands that the call gives follow that
//! transaction's `Append`. Only [`Controller::record`] changes the experiment's state; the other
//! fields describe this run's workers and open commands, and die with it.

mod admission;
mod algorithms;
mod attempts;
mod checkpoints;
mod closing;
mod decisions;
mod endings;
mod io;
mod ledger;
mod lessons;
mod packing;
mod queue;
mod recovery;
mod reopening;
mod results;
mod retention;
mod timeouts;
mod trials;
mod unreported;
mod workers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use algorithms::Algorithms;
pub use closing::Problem;
pub use io::{CheckpointAction, Command, Damage, Event, Launch, LauncherEvent, StoreEvent};
pub use ledger::shortfall;
pub use lessons::Lesson;
pub use recovery::{Resume, Start, Treatment};

use crate::hooks::{HookError, HookResult};
use crate::ids::{Time, TrialId};
use crate::record::{Record, Transaction};
use crate::request::Request;
use crate::result::microseconds;
use crate::state::ExperimentState;

pub struct Controller {
    state: ExperimentState,
    algorithms: Algorithms,
    now: Time,
    /// When time-outs were last handled.
    polled: Time,
    /// The experiment's directory on the driver's disk.
    directory: String,
    /// Whether checkpoints are uploaded to a store, rather than written to it in place.
    remote: bool,
    workers: workers::Workers,
    search: trials::Search,
    checkpoints: checkpoints::Transfers,
    ranking: retention::Ranking,
    /// Trials that end once their checkpoints are committed.
    settling: BTreeSet<TrialId>,
    /// Trials that a user paused until their turn, and how many more ticks they sit out first,
    /// so that whoever steps the runner sees them paused.
    sitting_out: BTreeMap<TrialId, u8>,
    recovery: Option<recovery::Recovery>,
    reopening: reopening::Reopening,
    closing: Option<closing::Closing>,
    problem: Option<Problem>,
    stalled_since: Option<Time>,
    review_due: bool,
    admission_due: bool,
    warned: BTreeSet<&'static str>,
    /// The open transaction, and the commands that follow it.
    records: Vec<Record>,
    followers: Vec<Command>,
    transactions: u64,
    commands: VecDeque<Command>,
}

impl Controller {
    pub fn state(&self) -> &ExperimentState {
        &self.state
    }

    /// For a controller that is finished and will not be used again.
    pub fn take_state(&mut self) -> ExperimentState {
        std::mem::take(&mut self.state)
    }

    /// Whether the run is over. Its last commands may still have to be polled.
    pub fn is_finished(&self) -> bool {
        self.state.run_end.is_some()
    }

    /// What ended the run, if an error did.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    pub fn handle(&mut self, now: Time, event: Event) {
        self.transact(now, |this| match event {
            Event::Launcher(event) => this.on_launcher_event(event),
            Event::Store(event) => this.on_store_event(event),
            Event::Suggested(answer) => this.on_suggestion(answer),
        });
    }

    /// Fires what was due at `now`. Call it only after handling the events that were queued by
    /// then, or a slow hook would time out healthy workers.
    pub fn handle_timeout(&mut self, now: Time) {
        self.transact(now, |this| this.on_timeout(now));
    }

    /// Carries out a user's request, or says why not. Returns the trial that it added.
    pub fn request(&mut self, now: Time, request: Request) -> Result<Option<TrialId>, String> {
        let outcome = self.transact(now, |this| this.on_request(request));
        outcome.unwrap_or_else(|| Err("the experiment has finished".into()))
    }

    /// Ends the run with an error, resumably.
    pub fn abort(&mut self, now: Time, problem: Problem) {
        self.transact(now, |this| this.fail(problem));
    }

    fn transact<T>(&mut self, now: Time, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.is_finished() {
            return None;
        }
        self.now = self.now.max(microseconds(now));
        let outcome = work(self);
        self.advance();
        self.end_transaction();
        Some(outcome)
    }

    fn advance(&mut self) {
        while self.recovery.is_none() {
            if let Some(trial) = self.checkpoints.relieved.pop_first() {
                if self.settling.contains(&trial) {
                    self.settle(trial);
                }
            } else if self.closing.is_some() {
                break;
            } else if std::mem::take(&mut self.review_due) {
                self.review();
            } else if std::mem::take(&mut self.admission_due) {
                self.admit();
            } else {
                break;
            }
        }
        self.finish_if_done();
    }

    fn end_transaction(&mut self) {
        if !self.records.is_empty() {
            let records = std::mem::take(&mut self.records);
            let transaction = Transaction {
                at: self.now,
                records,
            };
            self.transactions += 1;
            self.commands
                .push_back(Command::Append(Arc::new(transaction)));
        }
        self.commands
            .extend(self.algorithms.take_lessons().map(Command::Teach));
        self.commands.extend(self.followers.drain(..));
    }

    fn record(&mut self, record: Record) {
        if let Err(error) = self.state.apply(self.now, &record) {
            let problem = format!("internal error: {error}, for {record:?}; please report it");
            return self.fail(Problem::Failed(problem));
        }
        self.algorithms.observe(&self.state, &record);
        if !matches!(
            record,
            Record::Result(_) | Record::CheckpointDeleted { .. } | Record::ViewsWritten { .. }
        ) {
            self.review_due = true;
            self.admission_due = true;
        }
        self.records.push(record);
    }

    fn command(&mut self, command: Command) {
        self.followers.push(command);
    }

    fn warn(&mut self, warning: String) {
        self.command(Command::Warn(warning));
    }

    fn warn_once(&mut self, topic: &'static str, warning: impl FnOnce(&Self) -> String) {
        if self.warned.insert(topic) {
            self.warn(warning(self));
        }
    }

    /// Calls what may be a user's code. Its error ends the run, and nothing is called after that.
    fn consult<T>(
        &mut self,
        call: impl FnOnce(&mut Algorithms, &ExperimentState) -> HookResult<T>,
    ) -> Option<T> {
        if self.problem.is_some() {
            return None;
        }
        let answer = call(&mut self.algorithms, &self.state);
        answer
            .map_err(|HookError(error)| self.fail(Problem::Hook(error)))
            .ok()
    }
}
