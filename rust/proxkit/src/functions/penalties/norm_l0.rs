use crate::functions::support::*;

/// λ times the number of nonzero entries. Its prox is the hard threshold at √(2λ·step).
#[derive(Clone, Debug)]
pub struct NormL0 {
    lam: Parameter,
}

impl NormL0 {
    /// With weight `lam`.
    pub fn new(lam: f64) -> Result<Self> {
        Ok(Self { lam: nonnegative("lam", lam)?.into() })
    }
}

#[inline(always)]
fn term<T: Real>(x: T, [lam]: [T; 1]) -> T {
    if x.abs() > T::zero() { lam } else { x.abs() }
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [lam]: [T; 1]) -> T {
    if x.abs() <= (step + step).sqrt() * lam.sqrt() { T::zero() } else { x }
}

impl<T: Real> Function<T> for NormL0 {
    fn properties(&self) -> Properties {
        entrywise::properties(&[]) | Properties::SIGN_FREE
    }

    entrywise::prox_methods!([lam], term, prox);
}
