//! Functions of a matrix's singular values or eigenvalues.

mod eigenvalues;
mod gains;
mod ind_ball_nuclear;
mod ind_ball_rank;
mod ind_psd;
mod ind_stiefel;
mod log_det_loss;
mod nuclear_norm;
mod of_values;
mod singular_values;
mod spectral_norm;
mod spectrum;
mod symmetric;
mod weighted_nuclear_norm;

pub use eigenvalues::Eigenvalues;
pub use ind_ball_nuclear::IndBallNuclear;
pub use ind_ball_rank::IndBallRank;
pub use ind_psd::IndPsd;
pub use ind_stiefel::IndStiefel;
pub use log_det_loss::LogDetLoss;
pub use nuclear_norm::NuclearNorm;
pub use singular_values::SingularValues;
pub use spectral_norm::SpectralNorm;
pub use weighted_nuclear_norm::WeightedNuclearNorm;
