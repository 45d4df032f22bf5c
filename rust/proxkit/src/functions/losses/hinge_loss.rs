use crate::functions::support::*;

/// Σ max(1 − yᵢxᵢ, 0). Its prox moves xᵢ by step·yᵢ, stopping at the margin.
#[derive(Clone, Debug)]
pub struct HingeLoss {
    y: Parameter,
}

impl HingeLoss {
    /// With labels `y`, usually ±1.
    pub fn new(y: impl Into<Parameter>) -> Result<Self> {
        Ok(Self { y: y.into().labels("y")? })
    }
}

#[inline(always)]
fn term<T: Real>(x: T, [y]: [T; 1]) -> T {
    if y * x >= T::one() { T::zero() } else { T::one() - y * x }
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [y]: [T; 1]) -> T {
    let moved = x + step * y;
    let stopped = if y * moved > T::one() { y.recip() } else { moved };
    if y * x >= T::one() { x } else { stopped }
}

impl<T: Real> Function<T> for HingeLoss {
    fn properties(&self) -> Properties {
        entrywise::properties(&[&self.y]) | Properties::CONVEX
    }

    entrywise::prox_methods!([y], term, prox);
}
