//! Pareto fronts and parameter importances.

use rand::RngExt;
use tunery_search::importance::importances;
use tunery_search::objective::dominates;
use tunery_search::random::stream;
use tunery_search::{Space, Value, pareto};

use crate::driver::{Setup, cube, number};

#[test]
fn a_rank_is_one_more_than_that_of_the_worst_point_that_dominates() {
    for objectives in 1..5 {
        let mut stream = stream(0, "pareto", objectives);
        let mut point = |_| {
            (0..objectives)
                .map(|_| stream.random_range(0..6).into())
                .collect()
        };
        let points: Vec<Vec<f64>> = (0..150).map(&mut point).collect();
        let ranks = pareto::ranks(&points);
        for (point, rank) in points.iter().zip(&ranks) {
            let above = points
                .iter()
                .zip(&ranks)
                .filter(|(other, _)| dominates(other, point));
            assert_eq!(*rank, above.map(|(_, rank)| rank + 1).max().unwrap_or(0));
        }
        assert_eq!(
            pareto::front(&points),
            (0..150)
                .filter(|index| ranks[*index] == 0)
                .collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_point_with_a_nan_ranks_last() {
    let points = [
        [0.0, f64::NAN],
        [1.0, 2.0],
        [2.0, 3.0],
        [f64::INFINITY, 1.0],
    ];
    assert_eq!(
        (pareto::ranks(&points), pareto::front(&points)),
        (vec![2, 0, 1, 0], vec![1, 3])
    );
}

fn shares(
    searcher: &'static str,
    space: Space,
    trials: usize,
    loss: impl Fn(&Value) -> f64,
) -> Vec<(String, f64)> {
    let configs = Setup::new(searcher, space.clone())
        .start()
        .run(trials, &loss);
    importances(
        &space,
        &configs
            .iter()
            .map(|config| (config, loss(config)))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn a_bump_and_an_interaction_stand_out_among_decoys() {
    let space = cube(&[
        "d1", "bump", "d2", "left", "d3", "d4", "right", "d5", "d6", "d7",
    ]);
    let loss = |config: &Value| {
        let centred = |key| 2.0 * number(config, key) - 1.0;
        centred("bump").powi(2) + centred("left") * centred("right")
    };
    // TPE crowds one corner, so the effects elsewhere are known only roughly.
    for (searcher, trials, slack) in [("random", 100, 0.2), ("tpe", 600, 0.4)] {
        let shares = shares(searcher, space.clone(), trials, loss);
        // The exact shares are 2/7 for the bump and 5/14 for each of the others.
        for (name, share) in &shares {
            let expected = match name.as_str() {
                "bump" => 2.0 / 7.0,
                "left" | "right" => 5.0 / 14.0,
                _ => 0.0,
            };
            assert!(
                (share - expected).abs() < 0.001 + slack * expected,
                "{searcher}: {shares:?}"
            );
        }
    }
}

#[test]
fn a_choice_that_makes_trials_fail_matters() {
    let option = |name: &str| {
        Space::map([
            ("name", Space::constant(name)),
            ("rate", Space::uniform(0.0, 1.0).unwrap()),
        ])
    };
    let space = Space::map([
        ("x", Space::uniform(0.0, 1.0).unwrap()),
        (
            "optimiser",
            Space::Choice(vec![option("a"), option("broken")]),
        ),
    ]);
    let loss = |config: &Value| {
        if config.to_string().contains("broken") {
            f64::NAN
        } else {
            number(config, "optimiser/rate")
        }
    };
    let names: Vec<String> = shares("random", space, 60, loss)
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    assert_eq!(names, ["optimiser", "optimiser/rate", "x"]);
}

#[test]
fn without_differences_nothing_matters() {
    assert_eq!(shares("random", cube(&["x"]), 1, |_| 1.0), []);
    assert_eq!(
        shares("random", cube(&["x"]), 9, |_| 1.0),
        [("x".into(), 0.0)]
    );
}
