//! Robust PCA: a matrix as a low-rank part plus sparse outliers.

mod adaptive;
mod admm;
mod noise;
mod pursuit;
mod start;

use std::time::Instant;

use ndarray::{Array1, Array2};

pub use pursuit::pcp;

use self::adaptive::Adaptive;
use super::engine::{Problem, Weights, solve_penalised};
use super::{Data, Factors, Fit, Notice, Outliers, Part, RowObjective};
use crate::error::positive;
use crate::solvers::Options;
use crate::{Error, Real, Result};

/// A matrix split in two.
#[derive(Clone, Debug)]
pub struct Split {
    /// The low-rank part.
    pub fit: Fit,
    /// How the sparse part follows from the residual.
    pub outliers: Outliers,
    /// From [`pcp`]: ‖M − L − S‖ / ‖M‖ over the observed cells.
    pub residual: Option<f64>,
    /// From [`robust_pca`]: the standard deviation of the noise.
    pub noise: Option<f64>,
}

impl Split {
    /// The sparse part of `data`, the matrix that was split: exactly zero off the outliers.
    pub fn sparse<'a, T: Real>(&self, data: impl Into<Data<'a>>) -> Result<Array2<T>> {
        self.fit.product().dense(Part::Sparse(&data.into(), &self.outliers))
    }
}

fn require_dense(data: &Data) -> Result<()> {
    if !data.is_sparse() {
        return Ok(());
    }
    let advice = "must be dense, since its unstored cells could be zeros or missing: make it dense with zeros there, or with NaN";
    Err(Error::invalid("M", advice))
}

/// Minimises ½‖M − S − L‖² + `lam_sparse`·‖S‖₁ + `lam_nuclear`·‖L‖_*, over the observed cells.
pub fn sparse_plus_low_rank<'a>(
    m: impl Into<Data<'a>>,
    lam_sparse: f64,
    lam_nuclear: f64,
    warm_start: Option<&Factors>,
    options: &Options,
) -> Result<Split> {
    let weights = Weights {
        clip: positive("lam_sparse", lam_sparse)?,
        lam: positive("lam_nuclear", lam_nuclear)?,
        max_rank: usize::MAX,
        wanted: 1e-9,
    };
    let data = m.into();
    require_dense(&data)?;
    Problem::solve("M", &data, options, |problem| {
        let mut fit = solve_penalised(problem, weights, false, warm_start, options)?;
        if problem.typical > 0.0 && fit.report.converged() {
            if fit.factors.rank() == 0 {
                fit.notices.push(Notice::NoLowRank("lower lam_nuclear or raise lam_sparse"));
            } else if lam_sparse >= lam_nuclear {
                // No entry of the residual can exceed its spectral norm.
                fit.notices.push(Notice::NoOutliers("lam_sparse"));
            }
        }
        Ok(Split { fit, outliers: Outliers::Shrunk(lam_sparse), residual: None, noise: None })
    })
}

/// Splits M with no weights to choose.
///
/// It finds the components that stand clear of the rest and fits them without shrinkage, under a
/// loss that follows the noise level and ignores gross outliers. Further components are shrunk.
/// With `rank`, it fits no more than that many. Outliers are the residuals too large to be noise.
pub fn robust_pca<'a>(
    m: impl Into<Data<'a>>,
    rank: Option<usize>,
    warm_start: Option<&Factors>,
    options: &Options,
) -> Result<Split> {
    let data = m.into();
    require_dense(&data)?;
    let started = Instant::now();
    let n = data.dim().0.min(data.dim().1);
    if let Some(rank) = rank.filter(|&rank| rank > n && n > 0) {
        return Err(Error::invalid(
            "rank",
            format!("must be at most {n}, the shorter side of M, got {rank}"),
        ));
    }
    Problem::solve("M", &data, options, |problem| {
        let (start, unit) =
            (start::choose(problem, rank, options)?, problem.executor.scale.recip());
        let (rule, report) = Adaptive::run(problem, start, warm_start, &options.since(started))?;
        let (outliers, noise) =
            (Outliers::Above(unit * rule.outlying()), Some(unit * rule.noise.level));
        let (loss, threshold, free) = (rule.loss().times(unit), unit * rule.threshold(), rule.free);
        let ridge = |s: &Array1<f64>| {
            (0..s.len()).map(|c| if c < free { 0.0 } else { threshold / s[c] }).collect()
        };
        let settled = rule.last;
        let fit = problem.fit(&settled, report, |s| RowObjective { loss, ridge: ridge(s) })?;
        Ok(Split { fit, outliers, residual: None, noise })
    })
}
