//! All that learns from records, and so is rebuilt by replaying the journal.

use tunery_search::Objective;

use super::lessons::{Lesson, Tutor};
use super::queue::Queue;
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
    /// The tuned metrics that no trial has reported yet.
    pub(super) unreported: Vec<String>,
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
        let tuned = [
            &spec.objectives,
            &spec.scheduler.objectives,
            &spec.searcher.objectives,
        ];
        Self {
            tutor: taught.map(|it| Tutor::new(it.to_vec(), scheduler.fidelity().time_attr)),
            unreported: tuned
                .into_iter()
                .flatten()
                .map(|it| it.metric.clone())
                .collect(),
            queue: Queue::default(),
            scheduler,
            stoppers,
            hooks,
        }
    }

    /// Takes in a record that `state` has just applied.
    pub fn observe(&mut self, state: &ExperimentState, record: &Record) {
        if let Record::Result(reported) = record {
            self.unreported
                .retain(|metric| reported.result.number(metric).is_none());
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
