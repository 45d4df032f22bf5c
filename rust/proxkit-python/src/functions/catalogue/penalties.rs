use crate::functions::class::support::*;

catalogue! {
    /// λ Σ wᵢ·|xᵢ|. Weight 0 frees an entry, and weight inf pins it to 0.
    NormL1(lam: f64 = 1.0, weights: Option<Parameter> = None) =>
        pk::NormL1::weighted(*lam, weights.clone().unwrap_or(1.0.into()))?;
    /// λ‖x‖₂.
    NormL2(lam: f64 = 1.0) => pk::NormL2::new(*lam)?;
    /// λ·max |xᵢ|.
    NormLinf(lam: f64 = 1.0) => pk::NormLinf::new(*lam)?;
    /// λ‖x‖²/2.
    SqrNormL2(lam: f64 = 1.0) => pk::SqrNormL2::new(*lam)?;
    /// l1·‖x‖₁ + l2·‖x‖²/2.
    ElasticNet(l1: f64, l2: f64) => pk::ElasticNet::new(*l1, *l2)?;
    /// λ times the sum of the 2-norms taken along `axis`: of a matrix's columns, for axis 0.
    NormL21(lam: f64 = 1.0, axis: isize = 0) => pk::NormL21::new(*lam, *axis)?;
    /// λ Σ w_g·‖x_g‖₂. `groups` has an integer label for each entry, and `weights` a number for
    /// each distinct label, from the lowest up.
    GroupNormL2(lam: f64, groups: Parameter, weights: Option<Parameter> = None) =>
        pk::GroupNormL2::weighted(*lam, groups.clone(), weights.clone().unwrap_or(1.0.into()))?;
    /// l1·‖x‖₁ + l2·Σ ‖x_g‖₂. `groups` has an integer label for each entry.
    SparseGroupNormL2(l1: f64, l2: f64, groups: Parameter) =>
        pk::SparseGroupNormL2::new(*l1, *l2, groups.clone())?;
    /// Σ λᵢ·|x|₍ᵢ₎, with both the weights and the magnitudes from the largest down.
    SLOPE(lams: Parameter) => pk::Slope::new(lams.clone())?;
    /// λ times the sum of the `k` largest entries.
    SumLargest(k: usize, lam: f64 = 1.0) => pk::SumLargest::new(*k, *lam)?;
    /// λ Σ |xᵢ₊₁ − xᵢ| of a vector. The prox is exact, in linear time.
    TotalVariation1D(lam: f64 = 1.0) => pk::TotalVariation1D::new(*lam)?;
    /// l1·‖x‖₁ + tv·Σ |xᵢ₊₁ − xᵢ| of a vector.
    FusedLasso(l1: f64, tv: f64) => pk::FusedLasso::new(*l1, *tv)?;
    /// λ Σ ‖(xᵢ₊₁,ⱼ − xᵢⱼ, xᵢ,ⱼ₊₁ − xᵢⱼ)‖ of an image: the 2-norm if `isotropic`, else the 1-norm.
    /// The prox is iterative, and ends at a relative duality gap of `tol`.
    TotalVariation2D(lam: f64 = 1.0, isotropic: bool = true, tol: f64 = 1e-6) =>
        pk::TotalVariation2D::with_options(*lam, *isotropic, *tol)?;
    /// λ times the number of nonzero entries.
    NormL0(lam: f64 = 1.0) => pk::NormL0::new(*lam)?;
    /// Σ λ|xᵢ| − xᵢ²/(2a) up to |xᵢ| = aλ, and aλ²/2 beyond.
    MCP(lam: f64, a: f64) => pk::Mcp::new(*lam, *a)?;
    /// Σ p(|xᵢ|), where p has slope λ up to λ, falling evenly to 0 at aλ.
    SCAD(lam: f64, a: f64) => pk::Scad::new(*lam, *a)?;
    /// λ Σ min(|xᵢ|, a).
    CappedL1(lam: f64, a: f64) => pk::CappedL1::new(*lam, *a)?;
    /// λ Σ log(1 + |xᵢ|/eps).
    LogPenalty(lam: f64, eps: f64) => pk::LogPenalty::new(*lam, *eps)?;
    /// −λ Σ log xᵢ, for positive x.
    NegLog(lam: f64 = 1.0) => pk::NegLog::new(*lam)?;
    /// λ Σ xᵢ·log xᵢ, for nonnegative x.
    NegEntropy(lam: f64 = 1.0) => pk::NegEntropy::new(*lam)?;
}
