//! Conjugate gradients, for systems too large to factorise.

use super::vector::add;
use super::{Real, vector};
use crate::runtime::interrupt;
use crate::{Error, Result};

/// Writes the product of a symmetric, positive semidefinite matrix with a vector.
pub type Product<'a, T> = &'a mut dyn FnMut(&[T], &mut [T]) -> Result<()>;

/// Solves (M + `shift`·I)·z = `side` to rounding. A singular system gets its shortest solution.
pub fn solve<T: Real>(product: Product<T>, shift: f64, side: &[T]) -> Result<Vec<T>> {
    let [mut z, mut residual, mut image] = [(); 3].map(|()| vec![T::zero(); side.len()]);
    let scale = vector::unit_scale::<T>(vector::norm(side));
    vector::combine(&mut residual, scale, side, 0.0, side);
    let (mut direction, mut length) = (residual.clone(), vector::norm(&residual));
    // The largest curvature seen stands in for the matrix's norm.
    let mut stiffness = 0.0_f64;
    for _ in 0..1000 + 20 * side.len() {
        interrupt::check()?;
        if length <= 4.0 * T::EPS * stiffness * vector::norm(&z) {
            let unit = T::of(scale.recip());
            vector::update(&mut z, [], move |z, []| z * unit);
            return Ok(z);
        }
        product(&direction, &mut image)?;
        add(&mut image, shift, &direction);
        let curvature = vector::dot(&direction, &image);
        if !(curvature > 0.0 && curvature.is_finite()) {
            break;
        }
        stiffness = stiffness.max(curvature / vector::dot(&direction, &direction));
        let stride = length * length / curvature;
        add(&mut z, stride, &direction);
        add(&mut residual, -stride, &image);
        let last = std::mem::replace(&mut length, vector::norm(&residual));
        let carry = T::of((length / last).powi(2));
        vector::update(&mut direction, [&residual], move |old, [residual]| residual + carry * old);
    }
    Err(Error::Numerical(
        "conjugate gradients failed: the matrix is indefinite or too ill-conditioned".into(),
    ))
}
