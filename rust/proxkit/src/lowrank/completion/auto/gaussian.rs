//! A table as draws from one Gaussian, fitted by expectation-maximisation.
//!
//! Adding ε·I to the covariance at each step is the penalty. It acts like a log-determinant on the
//! singular values, and so leaves the large ones unshrunk, which a nuclear norm does not.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::tuning::{Folds, Validation};
use crate::linalg::cholesky::whiten;
use crate::linalg::product::{gram, multiply};
use crate::lowrank::Sparse;
use crate::lowrank::passes::lane_sum;
use crate::runtime::{memory, parallel, vectorized};
use crate::solvers::driver::{self, Defaults, Progress, Rule};
use crate::solvers::momentum::Momentum;
use crate::solvers::{Options, Report};
use crate::{Error, Result};

/// A step may cost this many operations, and this many more for each observed cell.
const BUDGET: (f64, f64) = (2e8, 2e3);
/// A smaller ε slows every later step, so it must lower the error by this share.
const WORTHWHILE: f64 = 3e-3;
/// ε falls from 1 by this factor, this many times.
const PENALTIES: (f64, i32) = (0.3, 17);

#[derive(Clone, Serialize, Deserialize)]
pub struct Gaussian {
    pub mean: Array1<f64>,
    covariance: Array2<f64>,
}

/// Whether a step, which is cubic in the cells that a row misses, is cheap enough.
pub fn affordable(cells: &Sparse) -> bool {
    let (m, p) = cells.dim();
    let inversions: f64 = (0..m).map(|row| ((p - cells.columns(row).len()) as f64).powi(3)).sum();
    let flops = 2.0 * inversions + (m + p) as f64 * (p * p) as f64;
    flops <= BUDGET.0 + BUDGET.1 * cells.count() as f64
}

/// The rows, reordered so that those that miss the same cells are together.
struct Grouped {
    /// With 0 at missing cells.
    values: Array2<f64>,
    /// For each of its rows, the row of the table.
    order: Vec<usize>,
    /// The columns that a group misses, and its number of rows.
    groups: Vec<(Vec<usize>, usize)>,
    flops: usize,
}

impl Grouped {
    /// Leaves out the rows with no observed cell, which say nothing.
    fn new(cells: &Sparse) -> Result<Self> {
        let (m, p) = cells.dim();
        memory::require_room::<f64>(4.0 * m as f64 * p as f64, "the table")?;
        let (mut table, mut by_pattern) =
            (Array2::<f64>::zeros((m, p)), BTreeMap::<_, Vec<_>>::new());
        cells.load(0..m, 1.0, table.as_slice_mut().expect("row-major"));
        for (row, values) in
            table.rows().into_iter().enumerate().filter(|(row, _)| !cells.columns(*row).is_empty())
        {
            by_pattern
                .entry((0..p).filter(|&col| values[col].is_nan()).collect::<Vec<_>>())
                .or_default()
                .push(row);
        }
        let order: Vec<usize> = by_pattern.values().flatten().copied().collect();
        let values = Array2::from_shape_fn((order.len(), p), |(row, col)| {
            Some(table[[order[row], col]]).filter(|value| !value.is_nan()).unwrap_or(0.0)
        });
        let groups: Vec<_> =
            by_pattern.into_iter().map(|(missing, rows)| (missing, rows.len())).collect();
        let flops = groups.iter().map(|(missing, rows)| Self::cost(missing, *rows, p)).sum();
        Ok(Self { values, order, groups, flops })
    }

    fn cost(missing: &[usize], rows: usize, p: usize) -> usize {
        8 * (missing.len() + 4).pow(3) + rows * p * (p + 20 * missing.len() + 50)
    }
}

/// Inverts a positive definite matrix of order `k` in place, and returns its log-determinant.
#[inline(always)]
fn invert(matrix: &mut [f64], k: usize, pivot_row: &mut Vec<f64>) -> f64 {
    let mut log_determinant = 0.0;
    for j in 0..k {
        let pivot = std::mem::replace(&mut matrix[j * k + j], 1.0);
        log_determinant += pivot.ln();
        pivot_row.clear();
        pivot_row.extend(matrix[j * k..][..k].iter().map(|entry| entry / pivot));
        for row in matrix.chunks_exact_mut(k) {
            let factor = std::mem::take(&mut row[j]);
            row.iter_mut().zip(&*pivot_row).for_each(|(entry, above)| *entry -= factor * above);
        }
        matrix[j * k..][..k].copy_from_slice(pivot_row);
    }
    log_determinant
}

