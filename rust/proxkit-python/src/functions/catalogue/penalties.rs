use crate::functions::class::support::*;

catalogue! {
    /// λ Σ wᵢ·|xᵢ|. Weight 0 frees an entry, and weight inf pins it to 0.
    NormL1(lam: f64 = 1.0, weights: Option<Parameter> = None) => pk::NormL1::weighted(*lam, weights.clone().unwrap_or(1.0.into()))?;
}
