//! Cholesky whitening of a small Gram matrix, tolerant of dependent columns.

use ndarray::{Array2, ArrayView2};

use super::Real;
use crate::runtime::vectorized;

/// For G = BᵀB, a triangular W that makes the columns of B·W orthonormal.
pub struct Whitening {
    /// W. The column of a dependent column of B is zero.
    pub transform: Array2<f64>,
    /// For each column of B, the squared sine of its angle to those before it; 0 if dependent.
    pub independence: Vec<f64>,
}

/// Whitens `gram`, taking a column as dependent when its independence is below `floor`.
///
/// LAPACK's `potrf` stops at the first such column, and `pstrf` reorders them. Scaling to a unit
/// diagonal first makes the accuracy depend on the angles between columns, not on their lengths.
pub fn whiten<T: Real>(gram: ArrayView2<T>, floor: f64) -> Whitening {
    let k = gram.nrows();
    let inverse_length = |square: &T| {
        if square.is_normal() && *square > T::zero() { square.wide().sqrt().recip() } else { 0.0 }
    };
    let scales: Vec<f64> = gram.diag().iter().map(inverse_length).collect();
    // Elimination turns [G | I] into [R | R⁻ᵀ]. Row j needs columns j.. of the left half and ..=j
    // of the right, which are adjacent: one contiguous update serves both.
    let mut rows = vec![0.0; k * 2 * k];
    let mut independence = vec![0.0; k];
    vectorized(
        #[inline(always)]
        || {
            for j in 0..k {
                let (done, rest) = rows.split_at_mut(j * 2 * k);
                let row = &mut rest[..2 * k];
                for col in j..k {
                    row[col] = gram[[j, col]].wide() * scales[j] * scales[col];
                }
                row[k + j] = scales[j];
                for (i, earlier) in done.chunks_exact(2 * k).enumerate() {
                    let factor = earlier[j];
                    for (entry, above) in row[j..=k + i].iter_mut().zip(&earlier[j..=k + i]) {
                        *entry -= factor * above;
                    }
                }
                let independent = row[j] > floor;
                independence[j] = if independent { row[j] } else { 0.0 };
                let factor = if independent { row[j].sqrt().recip() } else { 0.0 };
                row[j..=k + j].iter_mut().for_each(|entry| *entry *= factor);
            }
        },
    );
    let transform = Array2::from_shape_fn((k, k), |(i, j)| rows[j * 2 * k + k + i]);
    Whitening { transform, independence }
}
