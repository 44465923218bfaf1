//! The schedulers that the simulator runs, each with options that suit nine steps.

use tunery_core::spec::SchedulerSpec;
use tunery_search::Map;

fn named(name: &str, options: Map) -> SchedulerSpec {
    SchedulerSpec {
        name: name.into(),
        options,
        objectives: Vec::new(),
    }
}

pub fn all() -> Vec<SchedulerSpec> {
    let halving = Map::new().with("max_t", 8).with("reduction_factor", 2);
    vec![
        named("fifo", Map::new()),
        named("asha", halving.clone()),
        named("asha", halving.clone().with("promote", true)),
        named("pasha", halving),
    ]
}
