//! All eigenvalues of a symmetric matrix at once, then the vectors for those that turn out to matter.

use std::ops::Range;

use ndarray::{ArrayViewMut2, ShapeBuilder};

use super::lapack::Tridiagonal;
use super::{Real, vector};
use crate::Result;
use crate::runtime::blas_threads::suited_to;

/// The eigenpairs of a matrix's tridiagonal form.
pub struct Diagonalized<T> {
    /// The eigenvalues, rising.
    pub values: Vec<f64>,
    reduced: Tridiagonal<T>,
    vectors: Vec<T>,
}

impl<T: Real> Diagonalized<T> {
    /// From the lower triangle of a finite, column-major matrix of order `n` > 0.
    pub fn new(mut matrix: Vec<T>, n: usize) -> Result<Self> {
        let scale = vector::unit_scale::<T>(vector::max_abs(&matrix));
        matrix.iter_mut().for_each(|entry| *entry *= T::of(scale));
        let reduced = suited_to((n, n), || T::sytrd(matrix, n))?;
        let (values, vectors) = suited_to((n, n), || T::stedc(&reduced))?;
        Ok(Self {
            values: values.iter().map(|value| value.wide() / scale).collect(),
            reduced,
            vectors,
        })
    }

    /// The eigenvectors for `range` of the values, as columns. Each may be asked for only once.
    pub fn vectors(&mut self, range: Range<usize>) -> Result<ArrayViewMut2<'_, T>> {
        let n = self.values.len();
        let vectors = &mut self.vectors[range.start * n..range.end * n];
        suited_to((n, n), || T::ormtr(&mut self.reduced, vectors))?;
        Ok(ArrayViewMut2::from_shape((n, range.len()).f(), vectors)
            .expect("the vectors have n entries"))
    }
}

/// Multiplies each column by its factor.
pub fn scale_columns<T: Real>(mut matrix: ArrayViewMut2<T>, factors: impl Iterator<Item = f64>) {
    matrix
        .columns_mut()
        .into_iter()
        .zip(factors)
        .for_each(|(mut column, factor)| column *= T::of(factor));
}
