use super::{Eigenvalues, symmetric};
use crate::functions::support::*;
use crate::functions::{NegLog, Tilt};

/// tr(SX) − log det X, for a symmetric, positive definite X: the loss of the graphical lasso.
#[derive(Clone)]
pub struct LogDetLoss<T>(Tilt<T>);

impl<T: Real> LogDetLoss<T> {
    /// `s` is a square matrix, usually a sample covariance. Only its symmetric part counts.
    pub fn new(s: impl Into<Parameter>) -> Result<Self> {
        let s = s.into().finite("S")?;
        symmetric::check(s.layout()).map_err(|error| error.renaming("x", "S"))?;
        let mut mirrored = s.view::<f64>().matrix()?.reversed_axes().into_iter();
        let s = s.map(|entry| 0.5 * entry + 0.5 * mirrored.next().unwrap_or(&entry));
        Ok(Self(Tilt::by(Arc::new(Eigenvalues::new(NegLog::new(1.0)?)?), s)))
    }
}

special_case!(LogDetLoss<T>);
