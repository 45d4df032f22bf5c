//! The wrapper for functions of a symmetric matrix's eigenvalues.

use ndarray::{Array2, s};

use super::spectrum::{Map, tolerance};
use crate::functions::support::*;
use crate::linalg::eigen::{Eigen, Symmetric};
use crate::linalg::product::{gram, scale_columns};

/// Refuses anything but a square matrix.
pub fn check(layout: &Layout) -> Result<()> {
    match layout.matrix()? {
        (rows, cols) if rows == cols => Ok(()),
        _ => Err(Error::invalid("x", format!("must be a square matrix, got {layout}"))),
    }
}

/// (X + Xᵀ)/2 of a finite X.
fn symmetric_part<T: Real>(x: View<T>) -> Result<Array2<T>> {
    /// Columns whose cache lines are still there for the next row.
    const BAND: usize = 64;
    x.require_finite("x")?;
    let (n, half) = (x.layout.matrix()?.0, T::of(0.5));
    let mut part = vec![T::zero(); n * n];
    for start in (0..n).step_by(BAND) {
        for row in 0..n {
            for col in start..n.min(start + BAND) {
                part[row * n + col] = half * x.data[row * n + col] + half * x.data[col * n + row];
            }
        }
    }
    Ok(Array2::from_shape_vec((n, n), part).expect("the matrix is square"))
}

fn is_own<T: Real>(x: View<T>, part: &Array2<T>) -> bool {
    let part = part.as_slice().expect("it was built row by row");
    vector::distance(x.data, part) <= tolerance::<T>() * vector::norm(x.data)
}

/// The eigenvalues, falling; `None` if `x` is not symmetric.
pub fn values<T: Real>(x: View<T>) -> Result<Option<Vec<f64>>> {
    let part = symmetric_part(x)?;
    is_own(x, &part).then(|| Symmetric::new(part.view())?.values()).transpose()
}

/// The eigenpairs of the symmetric part of `x`, and whether that is `x` itself.
pub fn pairs<T: Real>(x: View<T>) -> Result<(Eigen<T>, bool)> {
    let part = symmetric_part(x)?;
    Ok((Symmetric::new(part.view())?.leading(usize::MAX)?, is_own(x, &part)))
}

/// Rebuilds the symmetric part of `x` from its eigenvalues above `floor`, after `map` has changed them.
pub fn map_above<T: Real>(mut x: InOut<T>, floor: Option<f64>, map: Map) -> Result<()> {
    let mut reduced = Symmetric::new(symmetric_part(x.input())?.view())?;
    let mut eigen =
        reduced.leading(floor.map_or(usize::MAX, |floor| reduced.count_above(floor)))?;
    map(&mut eigen.values)?;
    compose(&eigen, x.output());
    Ok(())
}

/// Writes V·diag(values)·Vᵀ, as a difference of Gram matrices: exactly symmetric, at half the cost.
pub fn compose<T: Real>(Eigen { values, vectors }: &Eigen<T>, out: &mut [T]) {
    out.fill(T::zero());
    for sign in [1.0, -1.0] {
        let matching = |value: &f64| sign * value > 0.0 || value.is_nan();
        if let Some((first, last)) =
            values.iter().position(matching).zip(values.iter().rposition(matching))
        {
            let roots = values[first..=last]
                .iter()
                .map(|value| if matching(value) { value.abs().sqrt() } else { 0.0 });
            let part = gram(scale_columns(vectors.slice(s![.., first..]), roots).t());
            let sign = T::of(sign);
            vector::update(out, [part.as_slice().expect("it is row-major")], move |sum, [part]| {
                sum + sign * part
            });
        }
    }
}
