//! Keys that the options name and no trial has reported, which are most often misspelt.

use tunery_search::Value;

use super::{Controller, Problem};
use crate::ids::TrialId;
use crate::result::TrialResult;
use crate::spec::ExperimentSpec;

const MOST_KEYS_LISTED: usize = 50;

pub(super) struct Unreported {
    metrics: Vec<String>,
    /// Those without which no trial is stopped, each after the option that names it.
    stop_keys: Vec<(&'static str, String)>,
}

impl Unreported {
    pub fn new(spec: &ExperimentSpec, time_attr: String) -> Self {
        let tuned = [
            &spec.objectives,
            &spec.scheduler.objectives,
            &spec.searcher.objectives,
        ];
        let stop_dicts = spec.stop.iter().filter(|it| it.name == "thresholds");
        let limits = stop_dicts.flat_map(|it| it.options.flatten());
        let limits = limits.map(|(key, _)| ("the stop criterion", key));
        let plateaus = spec.stop.iter().filter_map(|it| {
            let metric = it.options.get("metric")?.as_str()?;
            Some(("the stopper's metric", metric.to_owned()))
        });
        let clock = ("the scheduler's time_attr", time_attr);
        Self {
            metrics: (tuned.into_iter().flatten().map(|it| it.metric.clone())).collect(),
            stop_keys: limits.chain(plateaus).chain([clock]).collect(),
        }
    }

    pub fn observe(&mut self, result: &TrialResult) {
        let lacks = |key: &str| result.number(key).is_none();
        self.metrics.retain(|key| lacks(key));
        self.stop_keys.retain(|(_, key)| lacks(key));
    }
}

impl Controller {
    pub(super) fn require_tuned_metrics(&mut self, id: TrialId) {
        let Some(metric) = self.algorithms.unreported.metrics.first() else {
            return;
        };
        self.fail(Problem::Refused(format!(
            "trial {} ended without the tuned metric {metric:?}, and no other trial has reported \
             it: {}; report {metric:?} as a number, or tune another metric",
            self.state.label(id),
            self.reported_instead(id, metric)
        )));
    }

    /// It is no error, since a later result may have them.
    pub(super) fn warn_of_missing_stop_keys(&mut self, id: TrialId) {
        for (option, key) in std::mem::take(&mut self.algorithms.unreported.stop_keys) {
            self.warn(format!(
                "{option} {key:?} stops no trial until a result has that key: trial {} lacks it \
                 so far, and {}",
                self.state.label(id),
                self.reported_instead(id, &key)
            ));
        }
    }

    fn reported_instead(&self, id: TrialId, wanted: &str) -> String {
        let result = self.state.trial(id).last_result.as_deref();
        let leaves = result.map(|it| it.metrics.flatten()).unwrap_or_default();
        match leaves.iter().find(|(key, _)| key == wanted) {
            Some((_, text @ Value::Str(_))) => {
                let text = text.to_string();
                format!("it reported the text {text:?}, which is not a number")
            }
            Some((_, value)) => format!("it reported {value}, which is not a number"),
            None if leaves.is_empty() => "it reported nothing".to_owned(),
            None => {
                let listed = leaves.iter().take(MOST_KEYS_LISTED);
                let mut keys: Vec<_> = listed.map(|(key, _)| format!("{key:?}")).collect();
                if leaves.len() > keys.len() {
                    keys.push(format!("and {} more", leaves.len() - keys.len()));
                }
                format!("it reported {}", keys.join(", "))
            }
        }
    }
}
