//! Finds the mistakes in a space before anything is drawn from it.

use std::collections::HashSet;

use super::numeric::{in_steps, int_multiples};
use super::{Space, SpaceError};
use crate::value::{MAX_DEPTH, Value};

/// Beyond this, floats cannot tell neighbouring multiples apart.
const MAX_STEPS: f64 = 9e15;

impl Space {
    /// Refuses a space that cannot be sampled or stored, naming the key at fault.
    pub fn validate(&self) -> Result<(), SpaceError> {
        self.validate_at(0)
    }

    fn validate_at(&self, depth: usize) -> Result<(), SpaceError> {
        let own_depth = match self {
            Self::Constant(value) => value.depth(),
            Self::Map(_) | Self::List(_) | Self::Tuple(_) | Self::Choice(_) | Self::Grid(_) => 1,
            _ => 0,
        };
        if depth + own_depth > MAX_DEPTH {
            return Err(SpaceError::new(format!(
                "the space is nested more than {MAX_DEPTH} levels deep; flatten it"
            )));
        }
        match self {
            Self::Map(entries) => {
                let mut keys = HashSet::new();
                entries.iter().try_for_each(|(key, inner)| {
                    if !keys.insert((matches!(key, Value::Str(_)), key.to_string())) {
                        return Err(SpaceError::new("this key appears twice; keep one").under(key));
                    }
                    inner
                        .validate_at(depth + 1)
                        .map_err(|error| error.under(key))
                })
            }
            Self::List(items) | Self::Tuple(items) => {
                items.iter().enumerate().try_for_each(|(index, inner)| {
                    inner
                        .validate_at(depth + 1)
                        .map_err(|error| error.under(index))
                })
            }
            Self::Choice(options) if options.is_empty() => Err(SpaceError::new(
                "choice is empty; give it at least one option",
            )),
            Self::Grid(options) if options.is_empty() => Err(SpaceError::new(
                "grid_search is empty; give it at least one value",
            )),
            Self::Choice(options) | Self::Grid(options) => options
                .iter()
                .try_for_each(|option| option.validate_at(depth + 1)),
            _ => check_distribution(self).map_err(SpaceError::new),
        }
    }
}

/// What is wrong with a numeric distribution. Any other space passes.
pub(super) fn check_distribution(space: &Space) -> Result<(), String> {
    match *space {
        Space::Float {
            low,
            high,
            log,
            step,
        } => {
            check_bounds(low, high, log)?;
            let Some(step) = step else { return Ok(()) };
            check_step(step, low.abs().max(high.abs()))?;
            if in_steps(low, step).ceil() > in_steps(high, step).floor() {
                return Err(no_multiple(step, low, high));
            }
        }
        Space::Int {
            low,
            high,
            log,
            step,
        } => {
            if low > high {
                return Err(reversed(low, high));
            }
            check_bounds(low as f64, high as f64, log)?;
            let step = step.unwrap_or(1);
            check_step(step as f64, 0.0)?;
            let (first, last) = int_multiples(low, high, step);
            if first > last {
                return Err(no_multiple(step, low, high));
            }
        }
        Space::Normal { mean, sd, step } => {
            let reach = mean.abs() + 10.0 * sd;
            if !(reach.is_finite() && sd > 0.0) {
                return Err(format!(
                    "a normal distribution needs a finite mean and a finite sd above 0, \
                     not {mean} and {sd}"
                ));
            }
            step.map_or(Ok(()), |step| check_step(step, reach))?;
        }
        _ => {}
    }
    Ok(())
}

fn check_bounds(low: f64, high: f64, log: bool) -> Result<(), String> {
    if !(low.is_finite() && high.is_finite()) {
        return Err(format!(
            "the bounds must be finite, not {low} and {high}; randn has no bounds"
        ));
    }
    if low > high {
        return Err(reversed(low, high));
    }
    if log && low <= 0.0 {
        return Err(format!(
            "a log scale needs a lower bound above 0, not {low}; give the values themselves, \
             not their exponents"
        ));
    }
    Ok(())
}

fn check_step(step: f64, reach: f64) -> Result<(), String> {
    if !(step.is_finite() && step > 0.0) {
        return Err(format!(
            "the step q must be a finite number above 0, not {step}"
        ));
    }
    if reach / step > MAX_STEPS || !(reach + step).is_finite() {
        return Err(format!(
            "floats as large as {reach:?} cannot be stepped by q={step:?}; leave the step out"
        ));
    }
    Ok(())
}

fn reversed<T: std::fmt::Display>(low: T, high: T) -> String {
    format!("the lower bound {low} is above the upper bound {high}; swap them")
}

fn no_multiple<T: std::fmt::Display>(step: T, low: T, high: T) -> String {
    format!("no multiple of q={step} lies between {low} and {high}; lower q or widen the bounds")
}
