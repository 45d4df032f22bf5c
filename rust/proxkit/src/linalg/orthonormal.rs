//! Orthonormal bases of tall blocks, from matrix products alone.

use ndarray::{Array2, ArrayView2, s};

use super::Real;
use super::cholesky::whiten;
use super::product::{gram, multiply, multiply_into, side_by_side};
use super::random::{Random, gaussian};
use super::svd::{self, Svd};
use crate::Result;

/// Rounds of Cholesky QR. Each recovers half the digits, so more mean exact dependence.
const ROUNDS: usize = 4;

/// Orthonormal columns whose span holds that of the tall `block`. Random directions stand in for
/// dependent columns.
pub fn orthonormalize<T: Real>(block: ArrayView2<T>, random: &mut Random) -> Result<Array2<T>> {
    let (m, k) = block.dim();
    let mut basis = block.to_owned();
    for round in 0..ROUNDS {
        let mut inner = gram(basis.view());
        let mut whitening = whiten(inner.view(), 0.0);
        let least = whitening.independence.iter().copied().fold(1.0, f64::min);
        let shift = 10.0 * (k as f64 + (m as f64).sqrt()) * T::EPS;
        if least < shift {
            // A shifted Gram matrix is safely definite, and still improves the angles.
            inner.diag_mut().mapv_inplace(|square| square * T::of(1.0 + shift));
            whitening = whiten(inner.view(), 0.0);
        }
        let transform = whitening.transform.mapv(T::of);
        basis = multiply(basis.view(), transform.view());
        // The loss of orthogonality is ε·κ², and κ² is at most k times this.
        let amplification: f64 = whitening
            .transform
            .rows()
            .into_iter()
            .zip(inner.diag())
            .map(|(row, square)| row.dot(&row) * square.wide())
            .sum();
        if least > 0.1 && amplification < 4.0 * k as f64 {
            return Ok(basis);
        }
        for (mut column, &independence) in
            basis.columns_mut().into_iter().zip(&whitening.independence)
        {
            if independence == 0.0 || (round > 0 && independence < 4.0 * shift) {
                column.assign(&gaussian((m, 1), random).column(0));
            }
        }
    }
    Ok(svd::thin(basis.view())?.u)
}

/// Whether every entry of BᵀB is within `tolerance` of the identity's.
pub fn is_orthonormal<T: Real>(block: ArrayView2<T>, tolerance: f64) -> bool {
    let near = |((i, j), entry): ((usize, usize), &T)| {
        (entry.wide() - f64::from(i == j)).abs() <= tolerance
    };
    gram(block).indexed_iter().all(near)
}

/// The thin SVD of a tall block: an orthonormal basis, then LAPACK on a square matrix.
pub fn tall_svd<T: Real>(block: ArrayView2<T>, random: &mut Random) -> Result<Svd<T>> {
    let basis = orthonormalize(block, random)?;
    let Svd { u, values, v } = svd::thin(multiply(basis.t(), block).view())?;
    Ok(Svd { u: multiply(basis.view(), u.view()), values, v })
}

/// Removes from `block` its part in the span of the orthonormal `basis`.
pub fn deflate<T: Real>(block: &mut Array2<T>, basis: ArrayView2<T>) {
    let coordinates = multiply(basis.t(), block.view());
    multiply_into(-1.0, basis, coordinates.view(), 1.0, block.view_mut());
}

/// A block that holds `count` vectors and enough more to see the gap below them.
pub fn width_for(count: usize) -> usize {
    (count + 3 + count / 10).next_multiple_of(4)
}

/// The leading columns of the orthonormal `basis`, filled up to `width` with random columns of
/// about unit length that are orthogonal to them.
pub fn widened<T: Real>(basis: ArrayView2<T>, width: usize, random: &mut Random) -> Array2<T> {
    let kept = basis.slice(s![.., ..width.min(basis.ncols())]);
    let mut fresh = gaussian((basis.nrows(), width - kept.ncols()), random);
    fresh *= T::of((basis.nrows() as f64).sqrt().recip());
    deflate(&mut fresh, kept);
    side_by_side(kept, fresh.view())
}
