//! The Python classes for functions.

mod argument;
mod call;
mod catalogue;
mod class;
mod custom;
mod handle;

pub use argument::Argument;
pub use catalogue::register;
pub use handle::{Handle, Precision};
