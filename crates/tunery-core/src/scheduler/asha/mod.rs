//! Asynchronous successive halving (Li et al. 2020, "A System for Massively Parallel
//! Hyperparameter Tuning"): trials are compared at rungs, and only the best of each rung go on.
//! Every variant rebuilds from results alone.

mod pasha;
mod promotion;
mod standings;
mod stopping;

use rand::RngExt;
use tunery_search::Objective;
use tunery_search::options::{OptionError, Options};
use tunery_search::random::stream;

use self::pasha::Ceiling;
use self::promotion::Promoting;
use self::stopping::Stopping;
use super::measure::{Measure, figure};
use super::{Decision, Fidelity, Scheduler};
use crate::credit::Credit;
use crate::ids::TrialId;
use crate::record::Reason;
use crate::result::{TRAINING_ITERATION, TrialResult};

/// Rungs of all brackets together. More are surely a mistake, and would slow every result down.
const MOST_RUNGS: usize = 2_000;

type Built = Result<Box<dyn Scheduler>, OptionError>;

pub(super) fn asha(options: &mut Options, objectives: &[Objective]) -> Built {
    let measure = Measure::read(options, TRAINING_ITERATION, objectives)?;
    let brackets = options.whole("brackets", 1)?.unwrap_or(1);
    let stop_last_trials = options.flag("stop_last_trials")?.unwrap_or(true);
    let ladder = Ladder::read(options, "ASHA", measure, brackets, stop_last_trials)?;
    Ok(if options.flag("promote")?.unwrap_or(false) {
        Box::new(Promoting::new(ladder, None))
    } else {
        Box::new(Stopping::new(ladder))
    })
}

pub(super) fn pasha(options: &mut Options, objectives: &[Objective]) -> Built {
    let measure = Measure::read(options, TRAINING_ITERATION, objectives)?.single(options)?;
    let ladder = Ladder::read(options, "PASHA", measure, 1, true)?;
    let ceiling = Ceiling::new(ladder.brackets[0].clone(), options.non_negative("epsilon")?);
    Ok(Box::new(Promoting::new(ladder, Some(ceiling))))
}

/// Reads `max_t`, for HyperBand too.
pub(super) fn max_t(options: &mut Options, default: f64) -> Result<f64, OptionError> {
    let sound = |time: f64| time > 0.0 && time.is_finite();
    let time = options.number_where("max_t", "a finite number above 0", sound)?;
    Ok(time.unwrap_or(default))
}

/// Reads `reduction_factor`, for HyperBand too.
pub(super) fn reduction_factor(options: &mut Options, default: f64) -> Result<f64, OptionError> {
    let sound = |factor: f64| factor > 1.0 && factor.is_finite();
    let factor = options.number_where("reduction_factor", "a number above 1", sound)?;
    Ok(factor.unwrap_or(default))
}

/// Where the rungs are.
struct Ladder {
    name: &'static str,
    measure: Measure,
    reduction_factor: f64,
    max_t: f64,
    stop_last_trials: bool,
    /// The times of each bracket's rungs, rising. Each bracket starts a rung above the last.
    brackets: Vec<Vec<f64>>,
}

impl Ladder {
    fn read(
        options: &mut Options,
        name: &'static str,
        measure: Measure,
        brackets: u64,
        stop_last_trials: bool,
    ) -> Result<Self, OptionError> {
        let max_t = max_t(options, 100.0)?;
        let grace_period = options.positive("grace_period")?.unwrap_or(1.0);
        let reduction_factor = reduction_factor(options, 4.0)?;
        if grace_period > max_t {
            return Err(options.refuse(format!(
                "grace_period ({}) is longer than max_t ({}); lower the one or raise the other",
                figure(grace_period),
                figure(max_t)
            )));
        }
        let times: Vec<f64> = (0..=MOST_RUNGS as i32)
            .map(|level| grace_period * reduction_factor.powi(level))
            .take_while(|time| *time < max_t || (*time == max_t && !stop_last_trials))
            .collect();
        if (times.len().max(1) as u64).saturating_mul(brackets) > MOST_RUNGS as u64 {
            return Err(options.refuse(format!(
                "these options make over {MOST_RUNGS} rungs; raise reduction_factor, or lower \
                 max_t or brackets"
            )));
        }
        let from = |first: u64| times.iter().skip(first as usize).copied().collect();
        Ok(Self {
            name,
            measure,
            reduction_factor,
            max_t,
            stop_last_trials,
            brackets: (0..brackets).map(from).collect(),
        })
    }

    /// One `R` for each rung of each bracket.
    fn rungs<R: Default>(&self) -> Vec<Vec<R>> {
        let fill = |times: &Vec<f64>| times.iter().map(|_| R::default()).collect();
        self.brackets.iter().map(fill).collect()
    }

    /// Drawn once and for all. As in Ray Tune, each bracket is e times as likely as the next.
    fn bracket_of(&self, seed: u64, trial: TrialId) -> usize {
        let count = self.brackets.len();
        if count == 1 {
            return 0;
        }
        let draw: f64 = stream(seed, "asha bracket", trial.0.into()).random();
        let mass = 1.0 - (-(count as f64)).exp();
        (-(1.0 - draw * mass).ln() as usize).min(count - 1)
    }

    /// How many of the bracket's rungs lie at or before `time`.
    fn reached(&self, bracket: usize, time: f64) -> usize {
        self.brackets[bracket].partition_point(|rung| *rung <= time)
    }

    /// The time and the losses, if the result can be ranked.
    fn point(&self, result: &TrialResult) -> Option<(f64, Vec<f64>)> {
        let losses = result.losses(&self.measure.objectives)?;
        Some((self.measure.time(result)?, losses))
    }

    fn stop_at_max_t(&self, result: &TrialResult) -> Decision {
        let time = self.measure.time(result)?;
        (self.stop_last_trials && time >= self.max_t)
            .then(|| self.measure.fully_trained(self.name, time, self.max_t))
    }

    /// Up to the rung at `level`, or to the end if there is none.
    fn credit(&self, bracket: usize, level: usize) -> Credit {
        let end = self.stop_last_trials.then_some(self.max_t);
        match self.brackets[bracket].get(level).copied().or(end) {
            Some(time) => Credit::until(&self.measure.time_attr, time),
            None => Credit::UNLIMITED,
        }
    }

    fn fidelity(&self) -> Fidelity {
        self.measure.fidelity(true, Some(self.max_t))
    }

    /// For several objectives: `<what> at step 4: 7 of 12 trials are on better fronts`.
    fn outranked(&self, what: &str, time: f64, ahead: usize, rivals: usize) -> Reason {
        let moment = self.measure.moment(time);
        let text = format!("{what} at {moment}: {ahead} of {rivals} trials are on better fronts");
        Reason::new(text)
            .with("time", time)
            .with("ahead", ahead)
            .with("rivals", rivals)
    }
}
