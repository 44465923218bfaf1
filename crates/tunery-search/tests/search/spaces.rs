//! Distributions, their bounds, and the mistakes that are refused.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tunery_search::random::stream;
use tunery_search::space::Numeric;
use tunery_search::{Space, Value};

use crate::driver::{cube, number, value};

fn named(name: &str, arguments: serde_json::Value) -> Result<Space, String> {
    let Value::List(arguments) = value(arguments) else {
        panic!("arguments are a list")
    };
    Space::distribution(name, &arguments).map_err(|error| error.to_string())
}

fn tally(space: &Space) -> BTreeMap<String, u32> {
    let (mut counts, mut stream) = (BTreeMap::new(), stream(0, "tally", 0));
    (0..6000).for_each(|_| {
        *counts
            .entry(space.sample(&mut stream).to_string())
            .or_default() += 1
    });
    counts
}

#[test]
fn bounds_are_included_as_in_ray() {
    for (name, arguments, expected) in [
        ("randint", json!([-1, 2]), "-1 0 1"),
        ("randint", json!([0.5, 3.0]), "1 2"),
        ("qrandint", json!([1, 4, 1]), "1 2 3"),
        ("qrandint", json!([1, 9, 3]), "3 6 9"),
        ("qrandint", json!([-5, 1, 2]), "-2 -4 0"),
        ("lograndint", json!([1, 5]), "1 2 3 4"),
        ("qlograndint", json!([1, 8, 2]), "2 4 6 8"),
        (
            "quniform",
            json!([0.1, 0.7, 0.1]),
            "0.1 0.2 0.3 0.4 0.5 0.6 0.7",
        ),
        (
            "qloguniform",
            json!([1e-4, 3e-4, 1e-4]),
            "0.0001 0.0002 0.0003",
        ),
        ("uniform", json!([1, 1]), "1.0"),
    ] {
        let drawn: Vec<String> = tally(&named(name, arguments).unwrap())
            .into_keys()
            .collect();
        assert_eq!(drawn.join(" "), expected, "{name}");
    }
}

#[test]
fn each_multiple_of_a_step_is_equally_likely() {
    for space in [Space::quniform(0.0, 1.0, 0.25), Space::qrandint(0, 20, 5)] {
        assert!(
            tally(&space.unwrap())
                .values()
                .all(|count| count.abs_diff(1200) < 120)
        );
    }
}

#[test]
fn a_bad_distribution_is_refused_with_its_cause() {
    for (name, arguments, cause) in [
        ("uniform", json!([2, 1]), "swap them"),
        ("uniform", json!([0, {"$float": "inf"}]), "must be finite"),
        ("uniform", json!([0, "1"]), "takes numbers, not \"1\""),
        ("uniform", json!([0]), "takes (lower, upper)"),
        ("loguniform", json!([0, 1]), "lower bound above 0"),
        ("quniform", json!([0, 1, 0]), "above 0"),
        ("quniform", json!([0.1, 1, 0.25]), "not divisible"),
        ("quniform", json!([0, 1e9, 1e-9]), "cannot be stepped"),
        ("randint", json!([3, 3]), "upper bound is left out"),
        ("randint", json!([0, 1e30]), "64 bits"),
        ("qrandint", json!([1, 2, 5]), "no multiple"),
        ("qrandint", json!([0, 10, 2.5]), "whole q"),
        ("randn", json!([0, 0]), "sd above 0"),
        ("choice", json!([]), "empty"),
        ("log_uniform", json!([1, 2]), "did you mean \"loguniform\""),
    ] {
        let problem = named(name, arguments).unwrap_err();
        assert!(problem.contains(cause), "{name}: {problem}");
    }
}

#[test]
fn a_mistake_is_reported_under_its_key() {
    let layers = Space::List(vec![
        Space::constant(1),
        Space::Choice(vec![Space::map([("width", Space::Grid(vec![]))])]),
    ]);
    assert_eq!(
        Space::map([("layers", layers)])
            .validate()
            .unwrap_err()
            .path,
        "layers/1/width"
    );
    let deep = (0..40).fold(Space::constant(1), |inner, _| Space::map([("a", inner)]));
    assert!(
        deep.validate()
            .unwrap_err()
            .problem
            .contains("nested more than 32")
    );
    assert!(
        cube(&["x", "x"])
            .validate()
            .unwrap_err()
            .problem
            .contains("twice")
    );
}

