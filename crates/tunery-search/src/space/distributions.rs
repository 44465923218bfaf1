//! Distributions under Ray Tune's names, with its rules for bounds.

use super::numeric::in_steps;
use super::{Space, SpaceError};
use crate::options::unknown;
use crate::value::Value;

type Built = Result<Space, SpaceError>;

/// Each distribution's name and arguments.
const SIGNATURES: [(&str, &str); 10] = [
    ("uniform", "lower, upper"),
    ("quniform", "lower, upper, q"),
    ("loguniform", "lower, upper"),
    ("qloguniform", "lower, upper, q"),
    ("randint", "lower, upper"),
    ("qrandint", "lower, upper, q"),
    ("lograndint", "lower, upper"),
    ("qlograndint", "lower, upper, q"),
    ("randn", "mean, sd"),
    ("qrandn", "mean, sd, q"),
];

impl Space {
    /// The names that [`Self::distribution`] knows.
    #[doc(hidden)]
    pub fn distribution_names() -> Vec<&'static str> {
        let numeric = SIGNATURES.iter().map(|(name, _)| *name);
        numeric.chain(["choice", "grid_search"]).collect()
    }

    /// A float from `low` to `high`.
    pub fn uniform(low: f64, high: f64) -> Built {
        float(low, high, false, None)
    }

    /// A multiple of `q` from `low` to `high`, which must be multiples too.
    pub fn quniform(low: f64, high: f64, q: f64) -> Built {
        float(low, high, false, Some(q))
    }

    /// A float from `low` to `high` whose logarithm is uniform.
    pub fn loguniform(low: f64, high: f64) -> Built {
        float(low, high, true, None)
    }

    /// Like [`Self::quniform`], on a log scale.
    pub fn qloguniform(low: f64, high: f64, q: f64) -> Built {
        float(low, high, true, Some(q))
    }

    /// An integer from `low` up to but without `high`.
    pub fn randint(low: i64, high: i64) -> Built {
        int(low, high, false, 1)
    }

    /// A multiple of `q` from `low` to `high`. As in Ray, `high` is left out if `q` is 1.
    pub fn qrandint(low: i64, high: i64, q: i64) -> Built {
        int(low, high, false, q)
    }

    /// Like [`Self::randint`], on a log scale.
    pub fn lograndint(low: i64, high: i64) -> Built {
        int(low, high, true, 1)
    }

    /// Like [`Self::qrandint`], on a log scale.
    pub fn qlograndint(low: i64, high: i64, q: i64) -> Built {
        int(low, high, true, q)
    }

    /// A normally distributed float.
    pub fn randn(mean: f64, sd: f64) -> Built {
        validated(Self::Normal {
            mean,
            sd,
            step: None,
        })
    }

    /// A normally distributed float, rounded to a multiple of `q`.
    pub fn qrandn(mean: f64, sd: f64, q: f64) -> Built {
        validated(Self::Normal {
            mean,
            sd,
            step: Some(q),
        })
    }

    /// One of the values, at random. [`Self::Choice`] takes whole spaces as options.
    pub fn choice<V: Into<Value>>(values: impl IntoIterator<Item = V>) -> Built {
        validated(Self::Choice(
            values.into_iter().map(Self::constant).collect(),
        ))
    }

    /// Each of the values in turn. [`Self::Grid`] takes whole spaces as options.
    pub fn grid_search<V: Into<Value>>(values: impl IntoIterator<Item = V>) -> Built {
        validated(Self::Grid(values.into_iter().map(Self::constant).collect()))
    }

    pub fn constant(value: impl Into<Value>) -> Self {
        Self::Constant(value.into())
    }

    /// A mapping with text keys.
    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(
            entries
                .into_iter()
                .map(|(key, space)| (key.into(), space))
                .collect(),
        )
    }

    /// The distribution of this name. The arguments of `choice` and `grid_search` are the options.
    #[doc(hidden)]
    pub fn distribution(name: &str, arguments: &[Value]) -> Built {
        match name {
            "choice" => return Self::choice(arguments.iter().cloned()),
            "grid_search" => return Self::grid_search(arguments.iter().cloned()),
            _ => {}
        }
        let Some((_, signature)) = SIGNATURES.iter().find(|(known, _)| *known == name) else {
            let known = Self::distribution_names();
            return Err(SpaceError::new(unknown("distribution", name, &known)));
        };
        let log = name.contains("log");
        match (name, arguments) {
            ("uniform" | "loguniform", [low, high]) => float(real(low)?, real(high)?, log, None),
            ("quniform" | "qloguniform", [low, high, q]) => {
                float(real(low)?, real(high)?, log, Some(real(q)?))
            }
            ("randint" | "lograndint" | "qrandint", [low, high]) => {
                int(rounded(low, f64::ceil)?, rounded(high, f64::ceil)?, log, 1)
            }
            ("qrandint" | "qlograndint", [low, high, q]) => {
                if real(q)?.fract() != 0.0 {
                    let problem =
                        format!("{name} needs a whole q, not {q}; use quniform for floats");
                    return Err(SpaceError::new(problem));
                }
                let q = rounded(q, f64::round)?;
                let high = rounded(high, if q == 1 { f64::ceil } else { f64::floor })?;
                int(rounded(low, f64::ceil)?, high, log, q)
            }
            ("randn", []) => Self::randn(0.0, 1.0),
            ("randn", [mean]) => Self::randn(real(mean)?, 1.0),
            ("randn", [mean, sd]) => Self::randn(real(mean)?, real(sd)?),
            ("qrandn", [mean, sd, q]) => Self::qrandn(real(mean)?, real(sd)?, real(q)?),
            _ => Err(SpaceError::new(format!(
                "{name} takes ({signature}), but was given {}",
                Value::Tuple(arguments.to_vec())
            ))),
        }
    }
}

fn validated(space: Space) -> Built {
    space.validate().map(|()| space)
}

fn float(low: f64, high: f64, log: bool, step: Option<f64>) -> Built {
    let space = validated(Space::Float {
        low,
        high,
        log,
        step,
    })?;
    for (side, bound) in [("lower", low), ("upper", high)] {
        if let Some(q) = step.filter(|q| in_steps(bound, *q).fract() != 0.0) {
            return Err(SpaceError::new(format!(
                "the {side} bound {bound} is not divisible by q={q}; make it a multiple of q"
            )));
        }
    }
    Ok(space)
}

fn int(low: i64, high: i64, log: bool, q: i64) -> Built {
    if q == 1 && low == high {
        return Err(SpaceError::new(format!(
            "the range from {low} to {high} is empty, since its upper bound is left out; raise it"
        )));
    }
    let (high, step) = match q {
        1 if low < high => (high - 1, None),
        _ => (high, Some(q)),
    };
    validated(Space::Int {
        low,
        high,
        log,
        step,
    })
}

fn real(argument: &Value) -> Result<f64, SpaceError> {
    argument.as_f64().ok_or_else(|| {
        let found = argument
            .as_str()
            .map_or_else(|| argument.to_string(), |text| format!("{text:?}"));
        SpaceError::new(format!("a distribution takes numbers, not {found}"))
    })
}

fn rounded(argument: &Value, round: fn(f64) -> f64) -> Result<i64, SpaceError> {
    if let Value::Int(number) = argument {
        return Ok(*number);
    }
    let number = round(real(argument)?);
    if number.abs() < i64::MAX as f64 {
        return Ok(number as i64);
    }
    Err(SpaceError::new(format!(
        "an integer distribution's bounds must be finite and fit in 64 bits, unlike {argument}"
    )))
}
