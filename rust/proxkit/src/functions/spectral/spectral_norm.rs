use super::SingularValues;
use crate::functions::NormLinf;
use crate::functions::support::*;

/// λσ₁, the largest singular value.
#[derive(Clone)]
pub struct SpectralNorm<T>(SingularValues<T>);

impl<T: Real> SpectralNorm<T> {
    /// With weight `lam`.
    pub fn new(lam: f64) -> Result<Self> {
        SingularValues::new(NormLinf::new(lam)?).map(Self)
    }
}

special_case!(SpectralNorm<T>);
