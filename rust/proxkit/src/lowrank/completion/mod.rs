//! Matrix completion: filling the missing cells of a matrix.

mod auto;
mod impute;

pub use auto::{Completion, Model, Validation, complete};
pub use impute::{hard_impute, soft_impute, soft_impute_path};