/// The expectation step's findings.
struct Expected {
    /// The grouped rows less the mean, with each missing cell at its conditional mean.
    deviations: Array2<f64>,
    /// The expected sum of their outer products, and the part of its trace that is uncertainty.
    scatter: Array2<f64>,
    uncertainty: f64,
    /// The negative log-likelihood of the observed cells, but for a constant; and tr Σ⁻¹.
    misfit: f64,
    precision_trace: f64,
}

impl Gaussian {
    fn standard(p: usize) -> Self {
        Self { mean: Array1::zeros(p), covariance: Array2::eye(p) }
    }

    /// `None` if the covariance is not positive definite.
    fn expect(&self, table: &Grouped) -> Option<Expected> {
        let p = self.mean.len();
        let whitening = whiten(self.covariance.view(), 1e-14);
        let log_determinant: f64 = whitening
            .independence
            .iter()
            .zip(self.covariance.diag())
            .map(|(share, variance)| (share * variance).ln())
            .sum();
        let precision = multiply(whitening.transform.view(), whitening.transform.t());
        let (mut deviations, entries) = (&table.values - &self.mean, precision.as_slice()?);

        // Bands of whole groups, of about equal cost.
        let (share, mut bands) = (table.flops / parallel::pieces(table.flops) + 1, Vec::new());
        let (mut groups, mut rest) = (&table.groups[..], deviations.view_mut());
        while !groups.is_empty() {
            let costs = groups.iter().scan(0, |sum, (missing, rows)| {
                Some(std::mem::replace(sum, *sum + Grouped::cost(missing, *rows, p)))
            });
            let (own, band);
            (own, groups) = groups.split_at(costs.take_while(|&before| before < share).count());
            (band, rest) = rest.split_at(Axis(0), own.iter().map(|(_, rows)| rows).sum());
            bands.push((own, band));
        }
        let found =
            parallel::map(bands, |(groups, mut band)| {
                let (mut spread, mut misfit) = (Array2::<f64>::zeros((p, p)), 0.0);
                let (mut inverse, mut scratch) = (Vec::new(), Vec::new());
                let mut rows = band.as_slice_mut().expect("row-major").chunks_exact_mut(p);
                vectorized(
                    #[inline(always)]
                    || {
                        // With K = Σ⁻¹, the missing cells have covariance (K_mm)⁻¹ and mean −(K_mm)⁻¹·K_mo·x_o.
                        for (missing, count) in groups {
                            inverse.clear();
                            missing.iter().for_each(|&i| {
                                inverse.extend(missing.iter().map(|&j| entries[i * p + j]))
                            });
                            misfit += *count as f64
                                * (log_determinant
                                    + invert(&mut inverse, missing.len(), &mut scratch));
                            let lines =
                                || missing.iter().zip(inverse.chunks_exact(missing.len().max(1)));
                            for (&i, line) in lines() {
                                missing.iter().zip(line).for_each(|(&j, entry)| {
                                    spread[[i, j]] += *count as f64 * entry
                                });
                            }
                            for row in rows.by_ref().take(*count) {
                                missing.iter().for_each(|&col| row[col] = 0.0);
                                scratch.clear();
                                scratch.extend(missing.iter().map(|&i| {
                                    lane_sum([&entries[i * p..][..p], row], |[k, x]| k * x)
                                }));
                                lines().for_each(|(&col, line)| {
                                    row[col] = -lane_sum([line, &scratch], |[c, pull]| c * pull)
                                });
                            }
                        }
                    },
                );
                (spread, misfit, gram(band.view()))
            });

        let mut expected = Expected {
            deviations,
            scatter: Array2::zeros((p, p)),
            uncertainty: 0.0,
            misfit: 0.0,
            precision_trace: precision.diag().sum(),
        };
        for (spread, misfit, products) in found {
            expected.misfit += 0.5 * (misfit + (&products * &precision).sum());
            expected.uncertainty += spread.diag().sum();
            expected.scatter += &(spread + products);
        }
        (expected.misfit.is_finite() && log_determinant.is_finite()).then_some(expected)
    }

    fn fill(&self, table: &Grouped, deviations: &Array2<f64>, rows: usize) -> Array2<f64> {
        let mut scores = Array2::zeros((rows, self.mean.len()));
        table
            .order
            .iter()
            .zip(deviations.rows())
            .for_each(|(&row, deviation)| scores.row_mut(row).assign(&deviation));
        scores + &self.mean
    }

    /// `cells` with each missing one at its conditional mean.
    pub fn scores(&self, cells: &Sparse) -> Result<Array2<f64>> {
        let table = Grouped::new(cells)?;
        Ok(self.fill(
            &table,
            &self.expect(&table).ok_or_else(indefinite)?.deviations,
            cells.dim().0,
        ))
    }
}

fn indefinite() -> Error {
    Error::Numerical("the covariance of the table is not positive definite".into())
}

