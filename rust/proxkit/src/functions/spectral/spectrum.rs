//! The one wrapper under every spectral function: decompose, map the values, rebuild.

use crate::functions::{InOut, Properties, View, Workspace};
use crate::linalg::spectral::{Cut, Kernel};
use crate::linalg::svd;
use crate::{Real, Result};

/// What every function of the singular values has.
pub const PROPERTIES: Properties =
    Properties::PROX.union(Properties::TRANSPOSE_FREE).union(Properties::REFUSES_FIRST);

/// All singular values of `x`, falling.
pub fn singular_values<T: Real>(x: View<T>) -> Result<Vec<f64>> {
    x.require_finite("x")?;
    svd::values(x.matrix()?)
}

/// Rebuilds `x` from the singular values that `cut` selects, after `map` has changed them, and
/// returns the changed values.
pub fn map_leading<T: Real>(
    mut x: InOut<T>,
    cut: Cut,
    work: &mut Workspace,
    map: impl FnOnce(&mut [f64]),
) -> Result<Vec<f64>> {
    let (seed, slack) = (work.seed, work.slack);
    let kernel = work.state(|| Kernel::<T>::new(seed));
    let Some(triplets) = kernel.leading(x.input().matrix()?, cut, slack)? else {
        return x.input().require_finite("x").map(|()| Vec::new());
    };
    let mut values = triplets.values();
    map(&mut values);
    triplets.compose(&values, x.output_matrix()?);
    Ok(values)
}
