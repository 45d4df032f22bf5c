//! Measures of misfit.

mod squared_error;

pub use squared_error::SquaredError;
