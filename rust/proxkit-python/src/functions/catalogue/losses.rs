use crate::functions::argument::Mask;
use crate::functions::class::support::*;

catalogue! {
    /// ½‖x − target‖² over the observed cells: those not missing in `target` nor False in `observed`.
    SquaredError(target: Parameter, observed: Option<Mask> = None) => match observed {
        Some(Mask(observed)) => pk::SquaredError::masked(target.clone(), observed.clone())?,
        None => pk::SquaredError::new(target.clone())?,
    };
}
