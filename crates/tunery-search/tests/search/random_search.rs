//! Random and grid search. The orders and counts are those that Ray Tune 2.60 gives.

use serde_json::json;
use tunery_search::{Space, Suggestion, TrialId, Value};

use crate::driver::{Setup, cube, number, value};

fn grid(values: impl IntoIterator<Item = i64>) -> Space {
    Space::grid_search(values).unwrap()
}

fn all(setup: Setup, num_samples: u64) -> Vec<Value> {
    let mut driver = Setup {
        num_samples: Some(num_samples),
        ..setup
    }
    .start();
    let total = driver.searcher.total_trials(num_samples) as usize;
    let configs = driver.run(total, |_| 0.0);
    assert_eq!(configs.len(), total);
    configs
}

/// The digits in each config, in order.
fn digits(configs: &[Value]) -> String {
    let each = configs.iter().map(|config| {
        config
            .to_string()
            .chars()
            .filter(char::is_ascii_digit)
            .collect()
    });
    each.collect::<Vec<String>>().join(" ")
}

#[test]
fn the_first_key_in_sorted_order_turns_fastest() {
    let space = Space::map([
        ("b", grid([1, 2])),
        ("a", grid([3, 4])),
        ("c", grid([7, 8])),
    ]);
    assert_eq!(
        digits(&all(Setup::new("random", space), 1)),
        "137 147 237 247 138 148 238 248"
    );
}

#[test]
fn a_grid_inside_a_grid_turns_faster_still() {
    let nested = |key, values| Space::map([(key, grid(values))]);
    let space = Space::map([
        (
            "a",
            Space::Grid(vec![nested("k", [5, 6]), Space::constant(2)]),
        ),
        (
            "c",
            Space::Grid(vec![Space::constant(7), nested("m", [0, 1])]),
        ),
    ]);
    assert_eq!(
        digits(&all(Setup::new("random", space), 1)),
        "57 67 27 50 60 51 61 20 21"
    );
}

#[test]
fn a_grid_inside_a_choice_is_gone_through_whenever_it_is_drawn() {
    let space = Space::map([
        ("a", Space::Choice(vec![grid([5, 6]), Space::constant(2)])),
        ("c", grid([7, 8])),
    ]);
    let setup = Setup {
        num_samples: Some(20),
        ..Setup::new("random", space)
    };
    let configs = all(setup.clone(), 20);
    let blocks = digits(&configs)
        .replace("57 67", "x7")
        .replace("58 68", "x8");
    assert!(blocks.contains('x') && blocks.contains('2'));
    assert_eq!(blocks.replace(['x', '2', ' '], ""), "78".repeat(20));
    let mut fresh = setup.build().unwrap();
    let mut at = |sample: usize| fresh.suggest(TrialId(0), sample as u64).unwrap();
    assert!(matches!(at(configs.len()), Suggestion::Finished { .. }));
    assert_eq!(
        at(17),
        Suggestion::Config {
            config: configs[17].clone(),
            note: None
        }
    );
}

#[test]
fn any_point_of_a_vast_grid_is_found_without_listing_it() {
    let space = Space::map(["a", "b", "c"].map(|key| (key, grid(0..10_000))));
    let mut searcher = Setup::new("random", space).build().unwrap();
    assert_eq!(searcher.total_trials(3), 3_000_000_000_000);
    assert_eq!(searcher.total_trials(u64::MAX), u64::MAX);
    let config = value(json!({"a": 9012, "b": 5678, "c": 1234}));
    assert_eq!(
        searcher.suggest(TrialId(0), 2_123_456_789_012).unwrap(),
        Suggestion::Config { config, note: None }
    );
}

#[test]
fn a_config_depends_on_its_sample_number_alone() {
    let setup = Setup::new("random", cube(&["x", "y"]));
    let mut searcher = setup.build().unwrap();
    for (sample, config) in all(setup, 20).into_iter().enumerate().rev() {
        assert_eq!(
            searcher.suggest(TrialId(99), sample as u64).unwrap(),
            Suggestion::Config { config, note: None }
        );
    }
}

#[test]
fn a_given_point_is_one_sample_of_the_grids_that_it_leaves_open() {
    let space = Space::map([("a", grid([1, 2, 3])), ("b", Space::choice([9]).unwrap())]);
    let setup =
        Setup::new("random", space).options(json!({"points_to_evaluate": [{"a": 2}, {"b": 5}]}));
    assert_eq!(digits(&all(setup.clone(), 3)), "29 15 25 35 19 29 39");
    assert_eq!(digits(&all(setup, 1)), "29 15 25 35");
}

#[test]
fn a_constant_grid_search_draws_once_for_each_pass() {
    let space = Space::map([
        ("a", Space::Grid(vec![Space::constant(1), cube(&["inner"])])),
        ("x", Space::uniform(0.0, 1.0).unwrap()),
    ]);
    let configs = all(
        Setup::new("random", space).options(json!({"constant_grid_search": true})),
        2,
    );
    let x: Vec<f64> = configs.iter().map(|config| number(config, "x")).collect();
    assert!(x[0] == x[1] && x[2] == x[3] && x[0] != x[2], "{x:?}");
}
