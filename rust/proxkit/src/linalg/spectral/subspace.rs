//! Singular triplets by block subspace iteration, which gives up as soon as it cannot win.
//!
//! An answer is accepted on two checks. The residuals X·v − σ·u of the wanted triplets are small,
//! and Lanczos from a fresh random start rules out any other value that high.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Cut, Factors, Problem, tolerance};
use crate::Result;
use crate::linalg::Real;
use crate::linalg::lanczos::{Lanczos, RUNS};
use crate::linalg::orthonormal::{orthonormalize, tall_svd, widened, width_for};
use crate::linalg::product::{multiply, multiply_into, scale_columns};
use crate::linalg::random::Random;
use crate::linalg::svd::Svd;
use crate::runtime::{interrupt, parallel};

/// The first block's width when nothing hints at the rank.
const COLD_WIDTH: usize = 16;
/// A search must be able to afford this many steps to be worth starting or widening.
const LEAST_STEPS: f64 = 4.0;
/// Entries of X that stay in cache between the two halves of a product with XᵀX.
const TILE_ENTRIES: usize = 32_768;

/// What is left of the operations that the Gram route would take.
struct Budget {
    m: f64,
    n: f64,
    flops: f64,
}

impl Budget {
    /// The constants are times, as operations at the rate of a matrix product.
    fn new((m, n): (usize, usize)) -> Self {
        let (m, n) = (m as f64, n as f64);
        Self { m, n, flops: 1.2 * m * n * n + 3.0 * n.powi(3) + 800.0 * n * n }
    }

    fn step(&self, width: usize) -> f64 {
        let (m, n, k) = (self.m, self.n, width as f64);
        4.0 * m * n * (k + 4.0) + 16.0 * (m + n) * k * (k + 8.0) + 20.0 * k.powi(3) + 8e3 * k * k
    }

    fn affords(&self, steps: f64, width: usize) -> bool {
        2 * width <= self.n as usize && steps * self.step(width) <= self.flops
    }
}

/// The wanted triplets and a basis to start from next time, or `None` if the Gram route is cheaper.
pub(super) fn leading<T: Real>(
    problem: &Problem<T>,
    warm: Option<Array2<T>>,
    random: &mut Random,
) -> Result<Option<(Factors<T>, Array2<T>)>> {
    let Problem { x, cut, slack, .. } = *problem;
    let n = x.ncols();
    let mut budget = Budget::new(x.dim());
    let mut width = match (cut, &warm) {
        (Cut::Leading(rank), _) => width_for(rank),
        (Cut::Above(_), Some(basis)) => width_for(0).max(basis.ncols().next_multiple_of(4)),
        (Cut::Above(_), None) => COLD_WIDTH,
    };
    if !budget.affords(LEAST_STEPS, width) {
        return Ok(None);
    }
    let mut basis = warm.unwrap_or_else(|| Array2::zeros((n, 0)));
    let mut image = multiply(x, widened(basis.view(), width, random).view());
    let mut steps_at_width = 0;
    loop {
        interrupt::check()?;
        budget.flops -= budget.step(width);
        steps_at_width += 1;
        // With Q spanning the image, the SVD of XᵀQ gives triplets with Xᵀu = σ·v exactly.
        let q = orthonormalize(image.view(), random)?;
        let Svd { u: v, values, v: rotation } = tall_svd(multiply(x.t(), q.view()).view(), random)?;
        basis = v;
        let allowed = tolerance::<T>() * values[0] + slack;
        let count =
            cut.count(&values).min(values.partition_point(|&value| value > allowed - slack));

        let count = match cut {
            // A newcomer within the slack is left out. Early steps raise a crowd of them, and once
            // in the iterate each would take many steps to shed.
            Cut::Above(threshold) => {
                count.min(Cut::Above(threshold + slack).count(&values).max(problem.last_count))
            }
            Cut::Leading(_) => count,
        };

        if let Some(wider) = width_needed(problem, &values, count) {
            if !budget.affords(LEAST_STEPS, wider) {
                return Ok(None);
            }
            (width, steps_at_width) = (wider, 0);
            image = multiply(x, widened(basis.view(), width, random).view());
            continue;
        }

        image = multiply(x, basis.view());
        let mut residual = image.slice(s![.., ..count]).to_owned();
        let scaled = scale_columns(rotation.view(), values[..count].iter().copied());
        multiply_into(-1.0, q.view(), scaled.view(), 1.0, residual.view_mut());
        let residual = residual.fold(0.0, |sum, entry| sum + entry.wide().powi(2)).sqrt();

        let last = count.checked_sub(1).map_or(f64::INFINITY, |index| values[index]);
        let next = values.get(count).copied().unwrap_or(0.0);
        // What the other values must stay below, and how an error in the triplets is amplified.
        let (ceiling, sensitivity) = match cut {
            Cut::Above(threshold) => (threshold + allowed, 1.0),
            Cut::Leading(rank) if count < rank => (allowed, 1.0),
            Cut::Leading(_) => (0.25 * next + 0.75 * last, 4.0 * last / (last - next)),
        };
        let error = residual * sensitivity;
        if error <= allowed {
            if !nothing_missed(
                problem,
                &values[..count],
                basis.view(),
                ceiling,
                &mut budget,
                random,
            )? {
                return Ok(None);
            }
            let factors = Factors {
                image: image.slice_move(s![.., ..count]),
                values: values[..count].to_vec(),
                v: basis.slice(s![.., ..count]).to_owned(),
                on_blas: false,
            };
            let kept = width_for(count).min(width);
            return Ok(Some((factors, basis.slice_move(s![.., ..kept]))));
        }
        // Each step divides the error by about (σ_last / σ_width)². The first step flatters that.
        let rate = 2.0 * (last / values[width - 1]).ln();
        let steps_needed = ((error / allowed).ln() / rate).ceil().max(1.0);
        let hope = if steps_at_width == 1 { 0.5 } else { 1.0 };
        if !error.is_finite() || !budget.affords(hope * steps_needed + 1.0, width) {
            return Ok(None);
        }
    }
}

