//! Rules that make functions from functions.

mod of_sum;
mod separable_sum;

pub use of_sum::OfSum;
pub use separable_sum::{Functions, SeparableSum};
