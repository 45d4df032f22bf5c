//! The low-rank part of new rows: for each, a small robust ridge regression on the fit's V.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::passes::quantile;
use super::{Data, Loss, Product};
use crate::linalg::cholesky::whiten;
use crate::linalg::product::gram;
use crate::linalg::vector::{max_abs, unit_scale};
use crate::runtime::{interrupt, memory, parallel};
use crate::{Error, Result};

/// Newton steps at one clip level; a piecewise quadratic rarely needs ten.
const MAX_STEPS: usize = 60;
/// How fast the clip level falls from the size of the residuals to its own.
const CLIP_DECAY: f64 = 0.2;

/// What a fit's objective asks of one row x: min Σ loss(x − V·a) + ½ Σ ridgeⱼ·aⱼ² over a.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowObjective {
    /// The loss on each observed cell.
    pub loss: Loss,
    /// One for each component: λ/s for a nuclear norm, and 0 where nothing is shrunk.
    pub ridge: Array1<f64>,
}

impl RowObjective {
    /// The rows of U that `new_rows` would have in `fit`, and whether each has an observed cell.
    pub fn scores(&self, fit: &Product, new_rows: &Data) -> Result<(Array2<f64>, Array1<bool>)> {
        let ((count, width), rank) = (new_rows.dim(), fit.s.len());
        if width != fit.dim().1 {
            return Err(Error::invalid(
                "new_rows",
                format!("must have {} columns, got {width}", fit.dim().1),
            ));
        }
        memory::require_room::<f64>(count as f64 * rank as f64, "the scores of the new rows")?;
        let (cells, whole) = (new_rows.cells(false)?, gram(fit.v));
        let (mut scores, mut known) =
            (Array2::zeros((count, rank)), Array1::from_elem(count, false));
        let row_flops = 2_000 + 20 * rank * (rank * rank + width);
        let (batch, pieces) = (
            (20_000_000 / row_flops).clamp(1, count.div_ceil(2).max(1)),
            parallel::pieces(count * row_flops),
        );
        let mut batches = scores
            .axis_chunks_iter_mut(Axis(0), batch)
            .zip(known.axis_chunks_iter_mut(Axis(0), batch))
            .enumerate()
            .peekable();
        while batches.peek().is_some() {
            interrupt::check()?;
            let solved =
                parallel::map(batches.by_ref().take(pieces), |(index, (mut scores, mut known))| {
                    let (entries, start) =
                        cells.entries(index * batch..index * batch + known.len());
                    let mut values = Vec::<f64>::new();
                    for (offset, mut score) in scores.rows_mut().into_iter().enumerate() {
                        let cols: Vec<usize> = entries
                            .columns(start + offset)
                            .iter()
                            .map(|&col| col as usize)
                            .collect();
                        entries.read_values(start + offset, 1.0, &mut values);
                        if let Some(entry) = values.iter().position(|value| value.is_infinite()) {
                            let cell = (index * batch + offset, cols[entry]);
                            return Err(Error::infinite("new_rows", cell));
                        }
                        known[offset] = cols.iter().any(|&col| fit.known_cols[col]);
                        let complete = cols.len() == width && cols.is_sorted();
                        let subset = (!complete).then(|| fit.v.select(Axis(0), &cols));
                        let design = subset.as_ref().map_or(fit.v.view(), |subset| subset.view());
                        let inner = subset
                            .as_ref()
                            .map_or_else(|| whole.clone(), |subset| gram(subset.view()));
                        score.assign(&(self.solve(design, &inner, &values) / fit.s));
                    }
                    Ok(())
                });
            solved.into_iter().collect::<Result<()>>()?;
        }
        Ok((scores, known))
    }

    /// Its value for `values` on `design`, at these coefficients.
    pub(super) fn cost(&self, design: ArrayView2<f64>, values: &[f64], at: ArrayView1<f64>) -> f64 {
        let misfit: f64 =
            design.dot(&at).iter().zip(values).map(|(fit, x)| self.loss.value(x - fit)).sum();
        misfit + 0.5 * (&self.ridge * &at).dot(&at)
    }

