//! Measures of misfit.

mod hinge_loss;
mod huber_loss;
mod least_squares;
mod linear;
mod logistic_loss;
mod quadratic;
mod quantile_loss;
mod squared_error;
mod zero;

pub use hinge_loss::HingeLoss;
pub use huber_loss::HuberLoss;
pub use least_squares::LeastSquares;
pub use linear::Linear;
pub use logistic_loss::LogisticLoss;
pub use quadratic::Quadratic;
pub use quantile_loss::QuantileLoss;
pub use squared_error::SquaredError;
pub use zero::Zero;
