use crate::functions::support::*;

/// λ Σ min(|xᵢ|, a). Its prox jumps from the soft threshold to x where the two cost the same.
#[derive(Clone, Debug)]
pub struct CappedL1 {
    lam: Parameter,
    a: Parameter,
}

impl CappedL1 {
    /// With slope `lam` up to `a`.
    pub fn new(lam: f64, a: f64) -> Result<Self> {
        Ok(Self { lam: nonnegative("lam", lam)?.into(), a: positive("a", a)?.into() })
    }
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [lam, a]: [T; 2]) -> T {
    let amount = step * lam;
    let edge =
        if amount <= a + a { a + T::of(0.5) * amount } else { amount.sqrt() * (a + a).sqrt() };
    if x.abs() <= edge { x.shrink(amount) } else { x }
}

impl<T: Real> Function<T> for CappedL1 {
    fn properties(&self) -> Properties {
        entrywise::properties(&[]) | Properties::SIGN_FREE
    }

    entrywise::prox_methods!([lam, a], |x, [lam, a]| lam * x.clip(a).abs(), prox);
}
