//! The schedulers that the simulator runs, each with options that suit nine steps.

use tunery_core::spec::SchedulerSpec;
use tunery_search::{Map, Mode, Objective};

/// Options are given as JSON.
pub fn named(name: &str, options: serde_json::Value) -> SchedulerSpec {
    SchedulerSpec {
        name: name.into(),
        options: serde_json::from_str::<Map>(&options.to_string()).unwrap(),
        objectives: Vec::new(),
    }
}

pub fn all() -> Vec<SchedulerSpec> {
    use serde_json::json;
    let step = "training_iteration";
    let pbt = |synch: bool| {
        json!({
            "time_attr": step, "perturbation_interval": 3, "quantile_fraction": 0.5,
            "hyperparam_mutations": {"x": {"uniform": [0, 1]}, "net": {"width": [8, 16, 32]}},
            "require_attrs": false, "synch": synch,
        })
    };
    let pb2 = |synch: bool| {
        json!({
            "time_attr": step, "perturbation_interval": 4, "hyperparam_bounds": {"x": [0, 1]},
            "require_attrs": false, "synch": synch,
        })
    };
    let median = |hard_stop: bool| {
        json!({
            "time_attr": step, "grace_period": 2, "min_samples_required": 2, "min_time_slice": 3,
            "hard_stop": hard_stop,
        })
    };
    let two_objectives = |mut spec: SchedulerSpec| {
        let objective = |metric: &str, mode| Objective {
            metric: metric.into(),
            mode,
        };
        spec.objectives = vec![objective("loss", Mode::Min), objective(step, Mode::Max)];
        spec
    };
    let stopping = named("asha", json!({"max_t": 8, "reduction_factor": 2}));
    let promoting = named(
        "asha",
        json!({"max_t": 8, "reduction_factor": 2, "promote": true}),
    );
    let hyperband = json!({"name": "hyperband", "options": {"max_t": 4, "reduction_factor": 2}});
    vec![
        named("fifo", json!({})),
        stopping.clone(),
        two_objectives(stopping),
        promoting.clone(),
        two_objectives(promoting),
        named(
            "asha",
            json!({"max_t": 4, "reduction_factor": 2, "brackets": 3, "promote": true, "stop_last_trials": false}),
        ),
        named("pasha", json!({"max_t": 8, "reduction_factor": 2})),
        named("hyperband", json!({"max_t": 7})),
        named("hb_bohb", json!({"max_t": 9})),
        named("hb_bohb", json!({"max_t": 3, "stop_last_trials": false})),
        named("median", median(true)),
        named("median", median(false)),
        named("pbt", pbt(false)),
        named("pbt", pbt(true)),
        named("pb2", pb2(false)),
        named("pb2", pb2(true)),
        named("resource_changing", json!({})),
        named(
            "resource_changing",
            json!({"base": hyperband, "allocate": "top"}),
        ),
    ]
}
