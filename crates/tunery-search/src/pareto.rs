//! Comparing points by several losses at once. Lower is better, and NaN is worst.

use std::cmp::Ordering;

use crate::objective::{dominates, rank_losses};

/// The indices of the points that no other dominates, in ascending order.
/// A point with a NaN is never among them.
pub fn front<P: AsRef<[f64]>>(points: &[P]) -> Vec<usize> {
    let mut front: Vec<usize> = Vec::new();
    for index in lexicographic(points) {
        let point = points[index].as_ref();
        if !has_nan(point) && !is_dominated(point, &front, points) {
            front.push(index);
        }
    }
    front.sort_unstable();
    front
}

/// Each point's non-dominated rank: 0 on the front, 1 on the front of the rest, and so on.
/// Points with a NaN share the rank after all others.
///
/// This is the efficient non-dominated sort with binary search of Zhang et al. (2015).
pub fn ranks<P: AsRef<[f64]>>(points: &[P]) -> Vec<usize> {
    let mut ranks = vec![usize::MAX; points.len()];
    let mut fronts: Vec<Vec<usize>> = Vec::new();
    for index in lexicographic(points) {
        let point = points[index].as_ref();
        if has_nan(point) {
            continue;
        }
        let rank = fronts.partition_point(|front| is_dominated(point, front, points));
        match fronts.get_mut(rank) {
            Some(front) => front.push(index),
            None => fronts.push(vec![index]),
        }
        ranks[index] = rank;
    }
    ranks.iter().map(|rank| fronts.len().min(*rank)).collect()
}

/// An order in which no point is dominated by a later one.
fn lexicographic<P: AsRef<[f64]>>(points: &[P]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..points.len()).collect();
    order.sort_by(|a, b| {
        let pairs = points[*a].as_ref().iter().zip(points[*b].as_ref());
        let mut orders = pairs.map(|(a, b)| rank_losses(*a, *b));
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    });
    order
}

fn has_nan(point: &[f64]) -> bool {
    point.iter().any(|loss| loss.is_nan())
}

/// Whether one of `front`, which is in lexicographic order and before `point`, dominates it.
fn is_dominated<P: AsRef<[f64]>>(point: &[f64], front: &[usize], points: &[P]) -> bool {
    // With two losses the last member has the lowest second one, so it alone can decide.
    let deciding = if point.len() <= 2 { 1 } else { front.len() };
    let mut members = front.iter().rev().take(deciding);
    members.any(|member| dominates(points[*member].as_ref(), point))
}
