use crate::functions::class::support::*;

catalogue! {
    /// λ Σ σᵢ, over the singular values of a matrix.
    NuclearNorm(lam: f64 = 1.0) => pk::NuclearNorm::new(*lam)?;
    /// The matrices of rank at most `rank`.
    IndBallRank(rank: usize) => pk::IndBallRank::new(*rank);
}
