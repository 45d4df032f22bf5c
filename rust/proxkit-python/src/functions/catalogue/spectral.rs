use crate::functions::class::support::*;

catalogue! {
    /// λ Σ σᵢ, over the singular values of a matrix.
    NuclearNorm(lam: f64 = 1.0) => pk::NuclearNorm::new(*lam)?;
    /// Σ wᵢσᵢ, with a weight for each singular value from the largest down.
    WeightedNuclearNorm(weights: Parameter) => pk::WeightedNuclearNorm::new(weights.clone())?;
    /// The matrices of rank at most `rank`.
    IndBallRank(rank: usize) => pk::IndBallRank::new(*rank);
    /// The matrices with Σ σᵢ ≤ radius.
    IndBallNuclear(radius: f64 = 1.0) => pk::IndBallNuclear::<T>::new(*radius)?;
    /// λσ₁, the largest singular value.
    SpectralNorm(lam: f64 = 1.0) => pk::SpectralNorm::<T>::new(*lam)?;
    /// f(σ(X)), for an `f` that the order and the signs of its entries leave alone.
    SingularValues(f: Handle) => pk::SingularValues::new(f.get::<T>()?)?;
    /// f(λ(X)) of a symmetric X, for an `f` that the order of its entries leaves alone.
    Eigenvalues(f: Handle) => pk::Eigenvalues::new(f.get::<T>()?)?;
    /// The symmetric, positive semidefinite matrices.
    IndPSD() => pk::IndPsd;
    /// The matrices with orthonormal columns: XᵀX = I.
    IndStiefel() => pk::IndStiefel;
    /// tr(SX) − log det X, for a symmetric, positive definite X.
    LogDetLoss(S: Parameter) => pk::LogDetLoss::<T>::new(S.clone())?;
}
