use super::IndBox;
use crate::functions::support::*;

/// The x with max |xᵢ| ≤ radius.
#[derive(Clone, Debug)]
pub struct IndBallLinf(IndBox);

impl IndBallLinf {
    /// With this `radius`.
    pub fn new(radius: f64) -> Result<Self> {
        let radius = nonnegative("radius", radius)?;
        Ok(Self(IndBox::between((-radius).into(), radius.into())))
    }
}

special_case!(IndBallLinf);
