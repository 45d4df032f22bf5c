//! A limited-memory BFGS estimate of an inverse Jacobian.

use std::collections::VecDeque;

use crate::Real;
use crate::linalg::vector;
use crate::linalg::vector::add;

/// Pairs remembered.
const MEMORY: usize = 8;

/// A move, the change of the residual along it, and their inner product. Both vectors are in units
/// of the move's length, so that no square overflows.
struct Pair<T> {
    moved: Vec<T>,
    change: Vec<T>,
    inner: f64,
}

#[derive(Default)]
pub struct Lbfgs<T> {
    /// Oldest first.
    pairs: VecDeque<Pair<T>>,
}

impl<T: Real> Lbfgs<T> {
    pub fn forget(&mut self) {
        self.pairs.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Remembers a step between two points and their residuals, if it curves upwards.
    pub fn learn(&mut self, points: [&[T]; 2], residuals: [&[T]; 2]) {
        // A change that is only rounding would send the next step off without bound.
        if vector::distance(residuals[0], residuals[1]) <= 8.0 * T::EPS * vector::norm(points[1]) {
            return;
        }
        let unit = T::of(vector::unit_scale::<T>(vector::distance(points[0], points[1])));
        let oldest = if self.pairs.len() == MEMORY { self.pairs.pop_front() } else { None };
        let (mut moved, mut change) = oldest.map_or_else(
            || (points[0].to_vec(), points[0].to_vec()),
            |pair| (pair.moved, pair.change),
        );
        for (difference, ends) in [(&mut moved, points), (&mut change, residuals)] {
            vector::update(difference, ends, move |_, [from, to]| unit * (to - from));
        }
        let inner = vector::dot(&moved, &change);
        if inner > T::EPS.sqrt() * vector::norm(&change) {
            self.pairs.push_back(Pair { moved, change, inner });
        }
    }

    /// Multiplies `x` by the estimate.
    pub fn apply(&self, x: &mut [T]) {
        let Some(newest) = self.pairs.back() else { return };
        let mut shares = [0.0; MEMORY];
        for (pair, share) in self.pairs.iter().zip(&mut shares).rev() {
            *share = vector::dot(&pair.moved, x) / pair.inner;
            add(x, -*share, &pair.change);
        }
        let gain = T::of(newest.inner / vector::dot(&newest.change, &newest.change));
        vector::update(x, [], move |x, []| gain * x);
        for (pair, share) in self.pairs.iter().zip(shares) {
            add(x, share - vector::dot(&pair.change, x) / pair.inner, &pair.moved);
        }
    }
}
