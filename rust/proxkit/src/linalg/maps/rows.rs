//! The threaded products of a matrix that is stored row by row.

use super::Change;
use crate::Real;
use crate::linalg::vector;
use crate::runtime::{parallel, vectorized};

/// Rows that are added to the output together, while they are still in cache.
pub const GROUP: usize = 4;

/// A matrix stored by rows. Its methods must be `#[inline(always)]` to be vectorised.
pub trait Rows<T: Real>: Sync {
    /// What a product costs, in floating-point operations.
    fn flops(&self) -> usize;
    /// Writes ⟨row, x⟩ for at most [`GROUP`] rows from `first` on.
    fn dots(&self, first: usize, x: &[T], out: &mut [T]);
    /// Adds at most [`GROUP`] rows from `first` on, each times its factor.
    fn add(&self, first: usize, factors: &[T], out: &mut [T]);
}

fn band<T: Real>(matrix: &impl Rows<T>, rows: usize) -> usize {
    rows.div_ceil(parallel::pieces(matrix.flops())).max(1).next_multiple_of(GROUP)
}

pub fn apply<T: Real>(matrix: &impl Rows<T>, x: &[T], out: &mut [T]) {
    let band = band(matrix, out.len());
    parallel::map(out.chunks_mut(band).enumerate(), |(index, out)| {
        vectorized(
            #[inline(always)]
            || {
                for (group, out) in out.chunks_mut(GROUP).enumerate() {
                    matrix.dots(index * band + group * GROUP, x, out);
                }
            },
        )
    });
}

pub fn apply_adjoint<T: Real>(matrix: &impl Rows<T>, y: &[T], out: &mut [T]) {
    let band = band(matrix, y.len());
    vector::add_up(out, y.chunks(band).enumerate(), |(index, y), out| {
        vectorized(
            #[inline(always)]
            || {
                for (group, factors) in y.chunks(GROUP).enumerate() {
                    matrix.add(index * band + group * GROUP, factors, out);
                }
            },
        )
    });
}

pub fn round_trip<T: Real>(
    matrix: &impl Rows<T>,
    x: &[T],
    change: Change<T>,
    image: &mut [T],
    out: &mut [T],
) {
    let band = band(matrix, image.len());
    vector::add_up(out, image.chunks_mut(band).enumerate(), |(index, image), out| {
        vectorized(
            #[inline(always)]
            || {
                for (group, image) in image.chunks_mut(GROUP).enumerate() {
                    let first = index * band + group * GROUP;
                    matrix.dots(first, x, image);
                    (first..)
                        .zip(image.iter_mut())
                        .for_each(|(row, entry)| *entry = change(row, *entry));
                    matrix.add(first, image, out);
                }
            },
        )
    });
}

/// The products of a [`LinearMap`](super::LinearMap) that implements [`Rows`].
macro_rules! products {
    () => {
        fn apply(&self, x: &[T], out: &mut [T]) -> Result<()> {
            rows::apply(self, x, out);
            Ok(())
        }

        fn apply_adjoint(&self, y: &[T], out: &mut [T]) -> Result<()> {
            rows::apply_adjoint(self, y, out);
            Ok(())
        }

        fn round_trip(
            &self,
            x: &[T],
            change: Change<T>,
            image: &mut [T],
            out: &mut [T],
        ) -> Result<()> {
            rows::round_trip(self, x, change, image, out);
            Ok(())
        }
    };
}
pub(super) use products;
