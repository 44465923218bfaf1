//! The best value over time.

use serde::Serialize;
use tunery_core::ids::Time;

const MOST_RECORDS: usize = 100;

/// When a metric reached a new low or high in any trial, and its value then.
#[derive(Serialize)]
pub(super) struct Records {
    min: Vec<(Time, f64)>,
    max: Vec<(Time, f64)>,
}

impl Records {
    /// `reports` may come in any order.
    pub fn of(reports: impl Iterator<Item = (Time, f64)> + Clone) -> Self {
        Self {
            min: thinned(&records(reports.clone(), |a, b| a < b)),
            max: thinned(&records(reports, |a, b| a > b)),
        }
    }
}

fn records(
    reports: impl Iterator<Item = (Time, f64)>,
    beats: impl Fn(f64, f64) -> bool,
) -> Vec<(Time, f64)> {
    // Most reports come after the best one so far and do not beat it, so few are left to sort.
    let mut candidates = Vec::new();
    let mut leader: Option<(Time, f64)> = None;
    reports
        .filter(|(_, value)| value.is_finite())
        .for_each(|(at, value)| match leader {
            Some((then, best)) if !beats(value, best) => {
                candidates.extend((at < then).then_some((at, value)))
            }
            _ => candidates.push(*leader.insert((at, value))),
        });
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    candidates.dedup_by(|later, standing| !beats(later.1, standing.1));
    candidates
}

/// The last record always stays.
fn thinned(records: &[(Time, f64)]) -> Vec<(Time, f64)> {
    let stride = records.len().div_ceil(MOST_RECORDS).max(1);
    records
        .iter()
        .rev()
        .step_by(stride)
        .rev()
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_go_by_time_whichever_trial_is_read_first() {
        let slow = [(1.0, 5.0), (4.0, f64::NAN), (6.0, 1.0), (7.0, 1.0)];
        let quick = [(2.0, 6.0), (3.0, 2.0), (5.0, f64::NEG_INFINITY), (8.0, 7.0)];
        for reports in [[slow, quick], [quick, slow]] {
            let records = Records::of(reports.into_iter().flatten());
            assert_eq!(records.min, [(1.0, 5.0), (3.0, 2.0), (6.0, 1.0)]);
            assert_eq!(records.max, [(1.0, 5.0), (2.0, 6.0), (8.0, 7.0)]);
        }
    }
}
