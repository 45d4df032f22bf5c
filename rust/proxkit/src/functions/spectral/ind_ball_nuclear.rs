use super::SingularValues;
use crate::functions::IndBallL1;
use crate::functions::support::*;

/// The matrices with Σ σᵢ ≤ radius.
#[derive(Clone)]
pub struct IndBallNuclear<T>(SingularValues<T>);

impl<T: Real> IndBallNuclear<T> {
    /// With this `radius`.
    pub fn new(radius: f64) -> Result<Self> {
        SingularValues::new(IndBallL1::new(radius)?).map(Self)
    }
}

special_case!(IndBallNuclear<T>);