#[test]
fn a_partial_point_picks_its_option_and_draws_the_rest() {
    let option = |name: &str, key| {
        Space::map([
            ("name", Space::constant(name)),
            (key, Space::uniform(0.0, 1.0).unwrap()),
        ])
    };
    let space = Space::map([(
        "optimiser",
        Space::Choice(vec![option("sgd", "momentum"), option("adam", "beta")]),
    )]);
    let complete = |point| space.complete(&value(point), &mut stream(0, "point", 0));
    for point in [
        json!({"optimiser": {"name": "adam"}}),
        json!({"optimiser/beta": 0.5}),
    ] {
        let config = complete(point).unwrap();
        assert!(
            space.contains(&config) && config.to_string().contains("adam"),
            "{config}"
        );
    }
    let outside = complete(json!({"optimiser": {"name": "sgd", "momentum": 3}})).unwrap();
    assert!(number(&outside, "optimiser/momentum") == 3.0 && !space.contains(&outside));
    let refusal = complete(json!({"optimiser": {"name": "sgd", "momentun": 0.5}})).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "\"optimiser\": there is no parameter \"momentun\"; did you mean \"momentum\"?"
    );
}

#[test]
fn a_path_sets_one_part_and_keeps_the_shape_around_it() {
    let unit = || Space::uniform(0.0, 1.0).unwrap();
    let pair = |a: i64, b: i64| Space::Constant(value(json!([a, b])));
    let sgd = Space::map([("momentum", unit()), ("name", Space::constant("sgd"))]);
    let adam = Space::map([("name", Space::constant("adam"))]);
    let space = Space::map([
        (
            "layers",
            Space::List(vec![unit(), Space::map([("p", unit())])]),
        ),
        ("fixed", pair(1, 2)),
        ("shape", Space::Choice(vec![pair(1, 2), pair(3, 2)])),
        ("optimiser", Space::Choice(vec![sgd, adam])),
    ]);
    let complete = |point| space.complete(&value(point), &mut stream(0, "point", 0));
    for (point, key, expected) in [
        (
            json!({"layers/0": 3, "layers/1/p": 4}),
            "layers",
            json!([3, {"p": 4}]),
        ),
        (json!({"fixed/1": 7}), "fixed", json!([1, 7])),
        (json!({"shape/0": 3}), "shape", json!([3, 2])),
        (json!({"shape/0": 9}), "shape", json!([9, 2])),
        (
            json!({"optimiser/momentum": 3}),
            "optimiser",
            json!({"name": "sgd", "momentum": 3}),
        ),
        (
            json!({"optimiser": {"name": "lion"}}),
            "optimiser",
            json!({"name": "lion"}),
        ),
    ] {
        let config = complete(point).unwrap();
        assert_eq!(config.as_map().unwrap().get(key), Some(&value(expected)));
    }
    let weights = Value::Dict(vec![(0.into(), 1.into()), (1.into(), 9.into())]);
    let point = Value::from_pairs(vec![("shape".into(), weights.clone())]);
    let config = space.complete(&point, &mut stream(0, "point", 0)).unwrap();
    assert_eq!(config.as_map().unwrap().get("shape"), Some(&weights));
    assert!(space.contains(&complete(json!({"layers/0": 0.5})).unwrap()));
    for path in ["layers/2", "layers/first", "fixed/2", "fixed/-1", "shape/7"] {
        let refusal = complete(json!({path: 0.5})).unwrap_err().to_string();
        assert!(refusal.contains("there is no parameter"), "{refusal}");
    }
}

fn any_distribution() -> impl Strategy<Value = Space> {
    let real = || prop_oneof![any::<f64>(), (-300..300).prop_map(|x| f64::from(x) / 20.0)];
    let whole = || prop_oneof![any::<i64>(), -20..20_i64, Just(i64::MIN), Just(i64::MAX)];
    let (log, step) = (any::<bool>, || proptest::option::of(real()));
    prop_oneof![
        (real(), real(), log(), step()).prop_map(|(low, high, log, step)| Space::Float {
            low,
            high,
            log,
            step
        }),
        (whole(), whole(), log(), proptest::option::of(whole())).prop_map(
            |(low, high, log, step)| Space::Int {
                low,
                high,
                log,
                step
            }
        ),
        (real(), real(), step()).prop_map(|(mean, sd, step)| Space::Normal { mean, sd, step }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_distribution_is_refused_or_holds_all_that_it_gives(space in any_distribution(), position in 0.0..1.0) {
        let drawn = space.sample(&mut stream(0, "property", 0));
        prop_assert_eq!(space.validate().is_ok(), space.contains(&drawn), "{}", drawn);
        if let Some(numeric) = Numeric::new(&space) {
            for value in [0.0, position, 1.0].map(|position| numeric.value(position)) {
                prop_assert!(space.contains(&value), "{}", value);
                prop_assert!((0.0..=1.0).contains(&numeric.position(value.as_f64().unwrap())));
            }
        }
    }
}
