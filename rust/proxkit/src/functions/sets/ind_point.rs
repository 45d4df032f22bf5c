use super::IndBox;
use crate::functions::support::*;

/// The one point p.
#[derive(Clone, Debug)]
pub struct IndPoint(IndBox);

impl IndPoint {
    /// `p` is one number for all entries, or one for each.
    pub fn new(p: impl Into<Parameter>) -> Result<Self> {
        let p = p.into().finite("p")?;
        Ok(Self(IndBox::between(p.clone(), p)))
    }
}

special_case!(IndPoint);
