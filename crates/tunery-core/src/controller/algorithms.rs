//! All that learns from records, and so is rebuilt by replaying the journal.

use tunery_search::Objective;

use super::lessons::{Lesson, Tutor};
use super::queue::Queue;
use super::unreported::Unreported;
use crate::hooks::Hooks;
use crate::record::Record;
use crate::scheduler::Scheduler;
use crate::spec::ExperimentSpec;
use crate::state::ExperimentState;
use crate::stopper::Stopper;

pub struct Algorithms {
    pub(super) scheduler: Box<dyn Scheduler>,
    pub(super) stoppers: Vec<Box<dyn Stopper>>,
    pub(super) hooks: Box<dyn Hooks>,
    pub(super) queue: Queue,
    pub(super) unreported: Unreported,
    tutor: Option<Tutor>,
}

impl Algorithms {
    /// `taught` are the objectives of a searcher that learns from results.
    pub fn new(
        spec: &ExperimentSpec,
        scheduler: Box<dyn Scheduler>,
        stoppers: Vec<Box<dyn Stopper>>,
        hooks: Box<dyn Hooks>,
        taught: Option<&[Objective]>,
    ) -> Self {
        Self {
            tutor: taught.map(|it| Tutor::new(it.to_vec(), scheduler.fidelity().time_attr)),
            unreported: Unreported::new(spec, scheduler.fidelity().time_attr),
            queue: Queue::default(),
            scheduler,
            stoppers,
            hooks,
        }
    }

    /// Takes in a record that `state` has just applied.
    pub fn observe(&mut self, state: &ExperimentState, record: &Record) {
        if let Record::Result(reported) = record {
            self.unreported.observe(&reported.result);
        }
        self.queue.observe(record);
        self.scheduler.observe(state, record);
        self.stoppers
            .iter_mut()
            .for_each(|stopper| stopper.observe(state, record));
        self.hooks.observe(state, record);
        if let Some(tutor) = &mut self.tutor {
            tutor.observe(state, record);
        }
    }

    /// What the searcher has to be told of the records so far.
    pub fn take_lessons(&mut self) -> impl Iterator<Item = Lesson> {
        self.tutor
            .iter_mut()
            .flat_map(|tutor| tutor.lessons.drain(..))
    }
}
