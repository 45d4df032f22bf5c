use crate::functions::kernels::diagonals::Diagonals;
use crate::functions::support::*;

/// The matrices that are constant along each diagonal. Its prox takes the means there.
#[derive(Clone, Debug)]
pub struct IndToeplitz(Diagonals);

impl Default for IndToeplitz {
    fn default() -> Self {
        Self(Diagonals::Falling)
    }
}

special_case!(IndToeplitz);
