//! Whether a point lies in a set, given that a projection is rounded.

use crate::functions::support::*;

/// Projections that one which cancels most of its input may need. Each gains a precision's digits.
pub const MAX_ROUNDS: usize = 48;

/// How far outside a set a point may lie, relative to its size.
pub fn tolerance<T: Real>() -> f64 {
    100.0 * T::EPS
}

/// The value of an indicator function.
pub fn indicator(inside: bool) -> f64 {
    if inside { 0.0 } else { f64::INFINITY }
}

/// 0 if a constraint's `excess` is rounding at this `size`, else infinite.
pub fn within<T: Real>(excess: f64, size: f64) -> f64 {
    indicator(excess <= tolerance::<T>() * size.max(T::min_positive_value().wide()))
}

/// 0 if the projection onto `set` moves `x` by no more than rounding at this `size`.
pub fn by_distance<T: Real>(set: &dyn Function<T>, x: View<T>, size: f64) -> Result<f64> {
    let mut nearest = vec![T::zero(); x.data.len()];
    set.write_prox(InOut::new(x, &mut nearest), &1.0.into(), &mut Workspace::without_value())?;
    Ok(within::<T>(vector::distance(x.data, &nearest), size))
}

/// f at an `x` that a rule computed from numbers of this `size`: a set forgives their rounding.
pub fn forgiving<T: Real>(
    f: &dyn Function<T>,
    x: View<T>,
    size: impl FnOnce() -> f64,
    work: &mut Workspace,
) -> Result<f64> {
    let value = f.evaluate(x, work)?;
    if value == f64::INFINITY && f.properties().contains(Properties::INDICATOR | Properties::PROX) {
        return by_distance(f, x, size());
    }
    Ok(value)
}