    /// The best coefficients for `values` on `design`, whose Gram matrix is `inner`.
    pub(super) fn solve(
        &self,
        design: ArrayView2<f64>,
        inner: &Array2<f64>,
        values: &[f64],
    ) -> Array1<f64> {
        let scale = unit_scale::<f64>(max_abs(values));
        let residuals: Array1<f64> = values.iter().map(|value| value * scale).collect();
        let loss: Loss = self.loss.times(scale);
        let target = loss.clip;
        let mut sizes = residuals.abs().to_vec();
        let mut clip = target.max(2.0 * quantile(&mut sizes, 0.75));
        let mut row = Regression {
            design,
            inner,
            ridge: Array1::zeros(0),
            coefficients: Array1::zeros(design.ncols()),
            residuals,
        };
        loop {
            // The loss grows with the clip level, so the ridge must too.
            row.ridge = &self.ridge * if clip > target { clip / target } else { 1.0 };
            if clip <= target {
                // The convex loss first, as in the fit: it decides which cells are outliers.
                (0..MAX_STEPS).find(|_| row.newton_step(Loss::huber(clip)));
                (0..MAX_STEPS).find(|_| loss.reject.is_infinite() || row.newton_step(loss));
                return row.coefficients / scale;
            }
            (0..4).find(|_| row.newton_step(Loss::huber(clip)));
            clip = target.max(CLIP_DECAY * clip);
        }
    }
}

struct Regression<'a, 'b> {
    design: ArrayView2<'a, f64>,
    inner: &'b Array2<f64>,
    ridge: Array1<f64>,
    coefficients: Array1<f64>,
    residuals: Array1<f64>,
}

impl Regression<'_, '_> {
    /// Takes a Newton step with a line search. True once at the minimum.
    fn newton_step(&mut self, loss: Loss) -> bool {
        let clip = loss.clip;
        let slopes = self.residuals.mapv(|residual| loss.slope(residual));
        let descent = self.design.t().dot(&slopes) - &self.ridge * &self.coefficients;
        let (inliers, outliers): (Vec<_>, Vec<_>) =
            (0..slopes.len()).partition(|&cell| self.residuals[cell].abs() <= clip);
        let gram_of = |cells: &[usize]| gram(self.design.select(Axis(0), cells).view());
        let mut hessian = if outliers.len() < inliers.len() {
            self.inner - gram_of(&outliers)
        } else {
            gram_of(&inliers)
        };
        // With too few inliers or observed cells the Hessian is singular; this picks the shortest step.
        let damping = 1e-12 * self.inner.diag().sum();
        hessian.diag_mut().zip_mut_with(&self.ridge, |entry, ridge| *entry += ridge + damping);
        let root = whiten(hessian.view(), 0.0).transform;
        let direction = root.dot(&root.t().dot(&descent));
        let along = self.design.dot(&direction);
        let length = self.line_minimum(direction.view(), along.view(), loss);
        self.coefficients.scaled_add(length, &direction);
        let inlying = self.residuals.mapv(|residual| residual.abs() <= clip);
        self.residuals.scaled_add(-length, &along);
        // The step was exact if every cell stayed on its own piece, and none is on a falling one.
        let as_modelled = |((&new, &inlying), &slope): ((&f64, &bool), &f64)| {
            if inlying { new.abs() <= clip } else { (loss.slope(new) - slope).abs() <= 1e-9 * clip }
        };
        length == 0.0
            || (length == 1.0 && self.residuals.iter().zip(&inlying).zip(&slopes).all(as_modelled))
    }

    /// The length, at most 1, that minimises the objective along `direction`.
    fn line_minimum(&self, direction: ArrayView1<f64>, along: ArrayView1<f64>, loss: Loss) -> f64 {
        let weighted = &self.ridge * &direction;
        let (linear, quadratic) = (weighted.dot(&self.coefficients), weighted.dot(&direction));
        let objective = |length: f64| {
            let misfit: f64 =
                self.residuals.iter().zip(along).map(|(r, x)| loss.value(r - length * x)).sum();
            misfit + length * (linear + 0.5 * length * quadratic)
        };
        let (mut length, mut lowest) = (1.0, objective(1.0));
        let start = objective(0.0);
        // Halve until the objective is below the start and rises again.
        while length > 1e-30 {
            let shorter = objective(0.5 * length);
            if lowest <= start && shorter >= lowest {
                return length;
            }
            (length, lowest) = (0.5 * length, shorter);
        }
        0.0
    }
}
