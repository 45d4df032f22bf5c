//! Functions with a value, a proximal operator or a gradient.
//!
//! Call them through [`Apply`], on arrays or tuples of arrays. Write one by implementing
//! [`Function`], which sees every variable as one flat slice with a [`Layout`].

mod apply;
mod blocks;
mod calculus;
mod entrywise;
mod function;
mod losses;
mod parameter;
mod penalties;
mod spectral;
mod step;
mod variable;
mod workspace;

pub use apply::Apply;
pub use blocks::{Blocks, BlocksMut};
pub use calculus::*;
pub use function::{Function, Properties, Shared};
pub use losses::*;
pub use parameter::Parameter;
pub use penalties::*;
pub use spectral::*;
pub use step::Step;
pub use variable::{InOut, Layout, Variable, View};
pub use workspace::Workspace;
