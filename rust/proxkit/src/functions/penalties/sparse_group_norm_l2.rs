use super::{GroupNormL2, NormL1};
use crate::functions::calculus::Successive;
use crate::functions::support::*;

/// l1·‖x‖₁ + l2·Σ ‖x_g‖₂. Its prox is the soft threshold, then the groups' shrinkage.
#[derive(Clone, Debug)]
pub struct SparseGroupNormL2(Successive<NormL1, GroupNormL2>);

impl SparseGroupNormL2 {
    /// `groups` has one integer label for each entry.
    pub fn new(l1: f64, l2: f64, groups: impl Into<Parameter>) -> Result<Self> {
        let entries = NormL1::new(nonnegative("l1", l1)?)?;
        Ok(Self(Successive(entries, GroupNormL2::new(nonnegative("l2", l2)?, groups)?)))
    }
}

special_case!(SparseGroupNormL2);
