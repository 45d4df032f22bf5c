use super::IndBox;
use crate::functions::support::*;

/// The x with no negative entry.
#[derive(Clone, Debug)]
pub struct IndNonnegative(IndBox);

impl Default for IndNonnegative {
    fn default() -> Self {
        Self(IndBox::between(0.0.into(), f64::INFINITY.into()))
    }
}

special_case!(IndNonnegative);
