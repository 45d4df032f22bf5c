use crate::functions::argument::Mask;
use crate::functions::class::support::*;

catalogue! {
    /// ½‖x − target‖² over the observed cells: those not missing in `target` nor False in `observed`.
    SquaredError(target: Parameter, observed: Option<Mask> = None) => match observed {
        Some(Mask(observed)) => pk::SquaredError::masked(target.clone(), observed.clone())?,
        None => pk::SquaredError::new(target.clone())?,
    };
    /// ½‖Ax − b‖².
    LeastSquares(A: Map, b: Parameter) => pk::LeastSquares::new(A.get::<T>()?, b.clone())?;
    /// ½⟨x, Qx⟩ + ⟨q, x⟩, for a symmetric `Q`.
    Quadratic(Q: Map, q: Parameter) => pk::Quadratic::new(Q.get::<T>()?, q.clone())?;
    /// ⟨c, x⟩.
    Linear(c: Parameter) => pk::Linear::new(c.clone())?;
    /// Σ xᵢ²/2 up to |xᵢ| = delta, and delta·(|xᵢ| − delta/2) beyond.
    HuberLoss(delta: f64 = 1.0) => pk::HuberLoss::new(*delta)?;
    /// Σ log(1 + exp(−yᵢxᵢ)), with labels ±1.
    LogisticLoss(y: Parameter) => pk::LogisticLoss::new(y.clone())?;
    /// Σ max(1 − yᵢxᵢ, 0), with labels ±1.
    HingeLoss(y: Parameter) => pk::HingeLoss::new(y.clone())?;
    /// Σ max(τxᵢ, (τ − 1)xᵢ): the pinball loss.
    QuantileLoss(tau: f64) => pk::QuantileLoss::new(*tau)?;
    /// 0 everywhere.
    Zero() => pk::Zero::default();
}
