//! Penalties on the entries of a variable.

mod norm_l1;

pub use norm_l1::NormL1;
