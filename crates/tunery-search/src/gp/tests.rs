use rand::RngExt;

use super::likelihood::Likelihood;
use super::{Acquisition, Axis, Gp};
use crate::math::tests::{assert_close, assert_gradient};
use crate::random::stream;

const LOSSES: [f64; 5] = [0.3, 1.0, 0.0, 0.6, 0.45];

fn columns() -> Vec<Vec<f64>> {
    vec![
        vec![0.1, 0.4, 0.7, 0.9, 0.3],
        vec![0.2, 0.9, 0.3, 0.8, 0.5],
        vec![0.0, 1.0, 2.0, 0.0, 1.0],
    ]
}

fn lattice(side: u32) -> Vec<Vec<f64>> {
    let at = |step: u32| f64::from(step) / f64::from(side - 1);
    (0..side * side)
        .map(|index| vec![at(index / side), at(index % side)])
        .collect()
}

#[test]
fn the_likelihood_matches_scipy() {
    let likelihood = Likelihood::new(&[Axis::Number; 2], &columns(), &LOSSES, false);
    let cost = likelihood.cost(&[0.5, 0.8, 0.01, 1.0].map(f64::ln), &mut [0.0; 4]);
    // `multivariate_normal.logpdf` with scikit-learn's Matérn kernel, at the best mean and variance.
    assert_close(
        cost + 2.5 * (1.0 + std::f64::consts::TAU.ln()),
        2.0974615286975036,
        1e-10,
    );
}

#[test]
fn the_gradients_of_the_likelihood_and_the_prior_match_differences() {
    let axes = [Axis::Time, Axis::Number, Axis::Category];
    let likelihood = Likelihood::new(&axes, &columns(), &LOSSES, true);
    let logs = [0.3, -0.9, 0.1, -3.0, -0.7];
    assert_gradient(|logs, gradient| likelihood.cost(logs, gradient), &logs);
    assert_gradient(
        |logs, gradient| likelihood.prior_cost(logs, gradient),
        &logs,
    );
}

#[test]
fn the_gradients_of_the_acquisitions_match_differences() {
    let points = lattice(3);
    let losses: Vec<f64> = points
        .iter()
        .map(|x| (5.0 * x[0]).sin() + x[1] * x[1])
        .collect();
    let model = Gp::fit(&points, &losses).with_pending(&[[0.6, 0.7]]);
    for acquisition in [
        Acquisition::Improvement { best: 0.0 },
        Acquisition::ConfidenceBound { kappa: 2.0 },
    ] {
        assert_gradient(
            |x, gradient| model.cost_and_gradient(acquisition, x, gradient),
            &[0.3, 0.2],
        );
    }
}

#[test]
fn it_predicts_between_points_and_is_sure_of_pending_ones() {
    let truth = |x: &[f64]| 100.0 + 10.0 * (3.0 * x[0]).sin() * x[1];
    let mut stream = stream(0, "points", 0);
    let points: Vec<Vec<f64>> = (0..40)
        .map(|_| vec![stream.random(), stream.random()])
        .collect();
    let model = Gp::fit(
        &points,
        &points.iter().map(|x| truth(x)).collect::<Vec<_>>(),
    );
    let (mean, sd) = model.predict(&[0.33, 0.71]);
    assert!(
        (mean - truth(&[0.33, 0.71])).abs() < 0.05 && sd < 0.2,
        "{mean} {sd}"
    );
    let far = [1.4, 1.4];
    let (before, after) = (
        model.predict(&far),
        model.with_pending(&[far]).predict(&far),
    );
    assert_close(after.0, before.0, 1e-9);
    assert!(after.1 < 0.1 * before.1);
}

#[test]
fn a_drifting_minimum_is_found_where_it_is_now() {
    let points = lattice(7);
    let losses: Vec<f64> = points
        .iter()
        .map(|x| (x[1] - 0.2 - 0.6 * x[0]).powi(2))
        .collect();
    let model = Gp::fit_time_varying(&points, &losses);
    let best = model.minimize_confidence_bound(&[1.0], 0.0, &mut stream(0, "test", 0));
    assert_eq!(best[0], 1.0);
    assert_close(best[1], 0.8, 0.03);
}

#[test]
fn useless_data_still_give_finite_predictions() {
    let same = vec![vec![0.5]; 3];
    for losses in [
        &[][..],
        &[1.0],
        &[2.0; 3],
        &[f64::NAN; 3],
        &[f64::INFINITY, -1e300, 1e300],
    ] {
        let (mean, sd) = Gp::fit(&same, losses).predict(&[0.2]);
        assert!(
            mean.is_finite() && sd.is_finite() && sd > 0.0,
            "{losses:?}: {mean} {sd}"
        );
    }
}
