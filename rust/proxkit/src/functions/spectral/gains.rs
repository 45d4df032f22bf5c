//! A map of all singular values, through the Gram matrix where that is accurate.
//!
//! With XᵀX = VΣ²Vᵀ, the result is X·V·diag(new/old)·Vᵀ. Only the vectors whose gain is not 0 are
//! needed, or only those whose gain is not 1, whichever are fewer.

use super::spectrum::{Map, tolerance};
use crate::functions::support::*;
use crate::linalg::blas;
use crate::linalg::diagonalized::{Diagonalized, scale_columns};
use crate::runtime::{memory, vectorized};

/// Writes the result and returns the new values, or writes nothing if squaring would cost too much.
pub fn map_all<T: Real>(x: &mut InOut<T>, map: Map) -> Result<Option<Vec<f64>>> {
    let (input, matrix) = (x.input().data, x.input().matrix()?);
    if !vector::well_scaled::<T>(vectorized(
        #[inline(always)]
        || vector::sum_serial([input], |[x]| x * x),
    )) {
        return Ok(None);
    }
    let wide = matrix.nrows() < matrix.ncols();
    let tall = if wide { matrix.reversed_axes() } else { matrix };
    let n = tall.ncols();
    memory::require_room::<T>(4.0 * (n * n) as f64, "the Gram matrix")?;
    let mut gram = memory::zeros(n * n);
    blas::add_outer(1.0, tall.t(), &mut gram)?;
    let mut squares = Diagonalized::new(gram, n)?;
    let old: Vec<f64> = squares.values.iter().rev().map(|square| square.max(0.0).sqrt()).collect();
    let noise = T::EPS * old[0] * old[0];
    let raised: Vec<f64> = old.iter().map(|old| (old * old + noise).sqrt()).collect();
    let (mut new, mut new_raised) = (old.clone(), raised.clone());
    map(&mut new_raised)?;
    map(&mut new)?;

    // The result is `base`·X plus a part along the leading vectors.
    let count_for =
        |base: f64| (0..old.len()).rfind(|&i| new[i] != base * old[i]).map_or(0, |last| last + 1);
    let base = if count_for(1.0) < count_for(0.0) { 1.0 } else { 0.0 };
    let count = count_for(base);
    let gain = |i: usize| if i < count { new[i] / old[i] - base } else { 0.0 };

    // Noise in the Gram matrix moves the values, and mixes neighbouring vectors of unequal gain.
    let moved = (0..old.len())
        .map(|i| ((new_raised[i] - base * raised[i]) - (new[i] - base * old[i])).abs());
    let mixed = (0..count).map(|i| match old.get(i + 1) {
        Some(next) => noise * (gain(i) - gain(i + 1)).abs() / (old[i] - next).max(noise / old[i]),
        None => 0.0,
    });
    let rescaled = (0..count).map(|i| (gain(i) + base).abs() * noise / old[i]);
    let allowed = 0.1 * tolerance::<T>() * vector::max_abs(&new);
    if !moved.chain(mixed).chain(rescaled).all(|error| error <= allowed) {
        return Ok(None);
    }

    let mut vectors = squares.vectors(n - count..n)?;
    let mut image = memory::matrix((count, tall.nrows())).reversed_axes();
    blas::multiply_into(tall, vectors.view(), 0.0, image.view_mut())?;
    scale_columns(vectors.view_mut(), (0..count).rev().map(gain));
    if base == 1.0 {
        x.load();
    }
    let out = x.output_matrix()?;
    blas::multiply_into(
        image.view(),
        vectors.t(),
        base,
        if wide { out.reversed_axes() } else { out },
    )?;
    Ok(Some(new))
}
