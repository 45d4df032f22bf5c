//! Functions of a matrix's singular values.

mod ind_ball_rank;
mod nuclear_norm;
mod spectrum;

pub use ind_ball_rank::IndBallRank;
pub use nuclear_norm::NuclearNorm;
