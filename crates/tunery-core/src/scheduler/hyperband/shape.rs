//! The sizes and rungs of HyperBand's brackets, rounded as Ray Tune rounds them.

/// More brackets in a band are surely a mistake.
pub(super) const MOST_BRACKETS: f64 = 200.0;

pub(super) struct Shape {
    /// How many trials the bracket starts with.
    pub size: usize,
    /// Trials are halved at each of these rising times but the last, which ends their training.
    pub rung_times: Vec<f64>,
}

pub(super) fn bracket_count(max_t: f64, factor: f64) -> f64 {
    max_t.log(factor).round().max(0.0) + 1.0
}

/// One band, from the bracket that trains all in full to the one that halves most often.
pub(super) fn band(max_t: f64, factor: f64) -> Vec<Shape> {
    let count = bracket_count(max_t, factor);
    let shape = |halvings: i32| {
        let spread = factor.powi(halvings);
        let first = match halvings {
            0 => max_t,
            _ => (max_t / spread).floor(),
        };
        let next = |time: &f64| {
            let later = (time * factor).floor().max(time + 1.0);
            (*time < max_t).then_some(later.min(max_t))
        };
        let times = std::iter::successors(Some(first), next);
        (first > 0.0).then(|| Shape {
            size: (count / f64::from(halvings + 1) * spread).ceil() as usize,
            rung_times: times.take(halvings as usize + 1).collect(),
        })
    };
    (0..count as i32).filter_map(shape).collect()
}
