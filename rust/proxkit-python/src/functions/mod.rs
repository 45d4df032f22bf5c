//! The Python classes for functions.

mod argument;
mod brief;
mod call;
mod catalogue;
mod class;
mod custom;
mod handle;
mod map;

pub use argument::Argument;
pub use catalogue::register;
pub use handle::{Handle, Precision};
pub use map::Map;
