//! Upper bounds on the largest eigenvalue of a positive semidefinite operator.
//!
//! Lanczos from a unit vector q yields polynomials pⱼ that are orthonormal under the weights
//! ⟨q, uᵢ⟩² at the eigenvalues λᵢ. So an eigenvalue at t has weight at most 1 / Σⱼ pⱼ(t)². A
//! Gaussian start gives every eigenvector a χ² weight, and independent runs add theirs: once the
//! runs leave less room at t than chance allows, nothing lies at or above t. No gap is assumed.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::Real;
use super::orthonormal::deflate;
use super::random::{Random, gaussian};
use crate::Result;
use crate::runtime::interrupt;

/// Runs side by side. A product with this many vectors costs little more than with one.
pub const RUNS: usize = 8;
/// χ² with [`RUNS`] degrees of freedom falls below this with probability 1e-12.
const IMPLAUSIBLE_WEIGHT: f64 = 4.4e-3;

/// Independent Lanczos runs on an operator restricted to the complement of a known subspace.
pub struct Lanczos<'a, T> {
    known: ArrayView2<'a, T>,
    current: Array2<T>,
    previous: Array2<T>,
    /// The squared length of each run's Gaussian start.
    start_squares: Array1<f64>,
    /// For each step, the runs' diagonal and off-diagonal recurrence coefficients.
    steps: Vec<(Array1<f64>, Array1<f64>)>,
}

impl<'a, T: Real> Lanczos<'a, T> {
    /// Starts afresh, orthogonal to the orthonormal columns of `known`.
    pub fn new(known: ArrayView2<'a, T>, random: &mut Random) -> Self {
        let mut current = gaussian((known.nrows(), RUNS), random);
        deflate(&mut current, known);
        let start_squares = normalize(&mut current).mapv(|length| length * length);
        let previous = Array2::zeros(current.dim());
        Self { known, current, previous, start_squares, steps: Vec::new() }
    }

    /// The steps taken so far.
    pub fn depth(&self) -> usize {
        self.steps.len()
    }

    /// Advances every run by one product with the operator.
    pub fn step(
        &mut self,
        operator: impl FnOnce(ArrayView2<T>) -> Result<Array2<T>>,
    ) -> Result<()> {
        interrupt::check()?;
        let mut next = operator(self.current.view())?;
        // Twice, since the known directions may dwarf the rest.
        deflate(&mut next, self.known);
        if let Some((_, beta)) = self.steps.last() {
            next -= &(&self.previous * &beta.mapv(T::of));
        }
        let alpha = column_dots(&next, &self.current);
        next -= &(&self.current * &alpha.mapv(T::of));
        deflate(&mut next, self.known);
        let beta = normalize(&mut next);
        self.previous = std::mem::replace(&mut self.current, next);
        self.steps.push((alpha, beta));
        Ok(())
    }

    /// The most weight that the runs leave for an eigenvalue at or above `level`; infinite if one
    /// of them has seen such a value.
    fn room_at(&self, level: f64) -> f64 {
        let room_in = |run: usize| {
            let (mut before, mut value, mut coupling, mut squares) = (0.0, 1.0, 0.0, 1.0);
            for (alpha, beta) in &self.steps {
                let scaled = (level - alpha[run]) * value - coupling * before;
                if scaled <= 0.0 || scaled.is_nan() {
                    return f64::INFINITY;
                }
                (before, value, coupling) = (value, scaled / beta[run], beta[run]);
                squares += value * value;
                if squares > 1e200 {
                    return 0.0;
                }
            }
            self.start_squares[run] / squares
        };
        (0..RUNS).map(room_in).sum()
    }

    /// Whether every eigenvalue is below `level`, but for a chance of 1e-12.
    pub fn rules_out(&self, level: f64) -> bool {
        self.room_at(level) < IMPLAUSIBLE_WEIGHT
    }

    /// Whether some eigenvalue is certainly at or above `level`.
    pub fn has_seen(&self, level: f64) -> bool {
        self.room_at(level).is_infinite()
    }

    /// The largest Ritz value, which the top eigenvalue is at least, and the lowest level ruled out.
    pub fn bracket(&self) -> (f64, f64) {
        let first_level = |holds: &dyn Fn(f64) -> bool| {
            // Positive floats are ordered as their bits are.
            let (mut low, mut high) = (0, f64::INFINITY.to_bits());
            while high - low > 1 {
                let middle = low + (high - low) / 2;
                *(if holds(f64::from_bits(middle)) { &mut high } else { &mut low }) = middle;
            }
            f64::from_bits(high)
        };
        (first_level(&|level| !self.has_seen(level)), first_level(&|level| self.rules_out(level)))
    }
}

fn column_dots<T: Real>(a: &Array2<T>, b: &Array2<T>) -> Array1<f64> {
    let mut dots = [0.0; RUNS];
    for (a, b) in a.axis_iter(Axis(0)).zip(b.axis_iter(Axis(0))) {
        for (run, dot) in dots.iter_mut().enumerate() {
            *dot += a[run].wide() * b[run].wide();
        }
    }
    dots.into_iter().collect()
}

/// Scales each nonzero column to unit length, and returns the lengths.
fn normalize<T: Real>(block: &mut Array2<T>) -> Array1<f64> {
    let lengths = column_dots(block, block).mapv(f64::sqrt);
    *block *= &lengths
        .mapv(|length| Some(T::of(length.recip())).filter(|x| x.is_finite()).unwrap_or_default());
    lengths
}
