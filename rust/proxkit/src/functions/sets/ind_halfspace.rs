use super::plane::Plane;
use crate::functions::support::*;

/// The x with ⟨a, x⟩ ≤ b.
#[derive(Clone, Debug)]
pub struct IndHalfspace(Plane);

impl IndHalfspace {
    /// `a` is one number for all entries, or one for each.
    pub fn new(a: impl Into<Parameter>, b: f64) -> Result<Self> {
        Plane::new(a.into(), b, true).map(Self)
    }
}

special_case!(IndHalfspace);
