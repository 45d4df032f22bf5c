use super::Linear;
use crate::functions::support::*;

/// 0 everywhere. Its prox changes nothing.
#[derive(Clone, Debug)]
pub struct Zero(Linear);

impl Default for Zero {
    fn default() -> Self {
        Self(Linear { c: 0.0.into() })
    }
}

special_case!(Zero);