/// Expectation-maximisation with momentum, which restarts when the objective rises.
struct Em {
    table: Grouped,
    rows: usize,
    penalty: f64,
    /// Where `expected` was taken, and the last two maximisers.
    at: Gaussian,
    expected: Expected,
    last: Gaussian,
    momentum: Momentum,
}

impl Em {
    fn new(cells: &Sparse, start: Gaussian) -> Result<Self> {
        let table = Grouped::new(cells)?;
        let expected = start.expect(&table).ok_or_else(indefinite)?;
        Ok(Self {
            table,
            rows: cells.dim().0,
            penalty: 1.0,
            last: start.clone(),
            at: start,
            expected,
            momentum: Momentum::default(),
        })
    }

    fn objective(&self, expected: &Expected) -> f64 {
        expected.misfit
            + 0.5 * self.table.order.len() as f64 * self.penalty * expected.precision_trace
    }

    fn run(&mut self, penalty: f64, options: &Options) -> Result<Report> {
        (self.penalty, self.momentum) = (penalty, Momentum::default());
        driver::run(
            self,
            options,
            Defaults { required: 1e-4, wanted: 1e-12, patience: 1, max_iter: 1000 },
        )
    }

    fn scores(&self) -> Array2<f64> {
        self.at.fill(&self.table, &self.expected.deviations, self.rows)
    }
}

impl Rule for Em {
    fn step(&mut self) -> Result<Progress> {
        let count = self.table.order.len() as f64;
        let shift = multiply(
            Array2::from_elem((1, count as usize), count.recip()).view(),
            self.expected.deviations.view(),
        );
        let mut covariance = &self.expected.scatter / count - gram(shift.view());
        covariance.diag_mut().mapv_inplace(|variance| variance + self.penalty);
        let next = Gaussian { mean: &self.at.mean + &shift.row(0), covariance };

        let beta = self.momentum.advance(false);
        let ahead = Gaussian {
            mean: (1.0 + beta) * &next.mean - beta * &self.last.mean,
            covariance: (1.0 + beta) * &next.covariance - beta * &self.last.covariance,
        };
        let lower = ahead
            .expect(&self.table)
            .filter(|found| beta == 0.0 || self.objective(found) <= self.objective(&self.expected));
        let (at, expected) = match lower {
            Some(expected) => (ahead, expected),
            None => {
                self.momentum = Momentum::default();
                (next.clone(), next.expect(&self.table).ok_or_else(indefinite)?)
            }
        };

        // The squared distance that the fills moved, as a share of their variance.
        let mean_moved = (&at.mean - &self.at.mean).to_vec();
        let [new, old] = [&expected, &self.expected].map(|found| {
            found.deviations.as_slice().expect("row-major").chunks_exact(mean_moved.len())
        });
        let moved: f64 = new
            .zip(old)
            .map(|(new, old)| {
                lane_sum([new, old, &mean_moved], |[new, old, mean]| (new - old + mean).powi(2))
            })
            .sum();
        let measure = if expected.uncertainty > 0.0 { moved / expected.uncertainty } else { 0.0 };
        (self.at, self.expected, self.last) = (at, expected, next);
        Ok(Progress { objective: self.objective(&self.expected), gap: None, measure })
    }
}

/// Chooses ε, and returns a fit at it to start from.
pub fn tune(folds: &Folds, width: usize) -> Result<(Validation, Gaussian)> {
    let mut fits = folds
        .each
        .iter()
        .map(|fold| Em::new(&fold.train, Gaussian::standard(width)))
        .collect::<Result<Vec<_>>>()?;
    let mut visited = Vec::new();
    let validation = folds.search(
        (0..PENALTIES.1).map(|step| PENALTIES.0.powi(step)),
        WORTHWHILE,
        |penalty| {
            let mut squares = 0.0;
            for (fit, fold) in fits.iter_mut().zip(&folds.each) {
                fit.run(penalty, &Options { tol: Some(2e-4), ..folds.trial_options(30) })?;
                let scores = fit.scores();
                squares += folds.squared_error(fold, |row, col| scores[[row, col]]);
            }
            visited.extend(fits.first().map(|fit| (penalty, fit.at.clone())));
            Ok((squares, true))
        },
    )?;
    let start = visited.into_iter().find(|(penalty, _)| *penalty == validation.penalty);
    Ok((validation, start.map_or_else(|| Gaussian::standard(width), |(_, start)| start)))
}

/// The fit at this ε, and its scores for every cell.
pub fn fit(
    cells: &Sparse,
    start: Gaussian,
    penalty: f64,
    options: &Options,
) -> Result<(Gaussian, Array2<f64>, Report)> {
    let mut em = Em::new(cells, start)?;
    let report = em.run(penalty, options)?;
    Ok((em.at.clone(), em.scores(), report))
}
