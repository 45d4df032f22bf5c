//! A low-rank iterate as the solver holds it, and the best one of a run.

use ndarray::{Array2, s};

use super::Problem;
use crate::Result;
use crate::linalg::cholesky::whiten;
use crate::linalg::orthonormal::tall_svd;
use crate::linalg::product::{multiply, scale_columns};
use crate::linalg::svd::Svd;
use crate::lowrank::Loss;
use crate::lowrank::passes::{Candidate, LeftGram, Probe, RestoreBest};
use crate::solvers::Report;

/// L = left·`rotation`·`right`ᵀ, where the blocks hold `left`.
#[derive(Clone)]
pub struct Iterate {
    pub rotation: Array2<f64>,
    pub right: Array2<f64>,
    /// The singular values: exact once settled, and nearly so before.
    pub values: Vec<f64>,
}

impl Iterate {
    pub fn zero(n: usize) -> Self {
        Self { rotation: Array2::zeros((0, 0)), right: Array2::zeros((n, 0)), values: Vec::new() }
    }

    pub fn rank(&self) -> usize {
        self.values.len()
    }

    pub fn nuclear_norm(&self) -> f64 {
        self.values.iter().fold(0.0, |sum, value| sum + value)
    }

    pub fn frobenius_norm(&self) -> f64 {
        self.values.iter().fold(0.0, |sum, value| sum + value * value).sqrt()
    }

    /// The R with L = left·Rᵀ.
    pub fn right_factor(&self) -> Array2<f64> {
        multiply(self.right.view(), self.rotation.t())
    }

    /// The slope of `loss` at M − L.
    pub fn residual(&self, problem: &Problem, loss: Loss) -> Candidate {
        Candidate::Residual {
            rotation: self.rotation.clone(),
            right: self.right.clone(),
            loss,
            by_entries: problem.by_entries,
        }
    }

    /// The loss, in `f64`.
    pub fn loss(&self, problem: &mut Problem, loss: Loss) -> Result<f64> {
        let block = Some(Array2::zeros((self.right.nrows(), 0)));
        let pass = Probe { candidate: self.residual(problem, loss), block, again: false };
        Ok(problem.executor.run(&pass)?.loss)
    }

    /// The same matrix as an exact SVD: `right` is V, and left·`rotation` is U·diag(`values`).
    pub fn settle(&self, problem: &mut Problem) -> Result<Self> {
        if self.rank() == 0 {
            return Ok(self.clone());
        }
        let inner = problem.executor.run(&LeftGram(self.rotation.clone()))?;
        let to_orthonormal = whiten(inner.view(), 1e-13).transform;
        let core =
            multiply(self.right.view(), multiply(inner.view(), to_orthonormal.view()).view());
        let Svd { u: right, mut values, v: turn } = tall_svd(core.view(), &mut problem.random)?;
        let negligible = 1e-14 * values[0];
        values.retain(|&value| value > negligible);
        let to_left =
            multiply(multiply(self.rotation.view(), to_orthonormal.view()).view(), turn.view());
        let rotation = scale_columns(to_left.view(), values.iter().copied());
        Ok(Self { rotation, right: right.slice(s![.., ..values.len()]).to_owned(), values })
    }
}

/// A proven gap this many times its estimate means that a component is missing.
pub const MISSING_COMPONENT: f64 = 30.0;

/// The last iterate of a run, its best one, and the best lower bound on the optimum.
pub struct Standing {
    pub last: Iterate,
    /// Of `last`.
    pub objective: f64,
    /// An earlier iterate with a lower objective.
    best: Option<(f64, Iterate)>,
    pub lower_bound: f64,
    /// The last ratio of a proven gap to the solver's estimate of it.
    pub calibration: f64,
}

impl Standing {
    pub fn new(start: Iterate) -> Self {
        Self {
            last: start,
            objective: f64::INFINITY,
            best: None,
            lower_bound: 0.0,
            calibration: 1.0,
        }
    }

    /// Whether the blocks must keep the last iterate when they replace it.
    pub fn last_is_best(&self) -> bool {
        self.best.is_none()
    }

    pub fn record(&mut self, objective: f64, iterate: Iterate) {
        let before = (
            std::mem::replace(&mut self.objective, objective),
            std::mem::replace(&mut self.last, iterate),
        );
        self.best = self.best.take().or(Some(before)).filter(|best| best.0 < objective);
    }

    /// The relative gap of the last iterate, were the optimum at least `lower_bound`.
    pub fn gap_to(&self, lower_bound: f64) -> f64 {
        let excess = self.objective - lower_bound.max(self.lower_bound);
        if excess <= 0.0 { 0.0 } else { excess / self.objective }
    }

    /// A factor for the default tolerance, below 1 when the top singular value, which costs `weight`
    /// a unit, is most of the objective. A large offset would otherwise excuse missing all the rest.
    pub fn detail(&self, weight: f64) -> f64 {
        let top = weight * self.last.values.first().unwrap_or(&0.0);
        if top > 0.0 { (4.0 * (1.0 - top / self.objective)).clamp(1e-6, 1.0) } else { 1.0 }
    }

    pub fn gap(&self) -> f64 {
        self.gap_to(0.0)
    }

    /// If an `estimate` promised the `goal` and the proof fell short, corrects later estimates, and
    /// returns how many times too low an uncorrected one was.
    pub fn calibrate(&mut self, estimate: f64, goal: f64) -> Option<f64> {
        let ratio = (estimate <= goal && self.gap() > goal)
            .then(|| self.calibration * self.gap() / estimate)?;
        self.calibration = ratio.min(MISSING_COMPONENT);
        Some(ratio)
    }

    /// Goes back to the best iterate if the run stopped short on a worse one. True if it did.
    pub fn fall_back(&mut self, report: &Report, problem: &mut Problem) -> Result<bool> {
        let Some(best) = self.best.take().filter(|_| !report.converged()) else { return Ok(false) };
        problem.executor.run(&RestoreBest)?;
        (self.objective, self.last) = best;
        Ok(true)
    }
}