/// A wider block, if this one is too full of wanted values to show where they end.
fn width_needed<T: Real>(problem: &Problem<T>, values: &[f64], count: usize) -> Option<usize> {
    let width = values.len();
    let Cut::Above(threshold) = problem.cut else { return None };
    let smallest = values[width - 1];
    if count + 2 <= width || values[width - 2] <= threshold + problem.slack {
        return None;
    }
    // Energy beyond what values well below the threshold can hold is in values that the block needs:
    // wanted ones, or a crowd so near the threshold that it would hide them.
    let found: f64 = values.iter().map(|value| value * value).sum();
    let below = (problem.x.ncols() - width) as f64 * (0.5 * (threshold + problem.slack)).powi(2);
    let unexplained = problem.energy * (1.0 - 100.0 * T::EPS) - found - below;
    let missing = (unexplained / (smallest * smallest)).clamp(0.0, problem.x.ncols() as f64);
    Some(width_for(width + missing as usize).max(2 * width))
}

/// Whether X has no singular value above `ceiling` besides `values`, whose vectors lead `basis`.
fn nothing_missed<T: Real>(
    problem: &Problem<T>,
    values: &[f64],
    basis: ArrayView2<T>,
    ceiling: f64,
    budget: &mut Budget,
    random: &mut Random,
) -> Result<bool> {
    let level = ceiling * ceiling;
    let found: f64 = values.iter().map(|value| value * value).sum();
    if problem.energy * (1.0 + 100.0 * T::EPS) - found <= level {
        return Ok(true);
    }
    let mut lanczos = Lanczos::new(basis.slice(s![.., ..values.len()]), random);
    while !lanczos.rules_out(level) {
        budget.flops -= 4.0 * budget.m * budget.n * (RUNS + 4) as f64;
        if budget.flops < 0.0 || lanczos.has_seen(level) {
            return Ok(false);
        }
        lanczos.step(|block| Ok(gram_times(problem.x, block)))?;
    }
    Ok(true)
}

/// XᵀX·`block`, reading X from memory once.
fn gram_times<T: Real>(x: ArrayView2<T>, block: ArrayView2<T>) -> Array2<T> {
    let (m, n) = x.dim();
    let band_rows = m.div_ceil(parallel::pieces(4 * m * n * block.ncols()));
    let sums = parallel::map(x.axis_chunks_iter(Axis(0), band_rows), |band| {
        let mut sum = Array2::zeros(block.dim());
        for tile in band.axis_chunks_iter(Axis(0), (TILE_ENTRIES / n).max(64)) {
            multiply_into(1.0, tile.t(), multiply(tile, block).view(), 1.0, sum.view_mut());
        }
        sum
    });
    sums.into_iter().reduce(|sum, next| sum + next).expect("X has rows")
}
