use crate::functions::kernels::diagonals::Diagonals;
use crate::functions::support::*;

/// The matrices that are constant along each antidiagonal. Its prox takes the means there.
#[derive(Clone, Debug)]
pub struct IndHankel(Diagonals);

impl Default for IndHankel {
    fn default() -> Self {
        Self(Diagonals::Rising)
    }
}

special_case!(IndHankel);
