//! Robust PCA: a matrix as a low-rank part plus sparse outliers.

mod adaptive;
mod admm;
mod ceiling;
mod noise;
mod pursuit;
mod schedule;

use ndarray::Array2;

pub use pursuit::pcp;

use self::adaptive::Adaptive;
use super::engine::{Problem, Weights, solve_penalised};
use super::{Data, Factors, Fit, Notice, Outliers, Part};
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
        let mut fit = solve_penalised(problem, weights, warm_start, options)?;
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
/// It finds the noise level, and fits the components above it under a loss that ignores gross
/// outliers. Only those near the noise are shrunk. With `rank`, it fits no more than that many.
/// Outliers are the residuals too large to be noise.
pub fn robust_pca<'a>(
    m: impl Into<Data<'a>>,
    rank: Option<usize>,
    warm_start: Option<&Factors>,
    options: &Options,
) -> Result<Split> {
    let data = m.into();
    require_dense(&data)?;
    let n = data.dim().0.min(data.dim().1);
    if let Some(rank) = rank.filter(|&rank| rank > n && n > 0) {
        return Err(Error::invalid(
            "rank",
            format!("must be at most {n}, the shorter side of M, got {rank}"),
        ));
    }
    Problem::solve("M", &data, options, |problem| {
        let unit = problem.executor.scale.recip();
        let (rule, report) = Adaptive::run(problem, rank, warm_start, options)?;
        let (outliers, noise) =
            (Outliers::Above(unit * rule.outlying()), Some(unit * rule.noise()));
        let (row_objective, settled) = (rule.row_objective(unit), rule.last);
        let fit = problem.fit(&settled, report, |_| row_objective)?;
        Ok(Split { fit, outliers, residual: None, noise })
    })
}
