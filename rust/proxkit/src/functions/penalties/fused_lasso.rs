use super::{NormL1, TotalVariation1D};
use crate::functions::calculus::Successive;
use crate::functions::support::*;

/// l1·‖x‖₁ + tv·Σ |xᵢ₊₁ − xᵢ|. Its prox is that of the total variation, then the soft threshold.
#[derive(Clone, Debug)]
pub struct FusedLasso(Successive<TotalVariation1D, NormL1>);

impl FusedLasso {
    /// With these weights.
    pub fn new(l1: f64, tv: f64) -> Result<Self> {
        let entries = NormL1::new(nonnegative("l1", l1)?)?;
        Ok(Self(Successive(TotalVariation1D::new(nonnegative("tv", tv)?)?, entries)))
    }
}

special_case!(FusedLasso);
