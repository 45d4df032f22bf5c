//! Splitting solvers. Each is a step rule under one driver.

pub(crate) mod driver;
mod forward_backward;
pub(crate) mod momentum;
mod options;
mod report;
mod setup;

pub use forward_backward::{fista, proximal_gradient};
pub use options::{Observer, Options};
pub use report::{Iteration, Report, Solution, Status};
